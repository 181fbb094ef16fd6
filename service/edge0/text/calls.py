"""Turns what a format's reader finds into tool calls and their events."""

import secrets
from collections.abc import Callable

from edge0.errors import InvalidArgumentError
from edge0.text.json_text import parse_json
from edge0.text.messages import OutputEvent, OutputKind, ToolCall
from edge0.text.schema import Schema
from edge0.text.stream import MalformedError, Stream
from edge0.text.tools import Toolset


class Calls:
    def __init__(
        self, toolset: Toolset, stream: Stream, emit: Callable[[OutputEvent], None] | None
    ) -> None:
        """With nowhere to `emit`, the calls are only on trial: any number, and unchecked."""
        self.complete: list[ToolCall] = []
        self.open: ToolCall | None = None  # begun and not yet ended
        self.named: set[str] = set()  # the tools whose names have been read
        self.misfit: InvalidArgumentError | None = None  # the first call that broke its schema
        self.settled = 0  # the mark at which the last call ended
        self._toolset = toolset
        self._stream = stream
        self._emit = emit
        self._fragments: list[str] = []

    @property
    def full(self) -> bool:
        """The turn may make no further call."""
        return bool(self.complete and self._emit) and not self._toolset.several

    def expect(self, name: str) -> None:
        """A name has been read, and may turn out to be that of a call."""
        if name in self._toolset.schemas:
            self.named.add(name)

    def begin(self, name: str) -> Schema:
        if name not in self._toolset.schemas:
            raise MalformedError
        self.expect(name)
        self.open = ToolCall(f"call_{secrets.token_hex(12)}", name)
        self._event(OutputKind.TOOL_CALL_BEGIN, call=self.open)
        if early := "".join(self._fragments):
            self._event(OutputKind.TOOL_CALL_ARGUMENTS, early)
        return self._toolset.schemas[name]

    def arguments(self, fragment: str) -> None:
        """Fragments that come before the name are held until `begin`."""
        self._fragments.append(fragment)
        if self.open:
            self._event(OutputKind.TOOL_CALL_ARGUMENTS, fragment)

    def end(self) -> None:
        if not self._fragments:
            self.arguments("{}")
        arguments = "".join(self._fragments)
        value = read_value(arguments)
        if self.open is None or not isinstance(value, dict):
            raise MalformedError
        schema = self._toolset.schemas[self.open.name]
        if self._emit and (fault := schema.fault(value)):
            message = f"the model's call of {self.open.name} does not fit its schema: {fault}"
            self.misfit = self.misfit or InvalidArgumentError(message, schema.field)
            raise MalformedError
        call = ToolCall(self.open.id, self.open.name, arguments)
        self._event(OutputKind.TOOL_CALL_END, call=call)
        self.complete.append(call)
        self.settled = self._stream.mark()
        self.discard()

    def reject(self, text: str) -> None:
        self._event(OutputKind.TOOL_CALL_REJECTED, text)
        self.discard()

    def discard(self) -> None:
        self.open, self._fragments = None, []

    def _event(self, kind: OutputKind, text: str = "", call: ToolCall | None = None) -> None:
        if self._emit:
            self._emit(OutputEvent(kind, text, len(self.complete), call))


def read_value(text: str) -> object:
    try:
        return parse_json(text)
    except ValueError:
        raise MalformedError from None
