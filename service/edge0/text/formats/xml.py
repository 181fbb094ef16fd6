"""Qwen3.5: in `<tool_call>` tags, `<function=NAME>` holds `<parameter=KEY>` elements."""

from collections.abc import Collection
from functools import partial

from edge0.text.calls import Calls
from edge0.text.constraints.any_order import Brackets
from edge0.text.constraints.grammar import Grammar, either, literal
from edge0.text.constraints.json_rules import JsonRules
from edge0.text.formats.bare_values import bare_rules, forms_of, read_bare_value, to_bare
from edge0.text.formats.base import Escape, Tools, argument_rules, named_arguments
from edge0.text.formats.tagged_json import OPEN, TaggedJson
from edge0.text.json_text import parse_json, to_json
from edge0.text.messages import ToolCall
from edge0.text.schema.outline import Node, Outline
from edge0.text.stream import WHITESPACE, MalformedError, Markers, Reading, Sink, Stream

_FUNCTION, _CLOSE = "<function=", "</parameter>"
_VALUE_END = Markers((_CLOSE, f"\n{_CLOSE}"))
# A value may hold the closing tag, which ends it only where another tag follows. So in the rules,
# each element ends with the `<` of the next.
_TEXT_END = r"/(\n<\/parameter>[ \t\r\n]*|<\/parameter>\n?)</"
_END = r"/(\n<\/parameter>[ \t\n]{0,8}|<\/parameter>\n?)</"


class Xml(TaggedJson):
    signs = (OPEN, _FUNCTION)
    bare_openers = (_FUNCTION,)  # Qwen3-Coder often leaves out the first tag

    def block_starts(self, names: Collection[str]) -> Collection[str]:
        return self.bare_openers

    def read_body(self, stream: Stream, calls: Calls) -> Reading[None]:
        yield from stream.expect(_FUNCTION)
        outline = calls.begin((yield from _read_name(stream))).outline()
        separator = ""
        calls.arguments("{")
        while (yield from stream.expect("<parameter=", "</function>")) == "<parameter=":
            key = yield from _read_name(stream)
            calls.arguments(f"{separator}{to_json(key)}: ")
            separator = ", "
            read = partial(_read_value, stream)
            yield from read_bare_value(read, forms_of(outline, key), calls.arguments)
        calls.arguments("}")

    def write_body(self, call: ToolCall, escape: Escape) -> str:
        parameters = "".join(
            f"<parameter={key}>\n{to_bare(value)}\n{_CLOSE}\n"
            for key, value in parse_json(call.arguments_json or "{}").items()
        )
        return escape(f"<function={call.name}>\n{parameters}</function>")

    def constrain_body(self, grammar: Grammar, tools: Tools) -> str:
        rules = argument_rules(grammar, tools, partial(_constrain_parameters, grammar))
        functions = (f"{literal(f'{_FUNCTION}{name}>')} {rule}" for name, rule in rules.items())
        return grammar.rule(either(functions))


def _read_name(stream: Stream) -> Reading[str]:
    return stream.text_before(">", "<", "\n")


def _read_value(stream: Stream, sink: Sink) -> Reading[None]:
    yield from stream.accept("\n")
    while marker := (yield from stream.until(_VALUE_END, sink)):
        after = stream.mark()
        if marker == _CLOSE:
            yield from stream.accept("\n")
        else:
            yield from stream.skip(WHITESPACE)
        if (yield from stream.peek()) == "<":
            return
        stream.rewind(after)
        sink(marker)
    raise MalformedError


def _constrain_parameters(grammar: Grammar, outline: Outline) -> str:
    json_rules = JsonRules(grammar, outline)

    def element(key: str, node: Node) -> str:
        opening = grammar.terminal(rf'"parameter=" {key} ">" "\n"?')
        texts, others = bare_rules(json_rules, outline.nodes[node])
        values = [
            grammar.rule(grammar.terminal(f"({each}) {_TEXT_END}"), "[lazy]") for each in texts
        ]
        return f"{opening} {either([*values, *(f'{each} {_END}' for each in others)])}"

    brackets = Brackets(r"/[ \t\n]{0,8}</", "", '"/function>"')
    return named_arguments(grammar, outline, element, r"/[^<>\n]+/", brackets)
