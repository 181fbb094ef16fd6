"""GLM, Ling: `<tool_call>NAME<arg_key>KEY</arg_key><arg_value>VALUE</arg_value></tool_call>`."""

from collections.abc import Collection
from functools import partial

from edge0.text.calls import Calls
from edge0.text.constraints.any_order import Brackets
from edge0.text.constraints.grammar import Grammar, either, literal
from edge0.text.constraints.json_rules import JsonRules
from edge0.text.formats.bare_values import bare_rules, forms_of, read_bare_value, to_bare
from edge0.text.formats.base import GAP, Escape, Tools, argument_rules, named_arguments, read_name
from edge0.text.formats.tagged_json import OPEN, TaggedJson
from edge0.text.json_text import parse_json, to_json
from edge0.text.messages import ToolCall
from edge0.text.schema.outline import Node, Outline
from edge0.text.stream import Reading, Stream

_KEY, _KEY_END, _VALUE, _VALUE_END = "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"


class ArgumentTags(TaggedJson):
    signs = (OPEN, _KEY, _VALUE)
    inner_tags = (_KEY, _KEY_END, _VALUE, _VALUE_END)
    padding = ""

    def block_starts(self, names: Collection[str]) -> Collection[str]:
        return names

    def read_body(self, stream: Stream, calls: Calls) -> Reading[None]:
        outline = calls.begin((yield from read_name(stream, calls))).outline()
        separator = ""
        calls.arguments("{")
        while (yield from stream.starts_with(_KEY)):
            yield from stream.expect(_KEY)
            key = yield from stream.text_before(_KEY_END, "<", "\n")
            yield from stream.expect(_VALUE)
            calls.arguments(f"{separator}{to_json(key)}: ")
            separator = ", "
            read = partial(stream.through, _VALUE_END)
            yield from read_bare_value(read, forms_of(outline, key), calls.arguments)
        yield from stream.expect(*self.closers)  # nothing else shows that no argument is cut off
        stream.rewind(stream.mark() - 1)
        calls.arguments("}")

    def write_body(self, call: ToolCall, escape: Escape) -> str:
        return call.name + "".join(
            f"{_KEY}{escape(key)}{_KEY_END}{_VALUE}{escape(to_bare(value))}{_VALUE_END}"
            for key, value in parse_json(call.arguments_json or "{}").items()
        )

    def constrain_block(self, grammar: Grammar, tools: Tools, several: bool) -> str:
        rules = argument_rules(grammar, tools, partial(self._constrain_arguments, grammar))
        return either(f"{literal(name)} {rule}" for name, rule in rules.items())

    def _constrain_arguments(self, grammar: Grammar, outline: Outline) -> str:
        json_rules, tag = JsonRules(grammar, outline), grammar.tag

        def argument(key: str, node: Node) -> str:
            texts, others = bare_rules(json_rules, outline.nodes[node])
            values = [grammar.text_through(each, _VALUE_END) for each in texts]
            values += [f"{each} {tag(_VALUE_END)}" for each in others]
            opening = f"{tag(_KEY)} {grammar.terminal(key)} {tag(_KEY_END)} {GAP} {tag(_VALUE)}"
            return grammar.rule(f"{opening} {either(values)} {GAP}")

        brackets = Brackets(GAP, "", tag(self.closers[0]))
        return named_arguments(grammar, outline, argument, r"/[^<>\n]+/", brackets)
