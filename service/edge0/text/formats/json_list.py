"""Granite 3: `<|tool_call|>[{"name": ..., "arguments": ...}, ...]`."""

from collections.abc import Sequence

from edge0.text.calls import Calls
from edge0.text.constraints.grammar import Grammar
from edge0.text.constraints.json_rules import COMMA, SQUARE
from edge0.text.formats.base import CallFormat, Escape, Tools
from edge0.text.formats.call_object import (
    constrain_call_object,
    read_call_object,
    write_call_object,
)
from edge0.text.messages import ToolCall
from edge0.text.stream import Reading, Stream


class JsonList(CallFormat):
    signs = ("<|tool_call|>",)
    openers = ("<|tool_call|>", "<tool_call>")  # Granite 3.1 1B writes the second, in plain tokens
    block_starts = ("[", "{")
    closers = ("</tool_call>",)

    def read(self, stream: Stream, calls: Calls) -> Reading[None]:
        yield from stream.skip()
        is_list = yield from stream.accept("[")  # a single call may come without it
        while True:
            name = yield from read_call_object(stream, calls)
            if not calls.open:
                calls.begin(name)
            calls.end()
            if calls.full:
                return
            yield from stream.skip()
            if not is_list or not (yield from stream.accept(",")):
                break
        yield from stream.accept("]")
        yield from self.read_closer(stream)

    def write(self, calls: Sequence[ToolCall], escape: Escape) -> str:
        objects = ", ".join(write_call_object(call, escape) for call in calls)
        return f"{self.openers[0]}[{objects}]"

    def constrain_block(self, grammar: Grammar, tools: Tools, several: bool) -> str:
        call = constrain_call_object(grammar, tools)
        more = f"({COMMA} {call})*" if several else ""
        return f"({SQUARE.opening} {call} {more} {SQUARE.closing} | {call})"
