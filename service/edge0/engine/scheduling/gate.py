"""Which calls may run now, which wait in the queue, and which are busy."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty

from edge0.engine.scheduling.cancel import CancelToken
from edge0.engine.turn.results import CancelCause
from edge0.errors import BusyError, RuntimeEndedError

# A call that does not wait still lets cancelled turns leave. One whose receiver hangs never would.
LEAVING_SECONDS = 10.0


@dataclass(eq=False, kw_only=True)
class Ticket:
    """What a call asks of the gate."""

    places: int = 1  # of the runtime's `parallel`
    session: str = ""  # serves one call at a time
    model: str = ""
    wait: bool = False
    token: CancelToken = field(default_factory=CancelToken)
    thread: int = field(default_factory=threading.get_ident)


class Gate:
    """A call goes through `join`, `await_entry` and `leave`."""

    def __init__(self, parallel: int, max_queue: int) -> None:
        self.lock = threading.RLock()  # also guards the runtime's tables; never held for long
        self.running: list[Ticket] = []
        self.queue: list[Ticket] = []
        self._changed = threading.Condition(self.lock)
        self._parallel = parallel
        self._max_queue = max_queue
        self._closed = False

    def join(self, ticket: Ticket) -> None:
        """Lets the call in, queues it, or raises BusyError. Never blocks."""
        with self.lock:
            self.check_open()
            if ticket.token.cancelled:
                return
            if self._fits(ticket, self.running):
                self.running.append(ticket)
                return
            self.refuse_in_receiver()
            if not ticket.wait:
                self._require_leavers(ticket)
            elif len(self.queue) >= self._max_queue:
                raise BusyError(f"the queue is full, with {self._max_queue} calls; retry later")
            self.queue.append(ticket)

    def await_entry(self, ticket: Ticket) -> bool:
        """False if the call was cancelled or dismissed before it got in."""
        deadline = time.monotonic() + LEAVING_SECONDS
        while True:
            with self.lock:
                if ticket in self.running:
                    return True
                self.check_open()
                if ticket.token.cancelled or ticket not in self.queue:
                    return False
            patience = None if ticket.wait else deadline - time.monotonic()
            if patience is not None and patience <= 0:
                raise _busy()
            with suppress(Empty):
                ticket.token.wake_ups.get(timeout=patience)

    def leave(self, ticket: Ticket) -> None:
        with self.lock:
            for tickets in (self.running, self.queue):
                if ticket in tickets:
                    tickets.remove(ticket)
            self._admit()
            self.notify()

    def require_free(self, ticket: Ticket) -> None:
        """For a call that does all its work under the lock, and so never makes another busy."""
        deadline = time.monotonic() + LEAVING_SECONDS
        self.check_open()
        while not self._fits(ticket, self.running):
            self.refuse_in_receiver()
            self._require_leavers(ticket)
            if not self._changed.wait(deadline - time.monotonic()):
                raise _busy()
            self.check_open()

    def check_open(self) -> None:
        if self._closed:
            raise RuntimeEndedError("the runtime has been shut down or finished")

    def close(self) -> None:
        with self.lock:
            self._closed = True
            self._dismiss(lambda ticket: True)
            self.notify()

    def stop(self, cause: CancelCause, affected: Callable[[Ticket], bool]) -> None:
        """Cancels the running calls, and dismisses those in the queue."""
        with self.lock:
            for ticket in filter(affected, self.running):
                ticket.token.cancel(cause)
            self._dismiss(affected)
            self._admit()

    def notify(self) -> None:
        self._changed.notify_all()

    def wait_until(self, done: Callable[[], bool], timeout: float | None = None) -> None:
        with self.lock:
            self.refuse_in_receiver()
            self._changed.wait_for(done, timeout)

    def refuse_in_receiver(self) -> None:
        if any(ticket.thread == threading.get_ident() for ticket in self.running):
            raise BusyError("a receiver cannot wait for the runtime; call this after the turn")

    def _admit(self) -> None:
        for ticket in list(self.queue):
            if not ticket.token.cancelled and self._fits(ticket, self.running):
                self.queue.remove(ticket)
                self.running.append(ticket)
                ticket.token.wake_ups.put(None)

    def _dismiss(self, affected: Callable[[Ticket], bool]) -> None:
        for ticket in list(filter(affected, self.queue)):
            self.queue.remove(ticket)
            ticket.token.wake_ups.put(None)

    def _fits(self, ticket: Ticket, running: list[Ticket]) -> bool:
        """First in, first out, except that a call whose session is in use holds up no other."""
        sessions = {each.session for each in running} - {""}
        if ticket.session in sessions:
            return False
        if not ticket.places:
            return True
        ahead = self.queue[: self.queue.index(ticket)] if ticket in self.queue else self.queue
        is_next = all(each.session in sessions or each.token.cancelled for each in ahead)
        return is_next and ticket.places + sum(each.places for each in running) <= self._parallel

    def _require_leavers(self, ticket: Ticket) -> None:
        """Busy, unless only cancelled calls are in the way."""
        if not self._fits(ticket, [each for each in self.running if not each.token.cancelled]):
            raise _busy()


def _busy() -> BusyError:
    return BusyError("another call holds the runtime; retry when it returns, or wait")
