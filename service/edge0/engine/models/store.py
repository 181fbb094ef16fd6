"""The models and sessions of a runtime, and the memory that they share."""

import logging
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from edge0 import native
from edge0.engine.host.memory import PlannedMemory, in_mebibytes
from edge0.engine.models.blueprint import Additions, Blueprint, draw_up
from edge0.engine.models.loaded import LoadedModel
from edge0.engine.models.planning import Room
from edge0.engine.reports import Ability, LoadPlan
from edge0.engine.scheduling.cancel import CancelState, CancelToken
from edge0.engine.scheduling.gate import Gate, Ticket
from edge0.engine.scheduling.scheduler import Scheduler
from edge0.engine.sessions.folder import PageFolder
from edge0.engine.sessions.named import NamedSession, NamedSessions
from edge0.engine.sessions.prefixes import Prefixes
from edge0.engine.sessions.saved import SavedState
from edge0.engine.settings.generation import Overrides
from edge0.engine.settings.load import LoadConfiguration
from edge0.engine.settings.runtime import RuntimeConfiguration
from edge0.engine.turn.results import CancelCause
from edge0.errors import (
    BudgetExceededError,
    ConflictError,
    InvalidArgumentError,
    RuntimeEndedError,
    UnloadingError,
)
from edge0.heap import return_freed_heap

log = logging.getLogger("edge0")


