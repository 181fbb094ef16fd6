"""What a caller asks of a turn's output, and the limits on it."""

from collections.abc import Sequence
from dataclasses import dataclass

from edge0.errors import InvalidArgumentError
from edge0.text.json_text import parse_object

MAX_STOPS = 64
MAX_STOP_LENGTH = 256
MAX_SCHEMA_LENGTH = 1 << 17  # characters; also of a regex, a grammar or a tool's parameters


def check_limit(count: int, limit: int, unit: str, field: str) -> None:
    if count > limit:
        raise InvalidArgumentError(f"{field} has {count} {unit}; the limit is {limit}", field)


@dataclass(frozen=True)
class OutputRules:
    stop: Sequence[str] = ()
    json_schema: str | None = None
    regex: str | None = None
    grammar: str | None = None  # Lark or GBNF
    thinking_budget: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.stop, str) or not all(self.stop):
            raise InvalidArgumentError("stop must be a list of strings, none empty", "stop")
        check_limit(len(self.stop), MAX_STOPS, "strings", "stop")
        for stop in self.stop:
            check_limit(len(stop), MAX_STOP_LENGTH, "characters in a string", "stop")
        if self.thinking_budget is not None and self.thinking_budget < 0:
            raise InvalidArgumentError("thinking_budget must be 0 or more", "thinking_budget")

        given = self.answer_forms
        if len(given) > 1:
            raise InvalidArgumentError(f"give only one of {' and '.join(given)}", next(iter(given)))
        for field, text in given.items():
            check_limit(len(text), MAX_SCHEMA_LENGTH, "characters", field)
        if self.json_schema is not None:
            parse_object(self.json_schema, "json_schema")

    @property
    def answer_forms(self) -> dict[str, str]:
        """The constraints on the answer that are given, by field name."""
        forms = {"json_schema": self.json_schema, "regex": self.regex, "grammar": self.grammar}
        return {field: text for field, text in forms.items() if text is not None}
