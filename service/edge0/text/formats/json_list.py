"""Granite 3: `<|tool_call|>[{"name": ..., "arguments": ...}, ...]`."""

from collections.abc import Sequence

from edge0.text.calls import Calls
from edge0.text.formats.base import (
    CallFormat,
    Escape,
    constrain_call_object,
    read_call_object,
    write_call_object,
)
from edge0.text.grammar import Grammar
from edge0.text.messages import ToolCall
from edge0.text.stream import Reading, Stream
from edge0.text.tools import Toolset


class JsonList(CallFormat):
    signs = ("<|tool_call|>",)
    openers = ("<|tool_call|>", "<tool_call>")  # Granite 3.1 1B writes the second, in plain tokens
    closers = ("</tool_call>",)

    def read(self, stream: Stream, calls: Calls) -> Reading[None]:
        yield from stream.expect("[")
        while True:
            name = yield from read_call_object(stream, calls)
            if not calls.open:
                calls.begin(name)
            calls.end()
            stream.recall()  # a later fault rejects only what follows
            yield from stream.skip()
            if calls.full or not (yield from stream.accept(",")):
                break
        yield from stream.accept("]")
        if not calls.full:
            yield from stream.skip()
            yield from stream.accept(*self.closers)

    def write(self, calls: Sequence[ToolCall], escape: Escape) -> str:
        objects = ", ".join(write_call_object(call, escape) for call in calls)
        return f"{self.openers[0]}[{objects}]"

    def constrain(self, grammar: Grammar, toolset: Toolset) -> str:
        call = constrain_call_object(grammar, toolset)
        more = f'(", " {call})*' if toolset.several else ""
        return f'({" | ".join(map(grammar.tag, self.openers))}) "[" {call} {more} "]"'
