"""Qwen3-Next and Qwen3-Coder-Next."""

from functools import reduce

from edge0.architectures.hyperparameters import Hyperparameters
from edge0.architectures.qwen35 import Qwen35
from edge0.architectures.weights import Weights
from edge0.native import Value


class Qwen3Next(Qwen35):
    """Qwen3.5's maths. Its fused projections are laid out key head by key head."""

    def __init__(self, settings: Hyperparameters, weights: Weights) -> None:
        super().__init__(settings, weights)
        self.grouped_values = True

    def delta_inputs(self, x: Value, layer: Weights) -> list[Value]:
        groups = self.settings.count("ssm.group_count")
        if "ssm_in.weight" in layer:  # as in early files
            fused, rates_and_steps = self.project(x, layer, "ssm_in", "ssm_ba")
            key = self.settings.count("ssm.state_size")
            value = self.settings.count("ssm.inner_size") // groups
            *parts, gates = self.split(fused, key, key, value, value, groups=groups)
            mixed = reduce(self.graph.join, parts)
        else:
            mixed, gates, rates_and_steps = self.project(
                x, layer, "attn_qkv", "attn_gate", "ssm_ba"
            )
        heads = self.settings.count("ssm.time_step_rank") // groups
        return [mixed, gates, *self.split(rates_and_steps, heads, heads, groups=groups)]
