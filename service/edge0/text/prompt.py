"""A conversation as the model sees it."""

from dataclasses import dataclass

from edge0.text.thinking import Thinking
from edge0.text.tools import Toolset


@dataclass(frozen=True)
class Prompt:
    text: str
    tokens: list[int]
    branch_points: list[int]  # positions from which later turns are likely to differ
    thinking: Thinking
    toolset: Toolset
    in_answer: bool = False  # the prompt has begun the answer, so no header comes first
