"""Llama 3: the whole answer is `{"name": ..., "parameters": ...}`, or several joined by `;`."""

from collections.abc import Sequence

from edge0.text.calls import Calls
from edge0.text.constraints.grammar import Grammar
from edge0.text.formats.base import CallFormat, Escape, Tools
from edge0.text.formats.call_object import (
    constrain_call_object,
    read_call_object,
    write_call_object,
)
from edge0.text.messages import ToolCall
from edge0.text.stream import Reading, Stream


class BareJson(CallFormat):
    signs = ("ipython", '"parameters": ')
    openers = ("<|python_tag|>",)
    separators = ";,"
    bare = True

    def read(self, stream: Stream, calls: Calls) -> Reading[None]:
        yield from read_call_object(stream, calls)
        calls.end()

    def write(self, calls: Sequence[ToolCall], escape: Escape) -> str:
        return "\n".join(write_call_object(call, escape, "parameters") for call in calls)

    def constrain_block(self, grammar: Grammar, tools: Tools, several: bool) -> str:
        return constrain_call_object(grammar, tools)
