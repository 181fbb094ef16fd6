"""The bounded buffer between a turn and the thread that writes its stream."""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from queue import SimpleQueue
from typing import NamedTuple

from edge0.errors import BackendError
from edge0.server.mapping import TEXT_KINDS
from edge0.text.messages import OutputEvent
from edge0_client.edge0_pb2 import GenerateResponse

CAPACITY = 256
_POLL_SECONDS = 0.02  # only while the buffer is full, so that a put costs no more than an append

Item = OutputEvent | GenerateResponse


class Pace(NamedTuple):
    write_timeout: float
    interval: float = 0.0  # a message costs far more than its text, so fast turns can send fewer


class Outbox:
    """One thread puts and then closes; another iterates."""

    def __init__(self, pace: Pace, cancelled: Callable[[], bool]) -> None:
        self._items: SimpleQueue[Item | None] = SimpleQueue()
        self._closed = threading.Event()
        self._pace = pace
        self._cancelled = cancelled

    def put(self, item: Item) -> None:
        if self._items.qsize() >= CAPACITY:
            self._wait_for_room()
        self._items.put(item)

    @property
    def unread(self) -> int:
        return self._items.qsize()

    def close(self) -> None:
        self._items.put(None)
        self._closed.set()

    def __iter__(self) -> Iterator[Item]:
        """Joins text that has piled up. Neither the first event nor the end is ever delayed."""
        item = self._items.get()
        while item is not None:
            if self._items.empty():
                yield item
                if self._pace.interval and isinstance(item, OutputEvent):
                    self._closed.wait(self._pace.interval)
                item = self._items.get()
            elif joined := _joined(item, following := self._items.get()):
                item = joined
            else:
                yield item
                item = following

    def _wait_for_room(self) -> None:
        """A cancelled turn has only a few events left, which may exceed the capacity."""
        deadline = time.monotonic() + self._pace.write_timeout
        while self._items.qsize() >= CAPACITY and not self._cancelled():
            if time.monotonic() > deadline:
                raise BackendError(
                    f"the caller read nothing for {self._pace.write_timeout:g} s; "
                    "keep reading the stream, or raise --write-timeout"
                )
            time.sleep(_POLL_SECONDS)


def _joined(first: Item, second: Item | None) -> OutputEvent | None:
    if (
        isinstance(first, OutputEvent)
        and isinstance(second, OutputEvent)
        and first.kind is second.kind
        and first.kind in TEXT_KINDS
    ):
        return replace(first, text=first.text + second.text)
    return None
