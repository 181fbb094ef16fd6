"""What the dispatcher needs of a call that computes: a turn, a score, an embedding or a ranking."""

from collections.abc import Callable
from typing import Protocol, TypedDict

from edge0.engine.models.loaded import LoadedModel
from edge0.engine.scheduling.cancel import CancelToken
from edge0.engine.scheduling.scheduler import Scheduler
from edge0.engine.sessions.named import NamedSession
from edge0.engine.sessions.saved import SavedState
from edge0.engine.turn.results import GenerationProgress
from edge0.errors import BudgetExceededError, RuntimeEndedError


class CallOptions(TypedDict, total=False):
    on_accepted: Callable[[], object]  # once it has its token and is not busy; must not raise
    cancel_token: CancelToken | None
    wait: bool  # join the queue, instead of raising BusyError


class Call(Protocol):
    """Making one refuses a request that cannot run, and touches no state."""

    model: LoadedModel
    token: CancelToken
    session: NamedSession | None

    def set_aside(self) -> None:
        """While it waits, a call holds nothing whose size its caller decides."""

    def prepare(self) -> None:
        """Undoes `set_aside`, if need be."""

    def begin(self, room: int) -> None:
        """`room` is the most tokens that a sequence of its own can have."""

    def run(self, scheduler: Scheduler, saved: SavedState | None) -> None:
        """With no `begin` before it, the call was cancelled early."""

    def progress(self) -> GenerationProgress:
        """Safe from any thread."""


def short_of_room(tokens: int, room: int) -> BudgetExceededError:
    return BudgetExceededError(
        f"the input has {tokens} tokens, and the state of sessions leaves memory for {room}; "
        "release a session or raise the memory budget"
    )


def cancelled(token: CancelToken) -> RuntimeEndedError:
    """For the calls that have no partial result."""
    return RuntimeEndedError(f"the call was cancelled; the cause is {token.cause}")
