"""Writes what a template leaves out of an earlier reply, as the model itself usually does.

Parsing took the tags and the whitespace around them. Where they come back as they were generated,
the reply's state is reused; where not, the reply is computed again from there.
"""

from collections.abc import Callable, Sequence
from functools import partial

from edge0.text.formats.base import CallFormat, Escape
from edge0.text.messages import ToolCall

CallWriter = Callable[[Sequence[ToolCall], Escape], str]


def call_writer(template: str, call_format: CallFormat | None) -> CallWriter | None:
    if call_format is None:
        return None
    if _is_granite_3_1(template):
        return partial(_write_as_granite_3_1, call_format)
    return call_format.write


def _is_granite_3_1(template: str) -> bool:
    """Granite 3.0 and 3.3 give the tools' message another role, and 3.2 can think."""
    return "<|start_of_role|>tools<|end_of_role|>" in template and "thinking" not in template


def _write_as_granite_3_1(form: CallFormat, calls: Sequence[ToolCall], escape: Escape) -> str:
    """Told to write <|tool_call|>, it spells another tag in plain tokens."""
    return escape("<tool_call>") + form.write(calls, escape).removeprefix(form.openers[0])
