"""Granite 3: `<|tool_call|>[{"name": ..., "arguments": ...}, ...]`."""

from collections.abc import Collection, Sequence

from edge0.text.calls import Calls
from edge0.text.constraints.grammar import Grammar
from edge0.text.constraints.json_rules import COMMA, SQUARE
from edge0.text.formats.base import CallFormat, Escape, Tools
from edge0.text.formats.call_object import (
    constrain_call_object,
    read_whole_call,
    write_call_object,
)
from edge0.text.messages import ToolCall
from edge0.text.stream import Reading, Stream


class JsonList(CallFormat):
    signs = ("<|tool_call|>",)
    # Granite 3.1 1B writes the second, in plain tokens.
    openers: tuple[str, ...] = ("<|tool_call|>", "<tool_call>")
    closers = ("</tool_call>",)
    writes_closer = False

    def block_starts(self, names: Collection[str]) -> Collection[str]:
        return ("[", "{")

    def read(self, stream: Stream, calls: Calls) -> Reading[None]:
        yield from stream.skip()
        is_list = yield from stream.accept("[")  # a single call may come without it
        while True:
            yield from self.read_call(stream, calls)
            calls.end()
            if calls.full:
                return
            yield from stream.skip()
            if not is_list or not (yield from stream.accept(",")):
                break
        yield from stream.accept("]")
        yield from self.read_closer(stream)

    def write(self, calls: Sequence[ToolCall], escape: Escape) -> str:
        written = ", ".join(self.write_call(call, escape) for call in calls)
        return f"{self.openers[0]}[{written}]{self.closers[0] if self.writes_closer else ''}"

    def constrain_block(self, grammar: Grammar, tools: Tools, several: bool) -> str:
        call = self.constrain_call(grammar, tools)
        more = f"({COMMA} {call})*" if several else ""
        closer = f"{grammar.tag(self.closers[0])}?" if self.writes_closer else ""
        return f"({SQUARE.opening} {call} {more} {SQUARE.closing} | {call}) {closer}"

    def read_call(self, stream: Stream, calls: Calls) -> Reading[None]:
        yield from read_whole_call(stream, calls)

    def write_call(self, call: ToolCall, escape: Escape) -> str:
        return write_call_object(call, escape)

    def constrain_call(self, grammar: Grammar, tools: Tools) -> str:
        return constrain_call_object(grammar, tools)
