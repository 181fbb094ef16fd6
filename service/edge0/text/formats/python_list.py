"""LFM2: `<|tool_call_start|>[NAME(key="text", count=3), ...]<|tool_call_end|>`."""

import re
from collections.abc import Sequence
from functools import partial

from edge0.text.calls import Calls
from edge0.text.constraints.any_order import Brackets
from edge0.text.constraints.grammar import Grammar, either, literal
from edge0.text.constraints.json_rules import COMMA, JsonRules, text_terminal
from edge0.text.formats.base import Escape, Tools, argument_rules, named_arguments, read_name
from edge0.text.formats.json_list import JsonList
from edge0.text.formats.literals import PYTHON_WORDS, Notation, as_json_text
from edge0.text.json_text import parse_json, to_json
from edge0.text.messages import ToolCall
from edge0.text.schema.outline import Node, Outline, Text
from edge0.text.stream import MalformedError, Markers, Reading, Sink, Stream

_IN_PYTHON = {in_json: word for word, in_json in PYTHON_WORDS.items()}
_ESCAPES = {"'": "'", "x": r"\u00", **{letter: f"\\{letter}" for letter in '"\\/bfnrtu'}}  # as JSON
_KEY_CHARACTER = r"""[^\s=:,()\[\]{}<"']"""
_SINGLE_QUOTED = r"""/'([^'\\]|\\['"\\nrt])*'/"""


class PythonList(JsonList):
    signs = ("List of tools: ",)
    openers = ("<|tool_call_start|>",)
    closers = ("<|tool_call_end|>",)
    writes_closer = True

    def read_call(self, stream: Stream, calls: Calls) -> Reading[None]:
        calls.begin((yield from read_name(stream, calls)))
        yield from stream.expect("(")
        yield from _Notation().read_members(stream, calls.arguments, ")")

    def write_call(self, call: ToolCall, escape: Escape) -> str:
        arguments = parse_json(call.arguments_json or "{}").items()
        written = (f"{_keyword(key)}={_write(value)}" for key, value in arguments)
        return escape(f"{call.name}({', '.join(written)})")

    def constrain_call(self, grammar: Grammar, tools: Tools) -> str:
        rules = argument_rules(grammar, tools, partial(_constrain_arguments, grammar))
        return grammar.rule(either(f"{literal(name)} {rule}" for name, rule in rules.items()))

    def join(self, content: str, calls: str) -> str:
        return calls + content


class _Notation(Notation):
    bare_key = re.compile(f"{_KEY_CHARACTER}*")
    key_ends = ("=", ":")

    def read_text(self, stream: Stream, sink: Sink) -> Reading[bool]:
        if not (quote := (yield from stream.accept('"', "'"))):
            return False
        sink('"')
        ends = Markers((quote, "\\"))
        while (end := (yield from stream.until(ends, as_json_text(sink)))) != quote:
            if not end:
                raise MalformedError
            sink(_ESCAPES.get((yield from stream.accept(*_ESCAPES)), "\\\\"))
        sink('"')
        return True


class _Rules(JsonRules):
    """JSON, and also Python's words and single quotes."""

    def key(self, name: str) -> str:
        return self.scalars([name])

    def scalars(self, values: Sequence[object]) -> str:
        in_json = [to_json(value) for value in values]
        in_python = [_IN_PYTHON[each] for each in in_json if each in _IN_PYTHON]
        in_python += [repr(each) for each in values if isinstance(each, str) and each.isprintable()]
        return self._grammar.terminal(either(map(literal, in_json + in_python)))

    def text(self, form: Text) -> str:
        unescaped = rf'''"'" ({text_terminal(form)} & /[^'\\]*/) "'"'''
        single_quoted = _SINGLE_QUOTED if form == Text() else self._grammar.terminal(unescaped)
        return either([super().text(form), single_quoted])


def _constrain_arguments(grammar: Grammar, outline: Outline) -> str:
    rules = _Rules(grammar, outline)

    def argument(key: str, node: Node) -> str:
        return f'{grammar.terminal(key)} "=" {rules.value(outline.nodes[node])}'

    brackets = Brackets('"("', COMMA, '")"')
    return named_arguments(grammar, outline, argument, f"/{_KEY_CHARACTER}+/", brackets, _keyword)


def _keyword(key: str) -> str:
    return key if re.fullmatch(f"{_KEY_CHARACTER}+", key) else to_json(key)


def _write(value: object) -> str:
    if isinstance(value, dict):
        members = (f"{to_json(key)}: {_write(item)}" for key, item in value.items())
        return f"{{{', '.join(members)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_write, value))}]"
    return _IN_PYTHON.get(to_json(value), to_json(value))
