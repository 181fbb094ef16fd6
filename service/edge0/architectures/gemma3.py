"""Gemma 3, text only."""

from functools import cached_property

from edge0 import native
from edge0.architectures.decoder import Decoder
from edge0.architectures.hyperparameters import Hyperparameters
from edge0.architectures.weights import Weights
from edge0.native import Value

_LAYERS_OF_27B = 62


class Gemma3(Decoder):
    """Five layers with a window to one without, GELU, and a norm after each half of a block."""

    normed_heads = True
    window_period = 6
    gating = native.Gating(function=native.Nonlinearity.GELU_TANH)

    def __init__(self, settings: Hyperparameters, weights: Weights) -> None:
        super().__init__(settings, weights)
        self.embedding_scale = self.width**0.5
        if self.layer_count == _LAYERS_OF_27B:  # whose files do not say so
            self.attention_scale = (self.width / self.heads) ** -0.5
        self.attention_scale = settings.real("attention.scale", self.attention_scale)
        self.local_head_size = self.head_size

    def mix_tokens(self, x: Value, layer: Weights, index: int) -> Value:
        return self.norm(super().mix_tokens(x, layer, index), layer, "post_attention_norm")

    def feed_forward(self, x: Value, layer: Weights, index: int) -> Value:
        return self.norm(super().feed_forward(x, layer, index), layer, "post_ffw_norm")

    def logits(self, x: Value) -> Value:
        limit = self.settings.real("final_logit_softcapping", 0.0)
        if not limit:
            return super().logits(x)
        logits = super().logits(self.graph.scale(x, 1 / limit))
        return self.graph.scale(self.graph.activate(logits, native.Nonlinearity.TANH), limit)

    def is_local(self, index: int) -> bool:
        return bool(self.settings.get("attention.sliding_window")) and super().is_local(index)

    def rotation_of(self, index: int) -> Value:
        return self.local_rotation if self.is_local(index) else self.rotation

    @cached_property
    def local_rotation(self) -> Value:
        """Within a window, positions need no stretching."""
        rotation = native.Rotation(
            width=self.settings.count("rope.dimension_count_swa", self.local_head_size),
            base=self.settings.real("rope.freq_base_swa", 10000.0),
        )
        return self.graph.rotation(rotation)
