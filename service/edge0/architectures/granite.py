"""Granite, dense and with routed experts."""

from edge0.architectures.hyperparameters import Hyperparameters
from edge0.architectures.llama import Llama
from edge0.architectures.weights import Weights
from edge0.native import Value


class Granite(Llama):
    """Llama with four multipliers."""

    def __init__(self, settings: Hyperparameters, weights: Weights) -> None:
        super().__init__(settings, weights)
        self.embedding_scale = settings.real("embedding_scale", 1.0)
        self.residual_scale = settings.real("residual_scale", 1.0)
        self.attention_scale = settings.real("attention.scale", self.attention_scale)
        self.logit_divisor = settings.real("logit_scale", 1.0)

    def rotation_of(self, index: int) -> Value | None:
        # Granite's files use this key to switch positions off.
        return self.rotation if self.settings.flag("rope.scaling.finetuned", True) else None
