"""The runtime's own sessions, which serve the calls that name none."""

from edge0 import native
from edge0.engine.conversation import Conversation
from edge0.engine.loaded import LoadedModel, Request
from edge0.engine.memory import in_mebibytes
from edge0.engine.runtime_options import RuntimeConfiguration
from edge0.errors import BudgetExceededError

SPARE_SESSIONS = 3  # for each model, beyond those that run at once
EQUAL_PREFIXES = 32  # tokens; among prefixes so alike, the session used longest ago gives way


class OwnSessions:
    """A cache: the memory of the idle ones is free for any other use. Not thread-safe."""

    def __init__(self, ledger: native.Ledger, runtime: RuntimeConfiguration) -> None:
        self._ledger = ledger
        self._budget = runtime.memory_budget_bytes
        self._most = runtime.parallel + SPARE_SESSIONS
        self._all: list[Conversation] = []

    def free_bytes(self) -> int:
        return self._unused_bytes() + sum(each.model.plan.session_bytes for each in self._idle())

    def choose(self, model: LoadedModel, request: Request) -> Conversation | None:
        """None if there is room only once a running turn has ended."""
        shares = {each: each.reusable(request) for each in self._idle() if each.model is model}
        related = [each for each in shares if _is_related(each, request)]
        if related:
            return max(related, key=lambda each: (shares[each], -len(each.tokens)))
        has_room = self._unused_bytes() >= model.plan.session_bytes
        if shares and not (has_room and sum(e.model is model for e in self._all) < self._most):
            return max(shares, key=lambda each: (shares[each] // EQUAL_PREFIXES, -each.last_used))
        if not self.make_room_for_session(model):
            return None
        self._all.append(Conversation(model))
        return self._all[-1]

    def make_room_for_session(self, model: LoadedModel) -> bool:
        """False if there is room only once a running turn has ended."""
        size, free = model.plan.session_bytes, self.free_bytes()
        if size <= free:
            self.make_room(size)
            return True
        if size <= free + sum(each.model.plan.session_bytes for each in self._all if each.in_use):
            return False
        raise BudgetExceededError(
            f"another session of {model.name} needs a memory budget of at least "
            f"{in_mebibytes(self._budget - free + size)}; release a session, raise the budget "
            "or load the model with a shorter context"
        )

    def make_room(self, size: int) -> None:
        for conversation in sorted(self._idle(), key=lambda each: each.last_used):
            if self._unused_bytes() < size:
                conversation.retire()

    def drop(self, model: LoadedModel) -> None:
        for conversation in self._all:
            if conversation.model is model:
                conversation.retire()
        self._all = [each for each in self._all if each.valid]

    def _idle(self) -> list[Conversation]:
        self._all = [each for each in self._all if each.valid]
        return [each for each in self._all if not each.in_use]

    def _unused_bytes(self) -> int:
        return self._budget - self._ledger.current_bytes


def _is_related(conversation: Conversation, request: Request) -> bool:
    """Whether the request goes on with this conversation, or shares more than it would destroy."""
    shared = conversation.shared_prefix(request.prompt.tokens)
    return shared >= min(conversation.history_end, len(conversation.tokens) / 2)
