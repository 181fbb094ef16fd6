"""Composes one llguidance grammar from parts. It only writes text; llguidance compiles it.

Its lexer is greedy and never goes back, so where alternatives can begin alike, they must be cut
into the same pieces.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from edge0.text.constraints.footprint import Footprint
from edge0.text.tokenizer import Tokenizer

# Else llguidance spells out all the text that a grammar forces, be it gigabytes, in one step.
_NO_FORCING = '%llguidance {"no_forcing": true}'
_ANY_TEXT = "/(?s:.*)/"
# Of a rule. llguidance cannot take back tokens in a grammar that has one.
_ONE_WAY_OPTION = re.compile(r"\b(stop|suffix|max_tokens)\s*[=#/]")


@dataclass(frozen=True)
class Source:
    text: str
    compiling_bytes: int
    has_callers_lark: bool
    tags: frozenset[int]  # the control tokens that it names
    can_roll_back: bool


class Grammar:
    """Each method returns a Lark expression, or raises TooLargeError."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._control_tokens = tokenizer.control_ids
        self._lines: list[str] = []
        self._names: dict[tuple[str, str], str] = {}
        self._parts: list[dict[str, Any]] = []
        self._tags: set[int] = set()
        self._count = 0
        self._footprint = Footprint()

    def tag(self, text: str) -> str:
        """The text, or the control token that has it."""
        return either([literal(text), *self._tokens(text)])

    def text_through(self, terminal: str, closer: str) -> str:
        """Text that fits the terminal and does not hold the closer, and then that tag."""
        text = f"(({terminal}) & ~({_ANY_TEXT} {literal(closer)} {_ANY_TEXT}))"
        if tokens := self._tokens(closer):
            return f"{self.terminal(text)} {either(tokens)}"
        return self.rule(self.terminal(f"{text} {literal(closer)}"), "[lazy]")

    def _tokens(self, text: str) -> list[str]:
        if (token := self._control_tokens.get(text)) is None:
            return []
        self._tags.add(token)
        return [f"<[{token}]>"]

    def name(self) -> str:
        """For a rule that is used before it is defined."""
        self._count += 1
        return f"rule{self._count}"

    def define(self, name: str, expression: str) -> None:
        self._lines.append(f"{name}: {expression}")
        self._footprint.add(self._lines[-1])

    def rule(self, expression: str, options: str = "") -> str:
        if (expression, options) not in self._names:
            name = self._names[expression, options] = self.name()
            self.define(name + options, expression)
        return self._names[expression, options]

    def terminal(self, expression: str) -> str:
        """One piece for the lexer, which may use `&` and `~` but no rule."""
        if (expression, "terminal") not in self._names:
            name = self._names[expression, "terminal"] = self.name().upper()
            self.define(name, expression)
        return self._names[expression, "terminal"]

    def scalar(self, keywords: dict[str, object]) -> str:
        """A JSON string or number that fits a schema."""
        schema = keywords | {"x-guidance": {"whitespace_flexible": False}}
        return self.rule(f"%json {json.dumps(schema)}")

    def lark(self, source: str) -> str:
        self._footprint.add(source)
        name = f"part{len(self._parts)}"
        self._parts.append({"name": name, "lark_grammar": source})
        return f"@{name}"

    def finish(self, start: str) -> Source:
        self._footprint.add(start)
        source = "\n".join([_NO_FORCING, f"start: {start}", *self._lines])
        text = json.dumps({"grammars": [{"name": "main", "lark_grammar": source}, *self._parts]})
        is_one_way = any(_ONE_WAY_OPTION.search(part["lark_grammar"]) for part in self._parts)
        return Source(
            text,
            self._footprint.bytes,
            has_callers_lark=bool(self._parts),
            tags=frozenset(self._tags),
            can_roll_back=not is_one_way,
        )


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")


def either(expressions: Iterable[str]) -> str:
    return f"({' | '.join(dict.fromkeys(expressions))})"


def repeat(expression: str, least: int, most: int | None) -> str:
    return "" if most == 0 else f"({expression}){{{least},{'' if most is None else most}}}"
