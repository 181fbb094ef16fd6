"""Any output is read without an error, alike however it is cut, and its calls fit their tools."""

import json
from dataclasses import replace
from itertools import cycle

from edge0.text import ChatInput, OutputKind, Tool, ToolCall
from edge0.text.channels import ChannelParser
from edge0.text.formats import FORMATS
from edge0.text.parser import Parser
from edge0.text.thinking import CHANNELS, THINK_TAGS, Thinking
from edge0.text.tools import Toolset
from tests.text.toy import TOOLS, joined

COVERED = tuple(
    f"edge0.text.{name}" for name in ("formats", "parser", "channels", "stream", "calls")
)
FORMS = {type(form).__name__: form for form in FORMATS}
_MIXED = {"a": {"type": ["number", "null"]}, "b": {"type": "array"}, "c": {"enum": ["1", 2, True]}}
_TOOLS = [*TOOLS, Tool("f", "", json.dumps({"properties": _MIXED, "additionalProperties": True}))]
_TOOLSET = Toolset.from_input(ChatInput(tools=_TOOLS))
_CALL = b'{"name": "f", "arguments": {"a": 1.5, "b": [{}, "\\u00e9"], "c": true}}'
SEEDS = [
    b"\0Hi\n<tool_call>\n%s\n</tool_call>" % _CALL,
    b"\1<think>Hm</think><|tool_call|>[%s, %s]STOP" % (_CALL, _CALL),
    b'\2<tool_call>{"arguments": {"city": "Rome"}, "id": "1", "name": "weather"}</tool_call>',
    b'\3<|python_tag|>%s; {"type": "function", "name": "clock", "parameters": {}}' % _CALL,
    b"\0<tool_call>\n<function=f>\n<parameter=a>\nNone\n</parameter>\n<parameter=b>[1]</parameter>"
    b"</function>\n</tool_call><function=weather><parameter=city>Rome</parameter></function>",
]
_ARGUMENTS = json.dumps(json.loads(_CALL)["arguments"])
SEEDS += [b"\0" + form.write([ToolCall("", "f", _ARGUMENTS)] * 2, str).encode() for form in FORMATS]


def read(form, setup, text, sizes):
    toolset = replace(_TOOLSET, several=not setup & 8)
    kind, tags = (ChannelParser, CHANNELS) if form is FORMS["Harmony"] else (Parser, THINK_TAGS)
    parser = kind(list(Thinking)[setup % 3], tags, form, toolset, ["STOP"], bool(setup & 16))
    events = []
    for size in cycle(sizes):
        piece, text = text[:size], text[size:]
        events += parser.feed(piece, last=not piece)
        if not piece:
            break
    assert joined(events, OutputKind.ANSWER) == "".join(parser.answer)
    calls = [(call.name, json.loads(call.arguments_json)) for call in parser.calls.complete]
    assert not any(toolset.schemas[name].fault(value) for name, value in calls)
    return "".join(parser.answer), "".join(parser.reasoning), calls, parser.matched_stop


def check(data, form="TaggedJson"):
    setup, text = sum(data[:1]), data[1:].decode(errors="replace")
    whole = read(FORMS[form], setup, text, [len(text)])
    cut = read(FORMS[form], setup, text, [1, 1 + setup // 32])
    assert whole == cut, (whole, cut)
