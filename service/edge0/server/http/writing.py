"""Replies as JSON or as server-sent events. An iterator in either is written as a list, lazily."""

import time
from collections.abc import Callable, Iterable, Iterator
from http import HTTPStatus
from typing import Any, NamedTuple

from msgspec import json

from edge0.server.http.exchange import Exchange

Json = dict[str, Any]


class Event(NamedTuple):
    data: Any
    name: str = ""


class Mapped:
    """Like `map`, but it can be written more than once."""

    def __init__(self, function: Callable[[Any], object], items: Iterable[object]) -> None:
        self._function = function
        self._items = items

    def __iter__(self) -> Iterator[object]:
        return map(self._function, self._items)


Reply = Callable[[], Json] | Iterator[Event]  # either does its work only when it is asked

_WRITE_BYTES = 32 << 10
_SILENT_SECONDS = 10  # clients and proxies give up on a stream that says nothing
_STREAM_HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",  # for nginx
}


def named(type: str, /, **fields: object) -> Event:
    return Event(fields | {"type": type}, type)


class Writer:
    def __init__(self, exchange: Exchange) -> None:
        self.is_streaming = False
        self._exchange = exchange
        self._written_at = 0.0

    def whole(
        self, value: Json, status: HTTPStatus = HTTPStatus.OK, headers: Json | None = None
    ) -> None:
        headers = {"Content-Type": "application/json"} | (headers or {})
        for data, is_last in _gathered(_pieces(value)):
            length = {"Content-Length": str(len(data))} if is_last else {}
            self._write(data, status, headers | length)

    def event(self, event: Event) -> None:
        """The status waits for the first event, so that a refusal can have its own."""
        self.is_streaming = True
        for data, _ in _gathered(_event_pieces(event)):
            self._write(data, HTTPStatus.OK, _STREAM_HEADERS)

    def keep_alive(self) -> None:
        if self.is_streaming and time.monotonic() - self._written_at > _SILENT_SECONDS:
            self._write(b": working\n\n", HTTPStatus.OK, _STREAM_HEADERS)

    def _write(self, data: bytes, status: HTTPStatus, headers: dict[str, str]) -> None:
        if self._exchange.has_begun:
            self._exchange.write(data)
        else:
            self._exchange.begin(status, headers, data)
        self._written_at = time.monotonic()


def _gathered(pieces: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Fewer and longer pieces, each with whether it is the last."""
    data = bytearray()
    for piece in pieces:
        if len(data) >= _WRITE_BYTES:
            yield bytes(data), False
            data.clear()
        data += piece
    yield bytes(data), True


def _event_pieces(event: Event) -> Iterator[bytes]:
    yield f"event: {event.name}\ndata: ".encode() if event.name else b"data: "
    for piece in _pieces(event.data):
        yield piece.translate(None, b"\r\n")  # a caller's JSON may be echoed with its line breaks
    yield b"\n\n"


def _pieces(value: Any) -> Iterable[bytes]:
    try:
        return [json.encode(value)]
    except TypeError:  # it is an iterator, or holds one
        return _object_pieces(value) if isinstance(value, dict) else _list_pieces(value)


def _object_pieces(fields: Json) -> Iterator[bytes]:
    for index, (name, value) in enumerate(fields.items()):
        yield (b"," if index else b"{") + json.encode(name) + b":"
        yield from _pieces(value)
    yield b"}"


def _list_pieces(items: Iterable[object]) -> Iterator[bytes]:
    yield b"["
    for index, item in enumerate(items):
        if index:
            yield b","
        yield from _pieces(item)
    yield b"]"
