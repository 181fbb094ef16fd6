"""Cancel tokens, and the table that finds them by id."""

import secrets
from enum import StrEnum, auto
from queue import SimpleQueue

from edge0 import native
from edge0.engine.recent import Recent
from edge0.engine.turn.results import CancelCause
from edge0.errors import InvalidArgumentError

REMEMBERED_TOKENS = 4096  # of the unused ones, and again of the finished ones


class CancelState(StrEnum):
    PENDING = auto()
    RUNNING = auto()
    FINISHED = auto()
    UNKNOWN = auto()


class CancelToken:
    """Stops one turn."""

    def __init__(self) -> None:
        self.id = secrets.token_urlsafe(18)
        self.state = CancelState.PENDING
        self.cause: CancelCause | None = None
        self.flag = native.CancelFlag()
        # A waiting turn sleeps on this. Unlike a lock or an event, it is safe in a signal handler.
        self.wake_ups: SimpleQueue[None] = SimpleQueue()

    @property
    def cancelled(self) -> bool:
        return self.cause is not None

    def cancel(self, cause: CancelCause = CancelCause.CALLER) -> None:
        """Never blocks: safe from any thread, from a receiver and from a signal handler."""
        if self.cause is None:
            self.cause = cause
            self.flag.set()
            self.wake_ups.put(None)


class CancelTokens:
    """Not thread-safe."""

    def __init__(self) -> None:
        self._unused = Recent[str, CancelToken](REMEMBERED_TOKENS)
        self._taken: dict[str, CancelToken] = {}
        self._finished = Recent[str, CancelToken](REMEMBERED_TOKENS)

    def create(self) -> CancelToken:
        token = CancelToken()
        self._unused.put(token.id, token)
        return token

    def find(self, id: str) -> CancelToken | None:
        return self._taken.get(id) or self._unused.get(id) or self._finished.get(id)

    def take(self, token: CancelToken) -> None:
        if token.state is not CancelState.PENDING or token.id in self._taken:
            raise InvalidArgumentError(
                "this cancel token is used already; create one for each turn", "cancel_token"
            )
        self._taken[token.id] = token

    def put_back(self, token: CancelToken) -> None:
        """The token of a turn that was refused stays unused."""
        del self._taken[token.id]
        if token.state is not CancelState.PENDING:
            token.state = CancelState.FINISHED
            self._unused.pop(token.id, None)
            self._finished.put(token.id, token)
