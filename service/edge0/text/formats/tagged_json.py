"""SmolLM3, Qwen2.5, Qwen3: `<tool_call>{"name": ..., "arguments": ...}</tool_call>` a call."""

from collections.abc import Sequence

from edge0.text.calls import Calls
from edge0.text.constraints.grammar import Grammar
from edge0.text.formats.base import GAP, CallFormat, Escape, Tools
from edge0.text.formats.call_object import (
    constrain_call_object,
    read_whole_call,
    write_call_object,
)
from edge0.text.messages import ToolCall
from edge0.text.stream import Reading, Stream

OPEN, CLOSE = "<tool_call>", "</tool_call>"


class TaggedJson(CallFormat):
    signs: tuple[str, ...] = (OPEN,)
    openers = (OPEN,)
    closers = (CLOSE,)
    padding = "\n"  # between the tags and the body

    def read(self, stream: Stream, calls: Calls) -> Reading[None]:
        yield from self.read_body(stream, calls)
        yield from self.read_closer(stream)
        calls.end()

    def write(self, calls: Sequence[ToolCall], escape: Escape) -> str:
        return self.padding.join(
            self.padding.join((self.openers[0], self.write_body(call, escape), self.closers[0]))
            for call in calls
        )

    def constrain_block(self, grammar: Grammar, tools: Tools, several: bool) -> str:
        return f"{self.constrain_body(grammar, tools)} {GAP} {grammar.tag(self.closers[0])}"

    def read_body(self, stream: Stream, calls: Calls) -> Reading[None]:
        yield from read_whole_call(stream, calls)

    def write_body(self, call: ToolCall, escape: Escape) -> str:
        return write_call_object(call, escape)

    def constrain_body(self, grammar: Grammar, tools: Tools) -> str:
        return constrain_call_object(grammar, tools)
