"""The bounded buffer between a turn and the thread that writes its stream."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from queue import SimpleQueue

from edge0.errors import BackendError
from edge0.server.mapping import TEXT_KINDS
from edge0.text.messages import OutputEvent
from edge0_client.edge0_pb2 import GenerateResponse

CAPACITY = 256
_POLL_SECONDS = 0.02  # only while the buffer is full, so that a put costs no more than an append

Item = OutputEvent | GenerateResponse


class Outbox:
    """One thread puts and then closes; another iterates."""

    def __init__(self, write_timeout: float, cancelled: Callable[[], bool]) -> None:
        self._items: SimpleQueue[Item | None] = SimpleQueue()
        self._write_timeout = write_timeout
        self._cancelled = cancelled

    def put(self, item: Item) -> None:
        if self._items.qsize() >= CAPACITY:
            self._wait_for_room()
        self._items.put(item)

    def close(self) -> None:
        self._items.put(None)

    def __iter__(self) -> Iterator[Item]:
        """Joins text that has piled up, and never waits for more of it."""
        item = self._items.get()
        while item is not None:
            if self._items.empty():
                yield item
                item = self._items.get()
            elif joined := _joined(item, following := self._items.get()):
                item = joined
            else:
                yield item
                item = following

    def _wait_for_room(self) -> None:
        """A cancelled turn has only a few events left, which may exceed the capacity."""
        deadline = time.monotonic() + self._write_timeout
        while self._items.qsize() >= CAPACITY and not self._cancelled():
            if time.monotonic() > deadline:
                raise BackendError(
                    f"the caller read nothing for {self._write_timeout:g} s; "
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
