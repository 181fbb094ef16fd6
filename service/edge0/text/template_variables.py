"""What a chat template sees besides its own text: our variables, and a caller's."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from edge0.errors import InvalidArgumentError
from edge0.text import sandbox
from edge0.text.json_text import count_parts, parse_object
from edge0.text.messages import ChatInput
from edge0.text.rules import check_limit

MAX_VARIABLE_CHARACTERS = 1 << 18
MAX_VARIABLE_PARTS = 1 << 14
MAX_EFFORT_LENGTH = 32

DEFAULTS: dict[str, object] = {"documents": None}  # as in `transformers`; a caller may give them

_FIELD = "input.template_variables_json"
_SET_THROUGH = {
    "messages": "input.messages",
    "tools": "input.tools",
    "add_generation_prompt": "input.continue_final_message",
    "enable_thinking": "the setting thinking",
    "reasoning_effort": "the setting reasoning_effort",
    "strftime_now": "the setting template_date",
}
_RESERVED = {*_SET_THROUGH, "bos_token", "eos_token", *sandbox.GLOBAL_NAMES}


@dataclass(frozen=True)
class TemplateSettings:
    thinking: bool = False
    today: date = date.min
    reasoning_effort: str | None = None


def own_variables(
    messages: Sequence[object], tools: Sequence[object], settings: TemplateSettings
) -> dict[str, object]:
    return {
        "messages": messages,
        "tools": tools or None,
        "add_generation_prompt": True,
        "enable_thinking": settings.thinking,
        "strftime_now": lambda pattern: settings.today.strftime(pattern[:64]),
    }


def callers_variables(chat_input: ChatInput, settings: TemplateSettings) -> dict[str, object]:
    """They are callers' text, and still to be escaped."""
    text = chat_input.template_variables_json
    check_limit(len(text), MAX_VARIABLE_CHARACTERS, "characters", _FIELD)
    check_limit(count_parts(text), MAX_VARIABLE_PARTS, "keys and values", _FIELD)
    variables = parse_object(text or "{}", _FIELD)
    for name in variables:
        if name in _RESERVED:
            advice = f"; use {_SET_THROUGH[name]}" if name in _SET_THROUGH else ""
            raise InvalidArgumentError(f"{_FIELD} cannot set {name}{advice}", _FIELD)
    if effort := settings.reasoning_effort:
        check_limit(len(effort), MAX_EFFORT_LENGTH, "characters", "reasoning_effort")
        variables["reasoning_effort"] = effort
    return variables
