"""The sessions that callers create, by id."""

import secrets
import time
from collections.abc import Collection

from edge0.engine.conversation import Conversation
from edge0.engine.loaded import LoadedModel
from edge0.engine.recent import Recent
from edge0.engine.results import CancelCause
from edge0.engine.runtime_options import RuntimeConfiguration
from edge0.errors import (
    BudgetExceededError,
    InvalidArgumentError,
    SessionInvalidError,
    UnloadingError,
)

REMEMBERED_SESSIONS = 4096  # that have ended, so that their ids still get the right error


class NamedSessions:
    """Not thread-safe."""

    def __init__(self, runtime: RuntimeConfiguration) -> None:
        self._most = runtime.max_sessions
        self._idle_timeout = runtime.session_idle_timeout
        self._open: dict[str, Conversation] = {}
        self._ended = Recent[str, CancelCause](REMEMBERED_SESSIONS)

    def __len__(self) -> int:
        return len(self._open)

    def check_room(self) -> None:
        if len(self._open) >= self._most:
            raise BudgetExceededError(
                f"the limit of {self._most} sessions is reached; release one or raise max_sessions"
            )

    def add(self, conversation: Conversation) -> str:
        id = secrets.token_urlsafe(18)
        self._open[id] = conversation
        return id

    def find(self, id: str) -> Conversation:
        conversation = self._open.get(id)
        if conversation and conversation.valid:
            conversation.last_used = time.monotonic()
            return conversation
        if self._ended.get(id) is CancelCause.RELEASE:
            raise InvalidArgumentError("this session was released; create a new one", "session")
        if self._ended.get(id) is CancelCause.UNLOAD:
            raise UnloadingError("this session's model was unloaded", "session")
        what = "lost its state" if conversation else "has expired or is unknown"
        raise SessionInvalidError(f"this session {what}; create a new one", "session")

    def release(self, id: str) -> None:
        if id in self._open:
            self._open.pop(id).retire()
        elif self._ended.get(id) is not CancelCause.UNLOAD:
            self.find(id)
        self._ended.put(id, CancelCause.RELEASE)

    def drop(self, model: LoadedModel) -> None:
        for id in [id for id, each in self._open.items() if each.model is model]:
            self._open.pop(id).retire()
            self._ended.put(id, CancelCause.UNLOAD)

    def expire(self, wanted: Collection[str]) -> None:
        """`wanted` are the sessions of running and queued calls."""
        if self._idle_timeout is not None:
            oldest = time.monotonic() - self._idle_timeout
            for id in [id for id, each in self._open.items() if each.last_used < oldest]:
                if id not in wanted:
                    self._open.pop(id).retire()
