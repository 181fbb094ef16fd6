"""SmolLM3."""

from edge0.architectures.llama import Llama
from edge0.native import Value


class SmolLM3(Llama):
    """Every fourth layer attends without positions."""

    def rotation_of(self, index: int) -> Value | None:
        return self.rotation if (index + 1) % 4 != 0 else None
