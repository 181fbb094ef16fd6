"""Qwen3.5: in `<tool_call>` tags, `<function=NAME>` holds `<parameter=KEY>` elements."""

from edge0.text.calls import Calls
from edge0.text.constraints.any_order import Brackets, any_order
from edge0.text.constraints.grammar import Grammar, either, literal
from edge0.text.constraints.json_rules import JsonRules, members_of
from edge0.text.formats.bare_values import bare_rules, forms_of, is_text, to_typed_json
from edge0.text.formats.base import Escape, Tools
from edge0.text.formats.tagged_json import OPEN, TaggedJson
from edge0.text.json_text import parse_json, to_json
from edge0.text.messages import ToolCall
from edge0.text.schema.outline import ANY_ARGUMENTS, Node, Object, Outline
from edge0.text.stream import WHITESPACE, MalformedError, Markers, Reading, Sink, Stream

_FUNCTION, _CLOSE = "<function=", "</parameter>"
_NAME_END = Markers((">", "<", "\n"))
_VALUE_END = Markers((_CLOSE, f"\n{_CLOSE}"))
# A value may hold the closing tag, which ends it only where another tag follows. So in the rules,
# each element ends with the `<` of the next.
_TEXT_END = r"/(\n<\/parameter>[ \t\r\n]*|<\/parameter>\n?)</"
_END = r"/(\n<\/parameter>[ \t\n]{0,8}|<\/parameter>\n?)</"


class Xml(TaggedJson):
    signs = (OPEN, _FUNCTION)
    block_starts = bare_openers = (_FUNCTION,)  # Qwen3-Coder often leaves out the first tag

    def read_body(self, stream: Stream, calls: Calls) -> Reading[None]:
        yield from stream.expect(_FUNCTION)
        outline = calls.begin((yield from _read_name(stream))).outline()
        separator = ""
        calls.arguments("{")
        while (yield from stream.expect("<parameter=", "</function>")) == "<parameter=":
            key = yield from _read_name(stream)
            calls.arguments(f"{separator}{to_json(key)}: ")
            separator = ", "
            if is_text(forms := forms_of(outline, key)):
                calls.arguments('"')
                yield from _read_value(stream, lambda text: calls.arguments(to_json(text)[1:-1]))
                calls.arguments('"')
            else:
                parts: list[str] = []
                yield from _read_value(stream, parts.append)
                calls.arguments(to_typed_json("".join(parts), forms))
        calls.arguments("}")

    def write_body(self, call: ToolCall, escape: Escape) -> str:
        parameters = "".join(
            f"<parameter={key}>\n{value if isinstance(value, str) else to_json(value)}\n{_CLOSE}\n"
            for key, value in parse_json(call.arguments_json or "{}").items()
        )
        return escape(f"<function={call.name}>\n{parameters}</function>")

    def constrain_body(self, grammar: Grammar, tools: Tools) -> str:
        by_outline: dict[int, str] = {}
        functions = []
        for name, outline in tools.items():
            if id(outline) not in by_outline:
                by_outline[id(outline)] = grammar.rule(_constrain_parameters(grammar, outline))
            functions.append(f"{literal(f'{_FUNCTION}{name}>')} {by_outline[id(outline)]}")
        return grammar.rule(either(functions))


def _read_name(stream: Stream) -> Reading[str]:
    parts: list[str] = []
    if (yield from stream.until(_NAME_END, parts.append)) != ">":
        raise MalformedError
    return "".join(parts)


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

    def parameters(form: Object) -> str:
        taken = [literal(key) for key in (*form.members, *sorted(form.banned))]
        other_key = r"(/[^<>\n]+/" + (f" & ~{either(taken)})" if taken else ")")
        members = members_of(
            form,
            lambda key, node: element(literal(key), node),
            lambda _, node: element(other_key, node),
        )
        return any_order(grammar, members, Brackets(r"/[ \t\n]{0,8}</", "", '"/function>"'))

    objects = [form for form in outline.nodes[outline.root] if isinstance(form, Object)]
    if not objects:  # the arguments are a constant
        return _constrain_parameters(grammar, ANY_ARGUMENTS)
    return either(map(parameters, objects))
