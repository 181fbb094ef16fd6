"""The sessions that callers create, by id."""

import secrets
import sys
import time
from collections.abc import Collection
from dataclasses import dataclass, field

from edge0.engine.models.loaded import LoadedModel
from edge0.engine.recent import Recent
from edge0.engine.sessions.prefixes import Owner, Prefixes
from edge0.engine.settings.generation import CONSTRAINTS, Overrides
from edge0.engine.settings.runtime import RuntimeConfiguration
from edge0.engine.turn.results import CancelCause
from edge0.errors import (
    BudgetExceededError,
    InvalidArgumentError,
    SessionInvalidError,
    UnloadingError,
)

MAX_DEFAULTS_BYTES = 6 << 20  # of all sessions together, as they are outside the ledger
_BIAS_BYTES = 110  # an entry of a dictionary, with its two numbers
REMEMBERED_SESSIONS = 4096  # that have ended, so that their ids still get the right error


@dataclass(eq=False)
class NamedSession:
    model: LoadedModel
    defaults: Overrides
    owner: Owner = field(default_factory=Owner)
    date: str | None = None  # of its conversation's first turn
    last_used: float = field(default_factory=time.monotonic)
    valid: bool = True

    def touch(self) -> None:
        self.last_used = time.monotonic()


class NamedSessions:
    """Not thread-safe."""

    def __init__(self, runtime: RuntimeConfiguration, prefixes: Prefixes) -> None:
        self._prefixes = prefixes
        self._most = runtime.max_sessions
        self._idle_timeout = runtime.session_idle_timeout
        self._open: dict[str, NamedSession] = {}
        self._ended = Recent[str, CancelCause](REMEMBERED_SESSIONS)

    def __len__(self) -> int:
        return len(self._open)

    def create(self, model: LoadedModel, defaults: Overrides) -> str:
        if len(self._open) >= self._most:
            raise BudgetExceededError(
                f"the limit of {self._most} sessions is reached; release one or raise max_sessions"
            )
        held = sum(_bytes_in(each.defaults) for each in self._open.values())
        if held + _bytes_in(defaults) > MAX_DEFAULTS_BYTES:
            raise BudgetExceededError(
                f"the defaults of all sessions may take {MAX_DEFAULTS_BYTES} bytes; release a "
                "session, or give the biases and constraints with each turn",
                "defaults",
            )
        id = secrets.token_urlsafe(18)
        self._open[id] = NamedSession(model, defaults)
        return id

    def find(self, id: str) -> NamedSession:
        session = self._open.get(id)
        if session and session.valid:
            session.touch()
            return session
        if self._ended.get(id) is CancelCause.RELEASE:
            raise InvalidArgumentError("this session was released; create a new one", "session")
        if self._ended.get(id) is CancelCause.UNLOAD:
            raise UnloadingError("this session's model was unloaded", "session")
        what = "lost its state" if session else "has expired or is unknown"
        raise SessionInvalidError(f"this session {what}; create a new one", "session")

    def reset(self, id: str) -> None:
        """A turn that is running keeps the old owner, so this takes effect after it."""
        session = self.find(id)
        self._prefixes.end(session.owner)
        session.owner, session.date = Owner(), None

    def count_of(self, model: LoadedModel) -> int:
        return sum(each.model is model for each in self._open.values())

    def longest_conversation(self, model: LoadedModel) -> int:
        latest = (each.owner.latest for each in self._open.values() if each.model is model)
        return max((prefix.sequence.position for prefix in latest if prefix), default=0)

    def release(self, id: str) -> None:
        if id in self._open:
            self._close(id)
        elif self._ended.get(id) is not CancelCause.UNLOAD:
            self.find(id)
        self._ended.put(id, CancelCause.RELEASE)

    def drop(self, model: LoadedModel) -> None:
        for id in [id for id, each in self._open.items() if each.model is model]:
            self._close(id)
            self._ended.put(id, CancelCause.UNLOAD)

    def expire(self, wanted: Collection[str]) -> None:
        """`wanted` are the sessions of running and queued calls."""
        if self._idle_timeout is not None:
            oldest = time.monotonic() - self._idle_timeout
            for id in [id for id, each in self._open.items() if each.last_used < oldest]:
                if id not in wanted:
                    self._close(id)

    def _close(self, id: str) -> None:
        session = self._open.pop(id)
        session.valid = False
        self._prefixes.end(session.owner)


def _bytes_in(defaults: Overrides) -> int:
    texts = [*(defaults.stop or ()), *(getattr(defaults, name) or "" for name in CONSTRAINTS)]
    texts += getattr(defaults, "clear", ())
    return sum(map(sys.getsizeof, texts)) + _BIAS_BYTES * len(defaults.logit_bias or ())
