"""Which models are in memory. On demand, a call loads the one it names, and idle ones make room."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from grpc import ServicerContext

from edge0.engine import CancelState, CancelToken, LoadOverrides, LoadPlan, Model, Runtime
from edge0.engine.models.planning import USUAL_CONTEXT
from edge0.errors import BusyError, ConflictError, InvalidArgumentError, UnloadingError
from edge0.server.catalog import Catalog
from edge0.server.lanes import MAX_WAITING
from edge0.server.mapping import Head

_UNNAMED = ""  # a call that names no model may be using any
_GONE = (InvalidArgumentError, UnloadingError)  # what a model that is not loaded answers
_POLL_SECONDS = 0.05  # for whether a waiting call has ended


class Residents:
    """Calls whose model is missing stand in a line, and the first of them loads.

    A call counts as a model's user only once that is loaded, so nobody in the line holds up the
    first. A model that is to leave takes no new users, so steady traffic cannot keep it either.
    """

    def __init__(self, runtime: Runtime, catalog: Catalog, on_demand: bool = False) -> None:
        self._runtime = runtime
        self._catalog = catalog
        self._on_demand = on_demand
        self._changed = threading.Condition()
        self._users = Counter[str]()
        self._used_at: dict[str, float] = {}
        self._overrides: dict[str, LoadOverrides | None] = {}  # for a model that comes back
        self._line: list[object] = []
        self._leaving: Sequence[str] = ()

    def load(
        self, name: str, overrides: LoadOverrides | None, call: ServicerContext, wait: bool
    ) -> Model:
        token = CancelToken()

        def leave_queue() -> None:  # a load that has begun goes on without its caller
            if token.state is CancelState.PENDING:
                token.cancel()

        if not call.add_callback(leave_queue):
            leave_queue()
        path = self._catalog.path(name)
        model = self._runtime.load_model(path, overrides, name=name, wait=wait, cancel_token=token)
        self._used_at[name], self._overrides[name] = time.monotonic(), overrides
        return model

    def unload(self, model: Model, wait: bool) -> None:
        self._overrides.pop(model.name, None)
        model.unload(wait=wait)

    @contextmanager
    def using(self, head: Head, call: ServicerContext) -> Iterator[str]:
        """Gives the name of a model that stays for the block. May wait, so never hold a lane."""
        if head.session or not self._on_demand:  # a session keeps its model
            yield head.model
            return
        name = head.model or self._catalog.usual_name()
        if not self._start_using(name):
            self._await_model(name, call, head.wait)
        try:
            yield name
        finally:
            with self._changed:
                self._users[name] -= 1
                self._used_at[name] = time.monotonic()
                self._changed.notify_all()

    def _start_using(self, name: str) -> bool:
        with self._changed:
            if name == _UNNAMED:
                is_there = not self._leaving
            else:
                is_there = name not in self._leaving and self._is_loaded(name)
            if is_there:
                self._users[name] += 1
            return is_there

    def _await_model(self, name: str, call: ServicerContext, wait: bool) -> None:
        if name:
            self._catalog.path(name)  # an unknown name is refused without waiting
        with self._in_line(wait) as place:
            with self._changed:
                while not (is_there := self._start_using(name)) and self._line[0] is not place:
                    self._pause(call)
            if is_there:
                return
            overrides = self._overrides.get(name)
            self._make_room(self._fewest_to_unload(self._catalog.path(name), overrides), call, wait)
            with suppress(ConflictError):  # a LoadModel call was quicker
                self.load(name, overrides, call, wait)
            with self._changed:
                self._users[name] += 1

    @contextmanager
    def _in_line(self, wait: bool) -> Iterator[object]:
        place = object()
        most_waiting = min(self._runtime.configuration.max_queue, MAX_WAITING) if wait else 0
        with self._changed:
            if len(self._line) > most_waiting:
                raise BusyError("other calls wait for models to load; retry later")
            self._line.append(place)
        try:
            yield place
        finally:
            with self._changed:
                self._line.remove(place)
                self._changed.notify_all()

    def _make_room(self, leaving: list[str], call: ServicerContext, wait: bool) -> None:
        try:
            with self._changed:
                self._leaving = leaving
                while any(map(self._is_in_use, leaving)):
                    if not wait:
                        raise BusyError("the models in memory are in use; retry later, or wait")
                    self._pause(call)
            for name in filter(self._may_leave, leaving):
                with suppress(*_GONE):
                    self._runtime.model(name).unload(wait=True)
        finally:
            with self._changed:
                self._leaving = ()

    def _fewest_to_unload(self, path: Path, overrides: LoadOverrides | None) -> list[str]:
        """Idle ones first, and of those the longest unused. None goes if that would not help."""
        loaded = [model.name for model in self._runtime.status().models]
        names = sorted(
            filter(self._may_leave, loaded),
            key=lambda name: (self._is_in_use(name), self._used_at.get(name, 0)),
        )
        if not names:
            return []
        best = self._runtime.resolve_load_configuration(path, overrides, without=names)
        if not best.fits:
            return []
        for count in range(len(names)):
            plan = self._runtime.resolve_load_configuration(path, overrides, without=names[:count])
            if _is_as_good(plan, best):
                return names[:count]
        return names

    def _is_loaded(self, name: str) -> bool:
        with suppress(*_GONE):
            return bool(self._runtime.model(name))
        return False

    def _may_leave(self, name: str) -> bool:
        with suppress(*_GONE):
            return not self._runtime.model(name).session_count()
        return False

    def _is_in_use(self, name: str) -> bool:
        return bool(self._users[name] or self._users[_UNNAMED])

    def _pause(self, call: ServicerContext) -> None:
        if not call.is_active():
            raise BusyError("the call ended before its model was loaded")
        self._changed.wait(_POLL_SECONDS)


def _is_as_good(plan: LoadPlan, best: LoadPlan) -> bool:
    """A model may fit with a short context or by reading storage, but no idle one is worth that."""
    given, possible = plan.configuration, best.configuration
    is_long_enough = given.context >= min(possible.context, USUAL_CONTEXT)
    keeps_as_much = all(
        given.model_options.get(name) == possible.model_options.get(name)
        for name in ("expert_slots", "streamed_bytes")
    )
    return plan.fits and is_long_enough and keeps_as_much
