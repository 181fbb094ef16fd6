"""The ways in which models set their reasoning apart from their answer."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from edge0.text.formats import harmony


class Thinking(Enum):
    """How a turn begins."""

    OFF = auto()
    POSSIBLE = auto()  # the model may open the block
    OPEN = auto()  # the prompt has opened it
    UNASKED = auto()  # the model is told not to, but a block that it opens is still reasoning
    UNWANTED = auto()  # if the model opens it, it is closed at once


@dataclass(frozen=True)
class ThinkingFormat:
    sign: str  # a pattern that the template holds
    opener: str
    closer: str
    padding: str = ""  # that the model writes between its reasoning and a tag
    when_off: Thinking = Thinking.OFF  # unless the prompt has closed the block
    answer_header: tuple[str, ...] = ()  # for a model that writes in channels

    @property
    def has_channels(self) -> bool:
        return bool(self.answer_header)

    def block(self, markup: str) -> str:
        return f"{self.opener}{self.padding}{markup}{self.closing}{self.padding * 2}"

    @property
    def closing(self) -> str:
        return self.padding + self.closer

    def rest_of_closer(self, text: str) -> str:
        """What must follow, if the text ends in so much of the closer as is unmistakable."""
        least = len(harmony.END) if self.has_channels else len(self.closer) - 1
        lengths = range(least, len(self.closer))
        return next((self.closer[at:] for at in lengths if text.endswith(self.closer[:at])), "")

    def begin(self, markup: str, wanted: bool, may_call: bool) -> tuple[str, Thinking]:
        """What to add to a prompt whose template has no switch, and how the turn then begins."""
        ending = markup[-64:].rstrip()
        if ending.endswith(self.opener):
            return (
                ("", Thinking.OPEN) if wanted else (self.closing + self.padding * 2, Thinking.OFF)
            )
        if not self.has_channels and ending.endswith(self.closer):
            return "", Thinking.OFF
        if self.has_channels and not wanted and not may_call:
            return "".join(self.answer_header), Thinking.OFF
        return "", Thinking.POSSIBLE if wanted else self.when_off


THINK_TAGS = ThinkingFormat("think>|enable_thinking", "<think>", "</think>", "\n")
CHANNELS = ThinkingFormat(
    r"<\|channel\|>analysis",
    f"{harmony.CHANNEL}analysis{harmony.MESSAGE}",
    harmony.NEXT_MESSAGE,
    when_off=Thinking.UNWANTED,
    answer_header=(harmony.CHANNEL, "final", harmony.MESSAGE),
)
THINKING_FORMATS = (
    CHANNELS,  # gpt-oss
    # Gemma 4, which writes empty blocks when it is told not to think.
    ThinkingFormat(r"<\|channel>", "<|channel>thought", "<channel|>", "\n", Thinking.UNASKED),
    # The reasoning models of Mistral and of LFM2.5, which cannot be told.
    ThinkingFormat(r"\[THINK\]", "[THINK]", "[/THINK]", when_off=Thinking.UNWANTED),
    ThinkingFormat(r'<think>" \+ message\.thinking', "<think>", "</think>", "", Thinking.UNWANTED),
    THINK_TAGS,
)


def recognise_thinking(template: str) -> ThinkingFormat | None:
    if "<response>" in template:  # Granite 3.3 has think tags in a scheme that wraps the answer
        return None
    return next((form for form in THINKING_FORMATS if re.search(form.sign, template)), None)
