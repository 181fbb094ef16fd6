"""Granite, dense and with routed experts."""

from edge0.architectures.hyperparameters import Hyperparameters
from edge0.architectures.llama import Llama
from edge0.architectures.weights import Weights


class Granite(Llama):
    """Llama with four multipliers."""

    def __init__(self, settings: Hyperparameters, weights: Weights) -> None:
        super().__init__(settings, weights)
        self.embedding_scale = settings.real("embedding_scale", 1.0)
        self.residual_scale = settings.real("residual_scale", 1.0)
        self.attention_scale = settings.real("attention.scale", self.attention_scale)
        self.logit_divisor = settings.real("logit_scale", 1.0)

    def is_rotary(self, index: int) -> bool:
        # Granite's files use this key to switch positions off.
        return bool(self.settings.get("rope.scaling.finetuned", True))
