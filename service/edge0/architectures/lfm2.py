"""LFM2 and LFM2.5, dense and with routed experts."""

from edge0 import native
from edge0.architectures.decoder import Decoder
from edge0.architectures.weights import Weights
from edge0.native import Value

_PRODUCT = native.Gating(function=native.Nonlinearity.IDENTITY)


class Lfm2(Decoder):
    """Most layers mix tokens with a short convolution between two gates."""

    normed_heads = True
    output_norm = "token_embd_norm"

    def mix_tokens(self, x: Value, layer: Weights, index: int) -> Value:
        if self.key_heads(index):
            return super().mix_tokens(x, layer, index)
        graph, width = self.graph, self.width
        before, after, x = graph.linear(x, layer.stacked("shortconv.in_proj", width, width, width))
        convolution = native.Convolution(kernel=layer["shortconv.conv.weight"])
        x = graph.convolution(graph.gate(x, before, _PRODUCT), convolution)
        return self.project(graph.gate(x, after, _PRODUCT), layer, "shortconv.out_proj")[0]
