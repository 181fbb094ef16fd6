"""Which calls may run now, which wait in the queue, and which are busy."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from queue import Empty

from edge0.engine.cancel import CancelToken
from edge0.engine.results import CancelCause
from edge0.errors import BusyError, RuntimeEndedError

# A call that does not wait still lets cancelled turns leave. One whose receiver hangs never would.
LEAVING_SECONDS = 10.0


@dataclass(eq=False, kw_only=True)
class Ticket:
    """What a call asks of the gate. `check` and `claim` run under the gate's lock."""

    places: int = 1  # of the runtime's `parallel`
    session: str = ""  # serves one call at a time
    model: str = ""
    token: CancelToken = field(default_factory=CancelToken)
    check: Callable[[], object] = lambda: None  # raises once the call can never run
    claim: Callable[[], bool] = lambda: True  # takes what it needs; False: not free yet
    on_accepted: Callable[[], object] = lambda: None  # it can no longer be busy
    thread: int = field(default_factory=threading.get_ident)


class Gate:
    def __init__(self, parallel: int, max_queue: int) -> None:
        self.lock = threading.RLock()  # also guards the runtime's tables; never held in a step
        self.running: list[Ticket] = []
        self.queue: list[Ticket] = []
        self._left = threading.Condition(self.lock)
        self._parallel = parallel
        self._max_queue = max_queue
        self._closed = False

    @contextmanager
    def hold(self, ticket: Ticket, wait: bool, leave: Callable[[], None]) -> Iterator[None]:
        """A call cancelled before it got in holds nothing. `leave` runs under the lock."""
        try:
            self._enter(ticket, wait, stay=True)
            yield
        finally:
            with self.lock:
                if ticket in self.running:
                    self.running.remove(ticket)
                    leave()
                    self.wake()

    def visit(self, ticket: Ticket, wait: bool) -> None:
        """For a call whose whole work is its claim, and so never makes another one busy."""
        self._enter(ticket, wait, stay=False)

    def check_open(self) -> None:
        if self._closed:
            raise RuntimeEndedError("the runtime has been shut down or finished")

    def close(self) -> None:
        with self.lock:
            self._closed = True
            self.wake()

    def wake(self) -> None:
        self._left.notify_all()
        for ticket in self.queue:
            ticket.token.wake_ups.put(None)

    def cancel(self, cause: CancelCause, affected: Callable[[Ticket], bool]) -> None:
        """Stops running calls. Those in the queue find out for themselves, by their `check`."""
        with self.lock:
            for ticket in filter(affected, self.running):
                ticket.token.cancel(cause)
            self.wake()

    def wait_until(self, done: Callable[[], bool], timeout: float | None = None) -> None:
        with self.lock:
            self.refuse_in_receiver()
            self._left.wait_for(done, timeout)

    def refuse_in_receiver(self) -> None:
        if any(ticket.thread == threading.get_ident() for ticket in self.running):
            raise BusyError("a receiver cannot wait for the runtime; call this after the turn")

    def _enter(self, ticket: Ticket, wait: bool, stay: bool) -> None:
        deadline = None if wait else time.monotonic() + LEAVING_SECONDS
        try:
            done = self._try(ticket, deadline, stay)
            if wait:
                ticket.on_accepted()
            while not done:
                with suppress(Empty):
                    patience = deadline and max(deadline - time.monotonic(), 0)
                    ticket.token.wake_ups.get(timeout=patience)
                done = self._try(ticket, deadline, stay)
            if not wait:
                ticket.on_accepted()
        finally:
            with self.lock:
                if ticket in self.queue:
                    self.queue.remove(ticket)
                    self.wake()

    def _try(self, ticket: Ticket, deadline: float | None, stay: bool) -> bool:
        """False if the ticket is in the queue."""
        with self.lock:
            self.check_open()
            ticket.check()
            if ticket.token.cancelled:
                return True
            if not (self._fits(ticket, self.running) and ticket.claim()):
                self._queue_up(ticket, deadline)
                return False
            if stay:
                self.running.append(ticket)
            if ticket in self.queue:
                self.queue.remove(ticket)
                self.wake()
            return True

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

    def _queue_up(self, ticket: Ticket, deadline: float | None) -> None:
        self.refuse_in_receiver()
        if deadline is not None:
            staying = [each for each in self.running if not each.token.cancelled]
            frees_up = len(staying) < len(self.running) and self._fits(ticket, staying)
            if not frees_up or time.monotonic() >= deadline:
                raise BusyError("another call holds the runtime; retry when it returns, or wait")
        elif ticket not in self.queue and len(self.queue) >= self._max_queue:
            raise BusyError(f"the queue is full, with {self._max_queue} calls; retry later")
        if ticket not in self.queue:
            self.queue.append(ticket)
