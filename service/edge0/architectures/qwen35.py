"""Qwen3.5 and 3.6, text only: gated delta-rule layers between the attention layers."""

from edge0 import native
from edge0.architectures.hyperparameters import Hyperparameters
from edge0.architectures.qwen import Qwen3
from edge0.architectures.weights import Weights
from edge0.errors import AssetInvalidError
from edge0.native import Value


class Qwen35(Qwen3):
    """For text, the three axes of its rotary positions are equal, which makes them plain ones."""

    gated_attention = True
    feed_forward_norm = "post_attention_norm"

    def __init__(self, settings: Hyperparameters, weights: Weights) -> None:
        super().__init__(settings, weights)
        # Trailing layers that draft further tokens have no effect on the model's own output.
        drafting = settings.count("nextn_predict_layers", 0, least=0)
        if drafting >= min(self.layer_count, len(weights)):
            raise AssetInvalidError("nextn_predict_layers leaves the model no layers")
        self.layer_count -= drafting
        for index in range(self.layer_count, self.layer_count + drafting):
            weights.of_layer(index).set_aside()

    def mix_tokens(self, x: Value, layer: Weights, index: int) -> Value:
        if "ssm_a" not in layer:
            return super().mix_tokens(x, layer, index)
        mixed, gates, rates, steps = self.project(
            x, layer, "attn_qkv", "attn_gate", "ssm_beta", "ssm_alpha"
        )
        self.expect(rates, self.settings.count("ssm.time_step_rank"), "ssm.time_step_rank")
        rule = native.DeltaRule(
            key_heads=self.settings.count("ssm.group_count"),
            key_size=self.settings.count("ssm.state_size"),
            convolution=layer["ssm_conv1d.weight"],
            decay=layer["ssm_a"],
            step_bias=layer["ssm_dt.bias"],
            norm=layer["ssm_norm.weight"],
            epsilon=self.epsilon,
        )
        recalled = self.graph.delta_rule(mixed, gates, rates, steps, rule)
        return self.project(recalled, layer, "ssm_out")[0]


class Qwen35Moe(Qwen35):
    """Beside the routed experts, a shared one serves every token through a gate."""

    def feed_forward(self, x: Value, layer: Weights) -> Value:
        routed = super().feed_forward(x, layer)
        shared = self.graph.mlp(x, layer.mlp("_shexp"))
        (gate,) = self.project(x, layer, "ffn_gate_inp_shexp")
        return self.graph.add(routed, self.graph.sigmoid_gate(shared, gate))
