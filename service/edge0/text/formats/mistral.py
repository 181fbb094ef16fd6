"""Ministral 3, Devstral: `[TOOL_CALLS]NAME[ARGS]{...}` a call."""

from collections.abc import Collection, Sequence

from edge0.text.calls import Calls
from edge0.text.constraints.grammar import Grammar, either, literal
from edge0.text.constraints.json_rules import JsonRules
from edge0.text.formats.base import CallFormat, Escape, Tools, argument_rules, read_name
from edge0.text.messages import ToolCall
from edge0.text.stream import Reading, Stream

_OPEN, _ARGUMENTS = "[TOOL_CALLS]", "[ARGS]"


class Mistral(CallFormat):
    signs = (_OPEN, _ARGUMENTS)
    openers = (_OPEN,)
    inner_tags = (_ARGUMENTS,)

    def is_asked_for(self, template: str) -> bool:
        return super().is_asked_for(template) and "[CALL_ID]" not in template  # an older kind

    def block_starts(self, names: Collection[str]) -> Collection[str]:
        return names

    def read(self, stream: Stream, calls: Calls) -> Reading[None]:
        calls.begin((yield from read_name(stream, calls)))
        yield from stream.expect(_ARGUMENTS)
        yield from stream.skip()
        yield from stream.json(calls.arguments)
        calls.end()

    def write(self, calls: Sequence[ToolCall], escape: Escape) -> str:
        return "".join(
            f"{_OPEN}{call.name}{_ARGUMENTS}{escape(call.arguments_json or '{}')}" for call in calls
        )

    def constrain_block(self, grammar: Grammar, tools: Tools, several: bool) -> str:
        tag = grammar.tag(_ARGUMENTS)
        rules = argument_rules(grammar, tools, lambda outline: JsonRules(grammar, outline).root())
        return either(f"{literal(name)} {tag} {rule}" for name, rule in rules.items())
