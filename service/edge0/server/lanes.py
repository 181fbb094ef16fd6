"""A few places for one kind of work, and a bounded line for them."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from edge0.errors import BusyError

MAX_WAITING = 128
_POLL_SECONDS = 0.04  # for whether a waiting call has ended, and whether a holder is overdue


@dataclass(eq=False)
class _Claim:
    size: int
    evict: Callable[[], object] | None
    granted: threading.Event = field(default_factory=threading.Event)
    since: float = 0.0


class Lane:
    """The smallest claim goes first. A holder may be evicted once it has had `patience` seconds."""

    def __init__(self, places: int, patience: float = 0.0) -> None:
        self._places = places
        self._patience = patience
        self._lock = threading.Lock()
        self._holders: list[_Claim] = []
        self._waiting: list[_Claim] = []

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @contextmanager
    def place(
        self,
        is_wanted: Callable[[], bool],
        size: int = 0,
        evict: Callable[[], object] | None = None,
    ) -> Iterator[None]:
        claim = _Claim(size, evict)
        with self._lock:
            if len(self._waiting) >= MAX_WAITING:
                raise BusyError("too many requests are arriving at once; retry later")
            self._waiting.append(claim)
            self._grant()
        try:
            while not claim.granted.wait(_POLL_SECONDS) and is_wanted():
                self._evict_overdue()
            if not is_wanted():
                raise BusyError("the call ended before its turn came")
            yield
        finally:
            with self._lock:
                (self._holders if claim.granted.is_set() else self._waiting).remove(claim)
                self._grant()

    def _grant(self) -> None:
        while self._waiting and len(self._holders) < self._places:
            claim = min(self._waiting, key=lambda each: each.size)
            self._waiting.remove(claim)
            self._holders.append(claim)
            claim.since = time.monotonic()
            claim.granted.set()

    def _evict_overdue(self) -> None:
        with self._lock:
            oldest = self._holders[0] if self._holders else None
        if oldest and oldest.evict and time.monotonic() - oldest.since > self._patience:
            oldest.evict()
