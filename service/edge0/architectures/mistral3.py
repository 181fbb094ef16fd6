"""Ministral 3, text only."""

from edge0 import native
from edge0.architectures.llama import Llama
from edge0.architectures.weights import Weights


class Mistral3(Llama):
    """Attention grows sharper with each length of the original context that lies behind a token."""

    def attention(self, layer: Weights, index: int) -> native.Attention:
        sharpening = self.settings.real("attention.temperature_scale", 0.0)
        if not sharpening:
            return super().attention(layer, index)
        return native.Attention(
            head_size=self.head_size,
            scale=self.attention_scale,
            window=self.window(index),
            interleaved=True,
            sharpening=sharpening,
            sharpening_period=self.settings.count("rope.scaling.original_context_length"),
        )
