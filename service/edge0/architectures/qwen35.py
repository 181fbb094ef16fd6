"""Qwen3.5 and 3.6, text only: gated delta-rule layers between the attention layers."""

from edge0 import native
from edge0.architectures.hyperparameters import Hyperparameters
from edge0.architectures.qwen import Qwen3
from edge0.architectures.weights import Weights
from edge0.native import Value


class Qwen35(Qwen3):
    """For text, the three axes of its rotary positions are equal, which makes them plain ones."""

    gated_attention = True
    feed_forward_norm = "post_attention_norm"

    def __init__(self, settings: Hyperparameters, weights: Weights) -> None:
        super().__init__(settings, weights)
        # Ollama keeps the vision tower and the prediction layer in the same file.
        weights.under("v.").set_aside()
        weights.under("mtp.").set_aside()
        self.grouped_values = not settings.flag("ssm.v_head_reordered", True)

    def mix_tokens(self, x: Value, layer: Weights, index: int) -> Value:
        if "ssm_a" not in layer:
            return super().mix_tokens(x, layer, index)
        mixed, gates, rates, steps = self.delta_inputs(x, layer)
        self.expect(rates, self.settings.count("ssm.time_step_rank"), "ssm.time_step_rank")
        convolution = native.Convolution(kernel=layer["ssm_conv1d.weight"], silu=True)
        rule = native.DeltaRule(
            key_heads=self.settings.count("ssm.group_count"),
            key_size=self.settings.count("ssm.state_size"),
            grouped=self.grouped_values,
            decay=layer["ssm_a"],
            step_bias=layer.optional("ssm_dt") or layer["ssm_dt.bias"],
            epsilon=self.epsilon,
        )
        mixed = self.graph.convolution(mixed, convolution)
        recalled = self.graph.delta_rule(mixed, rates, steps, rule)
        normed = self.norm(recalled, layer, "ssm_norm", groups=rates.width)
        return self.project(self.graph.gate(normed, gates, self.gating), layer, "ssm_out")[0]

    def delta_inputs(self, x: Value, layer: Weights) -> list[Value]:
        """Queries, keys and values side by side; the output's gates; rates; time steps."""
        return self.project(x, layer, "attn_qkv", "attn_gate", "ssm_beta", "ssm_alpha")

    def shared_expert(self, x: Value, layer: Weights, index: int) -> Value:
        shared = self.graph.mlp(x, layer.mlp("_shexp"), self.gating)
        (gate,) = self.project(x, layer, "ffn_gate_inp_shexp")
        return self.graph.sigmoid_gate(shared, gate)


class Qwen35Predictor(Qwen35):
    """One more attention block. From a token and the hidden state that gave it, it guesses the
    token after it."""

    def __init__(self, settings: Hyperparameters, weights: Weights, base: native.Graph) -> None:
        super().__init__(settings, weights)
        self.graph = native.Graph.borrowing(base)
        self.layer = weights.of_layer(self.layer_count)

    def build(self) -> native.Graph:
        graph, layer = self.graph, self.layer
        embedded = graph.embed(self.own_or("embed_tokens", "token_embd"), 1.0)
        embedded = self.norm(embedded, layer, "nextn.enorm")
        hidden = self.norm(graph.given(self.width), layer, "nextn.hnorm")
        (x,) = self.project(graph.join(embedded, hidden), layer, "nextn.eh_proj")
        x = self.block(x, self.layer_count)
        x = graph.norm(x, self.own_or("shared_head_norm", "output_norm"), self.epsilon)
        head = "output" if "output.weight" in self.weights else "token_embd"
        graph.linear(x, [(self.own_or("shared_head_head", head), None)])
        graph.require_complete()
        return graph

    def own_or(self, own: str, shared: str) -> native.Tensor:
        return self.layer.optional(f"nextn.{own}.weight") or self.weights[f"{shared}.weight"]
