"""Ling 3.0, text only."""

from functools import reduce
from math import inf

from edge0 import native
from edge0.architectures.deepseek2 import DeepSeek2
from edge0.architectures.hyperparameters import Hyperparameters
from edge0.architectures.weights import Weights
from edge0.native import Value

_SIGMOID = native.Gating(function=native.Nonlinearity.SIGMOID)


class Ling(DeepSeek2):
    """Between gated latent attention, delta-rule layers whose keys decay channel by channel."""

    def __init__(self, settings: Hyperparameters, weights: Weights) -> None:
        super().__init__(settings, weights)
        if settings.get("rope.dimension_sections"):  # those with vision pair them differently
            raise settings.not_implemented("rope.dimension_sections")

    def mix_tokens(self, x: Value, layer: Weights, index: int) -> Value:
        if self.key_heads(index):
            (gates,) = self.project(x, layer, "attn_gate")
            mixed = self.graph.sigmoid_gate(self.attend(x, layer), gates)
        else:
            mixed = self.recall(x, layer)
        return self.project(mixed, layer, "attn_output")[0]

    def recall(self, x: Value, layer: Weights) -> Value:
        graph = self.graph
        *parts, rates, steps, gates = self.project(
            x, layer, "attn_q", "attn_k", "attn_v", "ssm_beta", "ssm_f_a", "ssm_g_a"
        )
        kernels = (layer[f"ssm_conv1d_{part}.weight"] for part in "qkv")
        convolved = [
            graph.convolution(part, native.Convolution(kernel=kernel, silu=True))
            for part, kernel in zip(parts, kernels, strict=True)
        ]
        rule = native.DeltaRule(
            key_heads=self.heads,
            key_size=self.settings.count("kda.head_dim"),
            decay=layer["ssm_a"],
            step_bias=layer["ssm_dt.bias"],
            decay_bound=self.settings.negative("kda.gate_lower_bound"),
            epsilon=self.epsilon,
        )
        recalled = graph.delta_rule(reduce(graph.join, convolved), rates, steps, rule)
        return graph.gate(self.norm(recalled, layer, "ssm_norm", self.heads), gates, _SIGMOID)

    def experts(self, layer: Weights, index: int) -> native.Experts:
        gating = self.limited("swiglu_clamp_exp", index)
        return native.Experts(router=self.router(layer), weights=layer.mlp("_exps"), gating=gating)

    def shared_expert(self, x: Value, layer: Weights, index: int) -> Value:
        return self.graph.mlp(x, layer.mlp("_shexp"), self.limited("swiglu_clamp_shexp", index))

    def limited(self, key: str, index: int) -> native.Gating:
        return native.Gating(
            function=native.Nonlinearity.SILU, limit=self.settings.of_layer(index).real(key, inf)
        )
