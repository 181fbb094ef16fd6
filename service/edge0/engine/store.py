"""The models and sessions of a runtime, and the memory that they share."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge0 import native
from edge0.engine.conversation import Conversation
from edge0.engine.gate import Gate, Ticket
from edge0.engine.generation_settings import Overrides
from edge0.engine.load_settings import LoadConfiguration
from edge0.engine.loaded import LoadedModel
from edge0.engine.loading import Blueprint, draw_up
from edge0.engine.memory import PlannedMemory, in_mebibytes, return_freed_heap
from edge0.engine.named_sessions import NamedSessions
from edge0.engine.own_sessions import OwnSessions
from edge0.engine.planning import Room
from edge0.engine.reports import LoadPlan
from edge0.engine.results import CancelCause
from edge0.engine.runtime_options import RuntimeConfiguration
from edge0.errors import (
    BudgetExceededError,
    ConflictError,
    InvalidArgumentError,
    RuntimeEndedError,
    UnloadingError,
)

log = logging.getLogger("edge0")


class Store:
    """Its tables are used only inside `locked()`, or in a ticket's functions."""

    def __init__(self, runtime: RuntimeConfiguration) -> None:
        self.runtime = runtime
        self.ledger = native.Ledger(runtime.memory_budget_bytes)
        self.gate = Gate(runtime.parallel, runtime.max_queue)
        self.models: dict[str, LoadedModel] = {}
        self.named = NamedSessions(runtime)
        self.own = OwnSessions(self.ledger, runtime)
        self.ended = False
        self._planning = threading.Lock()  # each plan builds a tokenizer, outside the ledger

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Sessions expire here, whenever anyone looks, so that an idle runtime needs no timer."""
        with self.gate.lock:
            if self.ended:
                raise RuntimeEndedError("the runtime has been finished; open a new one")
            self.named.expire({ticket.session for ticket in self.gate.running + self.gate.queue})
            yield

    def find(self, model: str, session: str = "") -> tuple[LoadedModel, Conversation | None]:
        """An empty name means the session's model, or else the only one."""
        with self.locked():
            if not session:
                return check_loaded(self._model(model)), None
            conversation = self.named.find(session)
            if model not in ("", conversation.model.name):
                raise InvalidArgumentError(
                    f"this session belongs to the model {conversation.model.name}", "model"
                )
            return conversation.model, conversation

    def staying(self) -> list[LoadedModel]:
        return [model for model in self.models.values() if not model.unloading]

    def _model(self, name: str) -> LoadedModel:
        staying = self.staying()
        candidates = staying or list(self.models.values())
        if not name and len(candidates) == 1:
            return candidates[0]
        if name in self.models:
            return self.models[name]
        problem = f"{name[:200]!r} is not loaded" if name else "no model is named"
        names = ", ".join(model.name for model in staying)
        mend = f"choose one of {names}" if names else "load one first"
        raise InvalidArgumentError(f"{problem}; {mend}", "model")

    def foresee(self, path: Path, wanted: LoadConfiguration) -> LoadPlan:
        """A model that is loaded from `path` already is planned as if it were unloaded first."""
        with self._planning:
            plan = self._plan(path, wanted, replaces=True)[1]
            return_freed_heap()
        return plan

    def _plan(
        self, path: Path, wanted: LoadConfiguration, replaces: bool
    ) -> tuple[Blueprint, LoadPlan]:
        with self.locked():
            free, states = self.own.free_bytes(), [0]
            for model in self.models.values():
                if replaces and model.path == path:
                    free += model.plan.model_bytes
                else:
                    states.append(model.plan.state_bytes)
        room = Room(free, max(states))
        blueprint = draw_up(path, wanted, self.runtime, room)
        spare = room.spare(blueprint.plan)
        return blueprint, LoadPlan(
            configuration=blueprint.configuration,
            planned=tuple(PlannedMemory(*entry) for entry in blueprint.plan.sizes.items()),
            fits=spare >= 0,
            needed_bytes=self.runtime.memory_budget_bytes - spare,
        )

    def load(self, name: str, path: Path, wanted: LoadConfiguration, wait: bool) -> LoadedModel:
        def check() -> None:
            if name in self.models and not self.models[name].unloading:
                raise ConflictError(f"{name} is loaded already; unload it first", "model")

        ticket = Ticket(places=self.runtime.parallel, check=check)
        with self.gate.hold(ticket, wait, leave=self.reclaim):
            return self._load(name, path, wanted, ticket.token.flag)

    def _load(
        self, name: str, path: Path, wanted: LoadConfiguration, cancel: native.CancelFlag
    ) -> LoadedModel:
        blueprint, plan = self._plan(path, wanted, replaces=False)
        return_freed_heap()  # what parsing the tokenizer left, before the weights come on top
        if not plan.fits:
            raise BudgetExceededError(
                f"{name} needs a memory budget of at least {in_mebibytes(plan.needed_bytes)} "
                f"({plan.needed_bytes} bytes), and the budget is "
                f"{self.runtime.memory_budget_bytes} bytes; raise it, or ask for less",
                "memory_budget_bytes",
            )
        with self.locked():
            self.own.make_room(blueprint.plan.model_bytes + blueprint.plan.session_bytes)
        model = LoadedModel(name, path, blueprint, self.ledger, cancel)
        with self.locked():
            self.models[name] = model
        log.info("loaded %s with a context of %d tokens", name, model.plan.context)
        return model

    def unload(self, model: LoadedModel) -> None:
        with self.locked():
            model.unloading = True
            self.gate.cancel(CancelCause.UNLOAD, lambda ticket: ticket.model == model.name)
            self.named.drop(model)
            self.own.drop(model)
            self.reclaim()

    def reclaim(self) -> None:
        """Frees the unloaded models that no turn uses any more."""
        in_use = {ticket.model for ticket in self.gate.running}
        for name in [name for name, model in self.models.items() if model.unloading]:
            if name not in in_use:
                self.models.pop(name).close()
                log.info("unloaded %s", name)

    def create_session(self, model: LoadedModel, defaults: Overrides, wait: bool) -> str:
        model.configure(defaults)
        ids = []

        def claim() -> bool:
            self.named.check_room()
            if self.own.make_room_for_session(model):
                ids.append(self.named.add(Conversation(model, defaults)))
            return bool(ids)

        ticket = Ticket(places=0 if wait else 1, check=lambda: check_loaded(model), claim=claim)
        self.gate.visit(ticket, wait)
        return ids[0]

    def reset(self, session: str, wait: bool) -> None:
        def claim() -> bool:
            self.named.find(session).reset()
            return True

        self.find("", session)
        ticket = Ticket(places=0, claim=claim) if wait else Ticket(session=session, claim=claim)
        self.gate.visit(ticket, wait)

    def release(self, session: str) -> None:
        with self.locked():
            self.named.release(session)
            self.gate.cancel(CancelCause.RELEASE, lambda ticket: ticket.session == session)

    def end(self) -> None:
        """Call when no call is running."""
        with self.gate.lock:
            self.gate.close()
            for model in list(self.models.values()):
                self.unload(model)
            self.ended = True


def check_loaded(model: LoadedModel) -> LoadedModel:
    if model.unloading:
        raise UnloadingError(f"{model.name} has been asked to unload", "model")
    return model
