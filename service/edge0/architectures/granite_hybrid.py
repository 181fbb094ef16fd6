"""Granite 4.0-H, dense and with routed experts."""

from edge0 import native
from edge0.architectures.granite import Granite
from edge0.architectures.weights import Weights
from edge0.native import Value


class GraniteHybrid(Granite):
    """Most layers are Mamba-2."""

    def mix_tokens(self, x: Value, layer: Weights, index: int) -> Value:
        if self.key_heads(index):
            return super().mix_tokens(x, layer, index)
        graph, count = self.graph, self.settings.count
        inner, heads = count("ssm.inner_size"), count("ssm.time_step_rank")
        groups, state_size = count("ssm.group_count"), count("ssm.state_size")
        projections = layer.stacked("ssm_in", inner, inner + 2 * groups * state_size, heads)
        gates, mixed, steps = graph.linear(x, projections)
        convolution = native.Convolution(
            kernel=layer["ssm_conv1d.weight"], bias=layer.optional("ssm_conv1d.bias"), silu=True
        )
        space = native.StateSpace(
            groups=groups,
            state_size=state_size,
            decay=layer["ssm_a"],
            step_bias=layer["ssm_dt.bias"],
            skip=layer["ssm_d"],
        )
        recalled = graph.state_space(graph.convolution(mixed, convolution), steps, space)
        normed = self.norm(graph.gate(recalled, gates, self.gating), layer, "ssm_norm", groups)
        return self.project(normed, layer, "ssm_out")[0]
