"""A conversation as the model sees it."""

from dataclasses import dataclass

from edge0.text.parser import Thinking
from edge0.text.tools import Toolset


@dataclass(frozen=True)
class Prompt:
    text: str
    tokens: list[int]
    branch_points: list[int]  # positions from which later turns are likely to differ
    thinking: Thinking
    toolset: Toolset
    ends_within_text: bool = False  # so a space at the start of the output is part of that text
