"""Phi-4-mini: `<|tool_call|>[{"name": ..., "arguments": ...}]<|/tool_call|>`."""

from collections.abc import Sequence

from edge0.text.formats.base import Entry
from edge0.text.formats.json_list import JsonList
from edge0.text.json_text import to_json


class Phi(JsonList):
    signs = ("<|/tool|>",)
    openers = ("<|tool_call|>",)
    closers = ("<|/tool_call|>",)
    writes_closer = True

    def show_tools(self, entries: list[Entry], definitions: Sequence[Entry]) -> None:
        """The template looks for them in the system message, as text."""
        if entries[0]["role"] != "system":
            entries.insert(0, {"role": "system", "content": ""})
        entries[0]["tools"] = to_json([each["function"] for each in definitions])