class Store:
    """Its tables are used only inside `locked()`."""

    def __init__(self, runtime: RuntimeConfiguration) -> None:
        self.runtime = runtime
        self.ledger = native.Ledger(runtime.memory_budget_bytes)
        self.gate = Gate(runtime.parallel, runtime.max_queue)
        self.models: dict[str, LoadedModel] = {}
        self.prefixes = Prefixes(self.ledger, runtime)
        self.sessions = NamedSessions(runtime, self.prefixes)
        self.saved: SavedState | None = None
        if runtime.state_dir:
            folder = PageFolder(runtime.state_dir, runtime.state_dir_size)
            self.saved = SavedState(folder, self.prefixes)
        self.scheduler = Scheduler(self.prefixes, self.saved.wake if self.saved else lambda: None)
        self.ended = False
        self._planning = threading.Lock()  # each plan builds a tokenizer, outside the ledger
        self._freeing = threading.Lock()  # taken before the gate's lock, as freeing is slow

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Sessions expire here, whenever anyone looks, so that an idle runtime needs no timer."""
        with self.gate.lock:
            if self.ended:
                raise RuntimeEndedError("the runtime has been finished; open a new one")
            self.sessions.expire({ticket.session for ticket in self.gate.running + self.gate.queue})
            yield

    def find(
        self, model: str, session: str = "", ability: Ability | None = None
    ) -> tuple[LoadedModel, NamedSession | None]:
        """An empty name means the session's model, or else the only one with the ability."""
        with self.locked():
            if not session:
                found = check_loaded(self._model(model, ability))
                if ability:
                    found.require(ability)
                return found, None
            named = self.sessions.find(session)
            if model not in ("", named.model.name):
                raise InvalidArgumentError(
                    f"this session belongs to the model {named.model.name}", "model"
                )
            return named.model, named

    def staying(self) -> list[LoadedModel]:
        return [model for model in self.models.values() if not model.unloading]

    def _model(self, name: str, ability: Ability | None) -> LoadedModel:
        staying = self.staying()
        able = [model for model in staying if ability in model.abilities]
        candidates = able or staying or list(self.models.values())
        if not name and len(candidates) == 1:
            return candidates[0]
        if name in self.models:
            return self.models[name]
        problem = f"{name[:200]!r} is not loaded" if name else "no model is named"
        names = ", ".join(model.name for model in staying)
        mend = f"choose one of {names}" if names else "load one first"
        raise InvalidArgumentError(f"{problem}; {mend}", "model")

    def foresee(
        self, path: Path, wanted: LoadConfiguration, additions: Additions, without: Collection[str]
    ) -> LoadPlan:
        """As if the models of these names were unloaded first, and any that is from `path`."""
        with self._planning:
            room = self._room(lambda model: model.path == path or model.name in without)
            plan = self._report(draw_up([path], wanted, self.runtime, additions, room), room)
            return_freed_heap()
        return plan

    def _room(self, is_leaving: Callable[[LoadedModel], bool] = lambda model: False) -> Room:
        """Pages count as free, but for those of sessions."""
        with self.locked():
            models = [model for model in self.models.values() if not is_leaving(model)]
            longest = {model: self.sessions.longest_conversation(model) for model in models}
        taken = sum(model.loaded_bytes for model in models) + self.prefixes.pinned_bytes()
        state_bytes = max((model.least_state_bytes(longest[model]) for model in models), default=0)
        return Room(self.runtime.memory_budget_bytes - taken, state_bytes)

    def _report(self, blueprints: Sequence[Blueprint], room: Room) -> LoadPlan:
        """Of the first model, but for whether all fit."""
        first, spare = blueprints[0], room.spare([blueprint.plan for blueprint in blueprints])
        return LoadPlan(
            configuration=first.configuration,
            planned=tuple(PlannedMemory(*entry) for entry in first.plan.sizes.items()),
            fits=spare >= 0,
            needed_bytes=self.runtime.memory_budget_bytes - spare,
        )

    def load(
        self,
        paths: dict[str, Path],
        wanted: LoadConfiguration,
        additions: Additions,
        wait: bool,
        token: CancelToken,
    ) -> list[LoadedModel]:
        """A load runs alone, so no turn sees the memory change."""
        ticket = Ticket(places=self.runtime.parallel, wait=wait, token=token)
        try:
            self._check_names(paths)
            self.gate.join(ticket)
            if not self.gate.await_entry(ticket):
                raise RuntimeEndedError("loading was cancelled")
            token.state = CancelState.RUNNING
            self.reclaim()
            self._check_names(paths)
            return self._load(paths, wanted, additions, token.flag)
        finally:
            self.gate.leave(ticket)

    def _check_names(self, names: Collection[str]) -> None:
        with self.locked():
            for model in self.staying():
                if model.name in names:
                    raise ConflictError(f"{model.name} is loaded already; unload it first", "model")

    def _load(
        self,
        paths: dict[str, Path],
        wanted: LoadConfiguration,
        additions: Additions,
        cancel: native.CancelFlag,
    ) -> list[LoadedModel]:
        room = self._room()
        blueprints = draw_up(list(paths.values()), wanted, self.runtime, additions, room)
        return_freed_heap()  # what parsing the tokenizers left, before the weights come on top
        plan = self._report(blueprints, room)
        if not plan.fits:
            raise BudgetExceededError(
                f"{' with '.join(paths)} needs a memory budget of at least "
                f"{in_mebibytes(plan.needed_bytes)} ({plan.needed_bytes} bytes), and the budget is "
                f"{self.runtime.memory_budget_bytes} bytes; raise it, or ask for less",
                "memory_budget_bytes",
            )
        return [
            self._add(name, path, blueprint, cancel)
            for (name, path), blueprint in zip(paths.items(), blueprints, strict=True)
        ]

    def _add(
        self, name: str, path: Path, blueprint: Blueprint, cancel: native.CancelFlag
    ) -> LoadedModel:
        self._make_room(blueprint.plan.model_bytes + blueprint.plan.pages_for(1))
        model = LoadedModel(name, path, blueprint, self.ledger, self.prefixes.shed, cancel)
        if self.saved:
            self.saved.add_model(model.core, model.identities)
        with self.locked():
            self.models[name] = model
            self._fit_contexts()
        log.info("loaded %s with a context of %d tokens", name, model.plan.context)
        if model.plan.dense_bytes_read:
            _warn_of_streaming(model)
        return model

    def _make_room(self, size: int) -> None:
        while self.ledger.free_bytes < size:
            if not self.prefixes.shed():
                return

    def _fit_contexts(self) -> None:
        taken = sum(model.loaded_bytes for model in self.models.values())
        for model in self.staying():
            before, longest = model.plan.context, self.sessions.longest_conversation(model)
            model.limit_context(self.runtime.memory_budget_bytes - taken, longest)
            if model.plan.context != before:
                log.info("%s now has a context of %d tokens", model.name, model.plan.context)

    def room_for_turn(self, model: LoadedModel, session: NamedSession | None) -> int:
        """In tokens: the model's context, or less while other sessions hold the memory."""
        with self.locked():
            taken = sum(each.loaded_bytes for each in self.models.values())
        taken += self.prefixes.pinned_bytes(but_for=session.owner if session else None)
        return model.plan.tokens_in(self.runtime.memory_budget_bytes - taken)

    def unload(self, model: LoadedModel) -> None:
        """Only marks it. `reclaim` then frees it."""
        with self.locked():
            model.unloading = True
            self.gate.stop(CancelCause.UNLOAD, lambda ticket: ticket.model == model.name)
            self.sessions.drop(model)

    def reclaim_soon(self) -> None:
        """Saving a model's prefixes first may take seconds, which no caller should wait for."""
        if self.saved:
            threading.Thread(target=self.reclaim, name="edge0-unload").start()
        else:
            self.reclaim()

    def reclaim(self) -> None:
        """Frees the unloaded models that no turn uses any more. Call without the gate's lock."""
        with self._freeing:
            with self.gate.lock:
                in_use = {ticket.model for ticket in self.gate.running}
                unloading = [model for model in self.models.values() if model.unloading]
            for model in unloading:
                if model.name not in in_use:
                    self._free(model)

    def _free(self, model: LoadedModel) -> None:
        self.scheduler.clear(model.core)
        if self.saved:
            self.saved.remove_model(model.core)
        self.prefixes.drop_all(model.core)
        model.close()
        with self.gate.lock:
            del self.models[model.name]
            self._fit_contexts()
            self.gate.notify()
        log.info("unloaded %s", model.name)

    def create_session(self, model: LoadedModel, defaults: Overrides, wait: bool) -> str:
        model.configure(defaults)
        with self.locked():
            self.gate.require_free(Ticket(places=0 if wait else 1))
            return self.sessions.create(check_loaded(model), defaults)

    def reset(self, session: str, wait: bool) -> None:
        with self.locked():
            self.sessions.find(session)
            self.gate.require_free(Ticket(places=0) if wait else Ticket(session=session))
            self.sessions.reset(session)

    def release(self, session: str) -> None:
        with self.locked():
            self.sessions.release(session)
            self.gate.stop(CancelCause.RELEASE, lambda ticket: ticket.session == session)

    def end(self) -> None:
        """Call once, when the gate is closed and no call is running."""
        with self.gate.lock:
            for model in self.models.values():
                model.unloading = True
            self.ended = True
        self.reclaim()
        self.scheduler.close()
        if self.saved:
            self.saved.close()


def _warn_of_streaming(model: LoadedModel) -> None:
    """Loading has read some of those weights, which measures the storage."""
    size, use = model.plan.dense_bytes_read, model.core.storage_use()
    log.warning(
        "%s reads %s of weights from storage for each token, so expect about %.2g tokens a "
        "second; more memory or a smaller type would keep them",
        model.name,
        in_mebibytes(size),
        use.bytes / use.busy_seconds / size,
    )


def check_loaded(model: LoadedModel) -> LoadedModel:
    if model.unloading:
        raise UnloadingError(f"{model.name} has been asked to unload", "model")
    return model
