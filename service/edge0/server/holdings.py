"""The bytes that open calls hold outside the ledger: requests that wait, and unread replies."""

import threading
from collections.abc import Callable
from typing import Protocol

from edge0.errors import BusyError

SMALL_BYTES = 64 << 10


class Call(Protocol):
    """One over gRPC, or one that the HTTP front makes."""

    def is_active(self) -> bool: ...
    def add_callback(self, callback: Callable[[], None], /) -> bool: ...
    def cancel(self) -> object: ...


class Holdings:
    """Large calls leave a quarter of the limit to small ones, which they could else shut out."""

    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self.large_limit_bytes = limit_bytes * 3 // 4
        self.held_bytes = self.peak_bytes = 0
        self._lock = threading.Lock()

    @property
    def is_over(self) -> bool:
        return self.held_bytes > self.limit_bytes

    def admit(self, call: Call, size: int) -> None:
        """Counts the bytes until the call ends, or raises BusyError."""
        limit = self.limit_bytes if size <= SMALL_BYTES else self.large_limit_bytes
        with self._lock:
            if self.held_bytes + size > limit:
                raise BusyError("other calls hold the memory for requests; retry later")
            self._change(size)
        self._release_after(call, size)

    def count(self, call: Call, size: int) -> None:
        """For a reply that exists already."""
        with self._lock:
            self._change(size)
        self._release_after(call, size)

    def _release_after(self, call: Call, size: int) -> None:
        def release() -> None:
            with self._lock:
                self._change(-size)

        if not call.add_callback(release):
            release()

    def _change(self, size: int) -> None:
        self.held_bytes += size
        self.peak_bytes = max(self.peak_bytes, self.held_bytes)
