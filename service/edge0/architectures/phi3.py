"""Phi-3, Phi-3.5-mini, Phi-4 and Phi-4-mini."""

from edge0 import native
from edge0.architectures.decoder import Decoder
from edge0.architectures.weights import Weights
from edge0.native import Value


class Phi3(Decoder):
    """The plain decoder, with its projections fused. LongRoPE arrives as tensors."""

    def queries_keys_values(self, x: Value, layer: Weights, index: int) -> list[Value]:
        if "attn_qkv.weight" not in layer:
            return super().queries_keys_values(x, layer, index)
        queries, keys = self.heads * self.head_size, self.key_heads(index) * self.head_size
        return self.graph.linear(x, layer.stacked("attn_qkv", queries, keys, keys))

    def feed_forward(self, x: Value, layer: Weights, index: int) -> Value:
        gate, up = layer["ffn_up.weight"].halves()
        weights = native.MlpWeights(gate=gate, up=up, down=layer["ffn_down.weight"])
        return self.graph.mlp(x, weights, self.gating)
