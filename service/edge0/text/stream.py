"""Reading text that arrives in pieces.

A reader is a generator that yields when it needs more text, so a parser reads top-down as if it
had the whole input, and gives the same result wherever the pieces are cut.
"""

import re
from collections.abc import Callable, Generator, Iterable
from typing import TypeAlias, TypeVar

T = TypeVar("T")
Reading: TypeAlias = Generator[None, None, T]
Sink: TypeAlias = Callable[[str], object]

WHITESPACE = " \t\r\n"
_IN_STRING = re.compile(r'(?:[^"\\\n]+|\\.)*')
_BETWEEN_STRINGS = re.compile(r"[\s\w,:.+-]*")


class MalformedError(Exception):
    """The text is not what the reader expects, or has ended too soon."""


class Markers:
    """Strings to look for in a stream."""

    def __init__(self, markers: Iterable[str]) -> None:
        self._markers = sorted(markers, key=len, reverse=True)
        self._prefixes = {marker[:end] for marker in self._markers for end in range(1, len(marker))}
        self._longest = max(map(len, self._markers), default=0)

    def split(self, text: str) -> tuple[str, str, str]:
        """The text before the marker that is complete first, that marker, and the rest.

        With no marker, the rest is the tail that may yet become one.
        """
        if found := [marker for marker in self._markers if marker in text]:
            return text.partition(min(found, key=lambda marker: text.find(marker) + len(marker)))
        for start in range(max(len(text) - self._longest + 1, 0), len(text)):
            if text[start:] in self._prefixes:
                return text[:start], "", text[start:]
        return text, "", ""


class Stream:
    def __init__(self) -> None:
        self.unread = ""
        self.closed = False
        self._taken: list[str] = []

    def mark(self) -> int:
        """The place that has been read up to."""
        return len(self._taken)

    def read_since(self, mark: int) -> str:
        return "".join(self._taken[mark:])

    def since(self, mark: int) -> str:
        """All that has arrived after a mark, read or not."""
        return self.read_since(mark) + self.unread

    def rewind(self, mark: int) -> None:
        self.unread = self.since(mark)
        del self._taken[mark:]

    def peek(self) -> Reading[str]:
        """The next character; empty at the end."""
        while not self.unread and not self.closed:
            yield
        return self.unread[:1]

    def skip(self, characters: str = WHITESPACE) -> Reading[None]:
        while (next_ := (yield from self.peek())) and next_ in characters:
            self._take(len(self.unread) - len(self.unread.lstrip(characters)))

    def accept(self, *literals: str) -> Reading[str]:
        """Reads whichever of the literals comes next, if one does."""
        for literal in literals:
            while not self.closed and literal != self.unread and literal.startswith(self.unread):
                yield
            if self.unread.startswith(literal):
                return self._take(len(literal))
        return ""

    def starts_with(self, *literals: str) -> Reading[bool]:
        """Whether one of the literals comes next, after any whitespace. Reads nothing."""
        start = self.mark()
        yield from self.skip()
        found = yield from self.accept(*literals)
        self.rewind(start)
        return bool(found)

    def expect(self, *literals: str) -> Reading[str]:
        """Reads one of the literals, after any whitespace."""
        yield from self.skip()
        if not (literal := (yield from self.accept(*literals))):
            raise MalformedError
        return literal

    def until(self, markers: Markers, sink: Sink) -> Reading[str]:
        """Passes on the text before the next marker, and reads that marker; empty at the end."""
        while True:
            before, marker, _ = markers.split(self.unread)
            if self.closed and not marker:
                before = self.unread
            if before:
                sink(self._take(len(before)))
            if marker or self.closed:
                return self._take(len(marker))
            yield

    def before(self, markers: Markers, sink: Sink) -> Reading[str]:
        """As `until`, but leaves the marker unread."""
        marker = yield from self.until(markers, sink)
        self.rewind(self.mark() - 1)
        return marker

    def through(self, closer: str, sink: Sink) -> Reading[None]:
        """Passes on the text before the closer, which must come, and reads that."""
        if not (yield from self.until(Markers((closer,)), sink)):
            raise MalformedError

    def text_before(self, closer: str, *forbidden: str) -> Reading[str]:
        """Reads short text and its closer, which must come before anything `forbidden`."""
        parts: list[str] = []
        yield from self.before(Markers((closer[0], *forbidden)), parts.append)
        if not (yield from self.accept(closer)):
            raise MalformedError
        return "".join(parts)

    def word(self, pattern: re.Pattern[str]) -> Reading[str]:
        """Reads a run of characters that the pattern matches any number of."""
        parts: list[str] = []
        yield from self.run(pattern, parts.append)
        return "".join(parts)

    def json(self, sink: Sink) -> Reading[None]:
        """Passes on a JSON string, object or array. Only quotes and brackets are checked."""
        depth, quoted = 0, False
        while True:
            if depth or quoted:
                yield from self.run(_IN_STRING if quoted else _BETWEEN_STRINGS, sink)
            match (yield from self.peek()):
                case '"':
                    quoted = not quoted
                case "{" | "[":
                    depth += 1
                case "}" | "]" if depth:
                    depth -= 1
                case _:
                    raise MalformedError
            sink(self._take(1))
            if not depth and not quoted:
                return

    def run(self, pattern: re.Pattern[str], sink: Sink) -> Reading[None]:
        while True:
            if (run := pattern.match(self.unread)) and run.end():
                sink(self._take(run.end()))
            if self.closed or self.unread not in ("", "\\"):  # half an escape waits for the rest
                return
            yield

    def _take(self, count: int) -> str:
        text, self.unread = self.unread[:count], self.unread[count:]
        self._taken.append(text)
        return text
