"""Values that are built as in JSON, but have other strings and keys. They are read as JSON."""

import re
from abc import ABC, abstractmethod

from edge0.text.json_text import MAX_DEPTH, to_json
from edge0.text.stream import MalformedError, Reading, Sink, Stream

PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}  # Jinja prints them so too

_WORD = re.compile(r"[\w.+-]*")


class Notation(ABC):
    bare_key: re.Pattern[str]  # the characters of a key that has no quotes
    key_ends: tuple[str, ...]

    @abstractmethod
    def read_text(self, stream: Stream, sink: Sink) -> Reading[bool]:
        """Passes on a string as JSON, if one comes next."""

    def read_members(
        self, stream: Stream, sink: Sink, closing: str, depth: int = 1
    ) -> Reading[None]:
        """Those of an object or an array, from after its opening bracket."""
        is_array = closing == "]"
        sink("[" if is_array else "{")
        separator = ""
        yield from stream.skip()
        while not (yield from stream.accept(closing)):
            if separator:
                yield from stream.expect(",")
                yield from stream.skip()
                sink(separator)
            separator = ", "
            if not is_array:
                yield from self._read_key(stream, sink)
            yield from self._read_value(stream, sink, depth)
            yield from stream.skip()
        sink("]" if is_array else "}")

    def _read_key(self, stream: Stream, sink: Sink) -> Reading[None]:
        if not (yield from self.read_text(stream, sink)):
            if not (key := (yield from stream.word(self.bare_key))):
                raise MalformedError
            sink(to_json(key.rstrip()))
        yield from stream.expect(*self.key_ends)
        sink(": ")

    def _read_value(self, stream: Stream, sink: Sink, depth: int) -> Reading[None]:
        yield from stream.skip()
        if opening := (yield from stream.accept("{", "[")):
            if depth == MAX_DEPTH:
                raise MalformedError
            yield from self.read_members(stream, sink, "}" if opening == "{" else "]", depth + 1)
        elif not (yield from self.read_text(stream, sink)):
            if not (word := (yield from stream.word(_WORD))):
                raise MalformedError
            sink(PYTHON_WORDS.get(word, word))  # the finished call is checked to be JSON


def as_json_text(sink: Sink) -> Sink:
    """Takes parts of a string, and passes them on as they stand between JSON's quotes."""
    return lambda text: sink(to_json(text)[1:-1])
