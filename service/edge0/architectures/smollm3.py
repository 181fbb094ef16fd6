"""SmolLM3."""

from edge0.architectures.llama import Llama


class SmolLM3(Llama):
    """Every fourth layer attends without positions."""

    def is_rotary(self, index: int) -> bool:
        return (index + 1) % 4 != 0
