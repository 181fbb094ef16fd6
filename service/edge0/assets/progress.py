"""How a pull reports on its work."""

from collections.abc import Callable

# Takes a label such as "Converting to Q8_0", then that work's bytes done and in all.
Progress = Callable[[str, int, int], None]


def no_progress(label: str, done: int, total: int) -> None:
    """The `Progress` of a caller who does not watch."""
