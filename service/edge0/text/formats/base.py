"""What a call format provides, and the JSON call object that three of them share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from edge0.text.calls import Calls, read_value
from edge0.text.grammar import Grammar
from edge0.text.messages import ToolCall
from edge0.text.stream import MalformedError, Reading, Stream
from edge0.text.tools import Toolset

Escape = Callable[[str], str]


class CallFormat(ABC):
    signs: tuple[str, ...]  # a template that holds all of these asks for this format
    openers: tuple[str, ...]  # each begins a block of calls; the first is the template's own
    closers: tuple[str, ...] = ()  # where to read on after a malformed block
    bare = False  # a block may also begin the answer, with no opener

    @abstractmethod
    def read(self, stream: Stream, calls: Calls) -> Reading[None]:
        """Reads a block, from after its opener. Raises MalformedError."""

    @abstractmethod
    def write(self, calls: Sequence[ToolCall], escape: Escape) -> str:
        """Markup for earlier calls, for a template that would leave them out."""

    @abstractmethod
    def constrain(self, grammar: Grammar, toolset: Toolset) -> str:
        """An expression for output that is nothing but calls."""


def read_call_object(stream: Stream, calls: Calls) -> Reading[str]:
    """Reads `{"name": ..., "arguments": ...}` in either order, and returns the name.

    The call begins only once both keys are seen, so other JSON with a name sends no event.
    """
    name, has_arguments = None, False
    yield from stream.expect("{")
    while True:
        key = yield from _read_string(stream)
        yield from stream.expect(":")
        if key == "name" and name is None:
            name = yield from _read_string(stream)
            if has_arguments:
                calls.begin(name)
        elif key in ("arguments", "parameters") and not has_arguments:
            has_arguments = True
            if name is not None:
                calls.begin(name)
            yield from stream.skip()
            yield from stream.json(calls.arguments)
        elif key in ("type", "id"):
            yield from _read_string(stream)
        else:
            raise MalformedError
        if (yield from stream.expect(",", "}")) == "}":
            break
    if name is None:
        raise MalformedError
    return name


def write_call_object(call: ToolCall, escape: Escape, key: str = "arguments") -> str:
    return escape(f'{{"name": "{call.name}", "{key}": {call.arguments_json or "{}"}}}')


def constrain_call_object(grammar: Grammar, toolset: Toolset, key: str = "arguments") -> str:
    calls = (
        grammar.text(f'{{"name": "{name}", "{key}": ') + f' {grammar.arguments(schema)} "}}"'
        for name, schema in toolset.schemas.items()
    )
    return grammar.rule(" | ".join(calls))


def _read_string(stream: Stream) -> Reading[str]:
    yield from stream.skip()
    if (yield from stream.peek()) != '"':
        raise MalformedError
    parts: list[str] = []
    yield from stream.json(parts.append)
    return str(read_value("".join(parts)))
