"""Gemma 4: `<|tool_call>call:NAME{key:<|"|>text<|"|>,count:3}<tool_call|>` a call."""

import re
from collections.abc import Collection, Sequence

from edge0.text.calls import Calls
from edge0.text.constraints.grammar import Grammar, either, literal
from edge0.text.constraints.json_rules import JsonRules, text_terminal
from edge0.text.formats.base import Escape, Tools, argument_rules, read_name
from edge0.text.formats.literals import Notation, as_json_text
from edge0.text.formats.tagged_json import TaggedJson
from edge0.text.json_text import parse_json, to_json
from edge0.text.messages import TextMessage, ToolCall
from edge0.text.schema.outline import Text
from edge0.text.stream import Reading, Sink, Stream
from edge0.text.tool_results import with_results_in_place

_CALL, _QUOTE = "call:", '<|"|>'
_NO_NEXT_TURN = re.compile(r"<turn\|>\n(?!<\|turn>)")
_KEY_CHARACTER = r"[^\s:,{}\[\]<]"


class Gemma(TaggedJson):
    signs = (f"<|tool_call>{_CALL}",)
    openers = ("<|tool_call>",)
    closers = ("<tool_call|>",)
    inner_tags = (_QUOTE,)
    padding = ""

    def block_starts(self, names: Collection[str]) -> Collection[str]:
        return (_CALL,)

    def read_body(self, stream: Stream, calls: Calls) -> Reading[None]:
        yield from stream.expect(_CALL)
        calls.begin((yield from read_name(stream, calls)))
        yield from stream.expect("{")
        yield from _Notation().read_members(stream, calls.arguments, "}")

    def write_body(self, call: ToolCall, escape: Escape) -> str:
        return _CALL + call.name + _write(parse_json(call.arguments_json or "{}"), escape)

    def constrain_body(self, grammar: Grammar, tools: Tools) -> str:
        rules = argument_rules(grammar, tools, lambda outline: _Rules(grammar, outline).root())
        calls = (f"{literal(name)} {rule}" for name, rule in rules.items())
        return f"{literal(_CALL)} {either(calls)}"

    def arrange(self, messages: Sequence[TextMessage]) -> Sequence[TextMessage]:
        return with_results_in_place(messages)

    def mend(self, markup: str) -> str:
        """The template prints a call's text after its results, ends the turn, and begins none."""
        return _NO_NEXT_TURN.sub(r"\g<0><|turn>model\n", markup)


class _Notation(Notation):
    bare_key = re.compile(r"[^\n:,{}\[\]<]*")
    key_ends = (":",)

    def read_text(self, stream: Stream, sink: Sink) -> Reading[bool]:
        if not (yield from stream.accept(_QUOTE)):
            return False
        sink('"')
        yield from stream.through(_QUOTE, as_json_text(sink))
        sink('"')
        return True


class _Rules(JsonRules):
    def key(self, name: str) -> str:
        return literal(name) if _is_bare(name) else self._quoted(literal(name))

    def other_key(self, texts: Sequence[Text], taken: Sequence[str]) -> str:
        free = f" & ~{either(map(literal, taken))}" if taken else ""
        fitting = either(map(text_terminal, texts))
        return self._grammar.terminal(f"/{_KEY_CHARACTER}+/ & {fitting}{free}")

    def scalars(self, values: Sequence[object]) -> str:
        texts = [literal(value) for value in values if isinstance(value, str)]
        others = [value for value in values if not isinstance(value, str)]
        ways = [self._quoted(either(texts))] if texts else []
        return either([*ways, super().scalars(others)] if others else ways)

    def text(self, form: Text) -> str:
        return self._quoted(text_terminal(form))

    def _quoted(self, terminal: str) -> str:
        return f"{self._grammar.tag(_QUOTE)} {self._grammar.text_through(terminal, _QUOTE)}"


def _is_bare(key: str) -> bool:
    return bool(re.fullmatch(f"{_KEY_CHARACTER}+( {_KEY_CHARACTER}+)*", key))


def _write(value: object, escape: Escape) -> str:
    if isinstance(value, dict):
        members = (
            f"{escape(key) if _is_bare(key) else _write(key, escape)}:{_write(item, escape)}"
            for key, item in value.items()
        )
        return f"{{{','.join(members)}}}"
    if isinstance(value, list):
        return f"[{','.join(_write(item, escape) for item in value)}]"
    return f"{_QUOTE}{escape(value)}{_QUOTE}" if isinstance(value, str) else to_json(value)
