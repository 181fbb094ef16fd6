"""The runtime: the one object in a process that holds models, sessions and their memory."""

import os
import secrets
import threading
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self, Unpack

from edge0 import __version__
from edge0.assets import AssetFile, locate, model_name, open_assets
from edge0.engine.cancel import CancelState, CancelToken
from edge0.engine.gate import Ticket
from edge0.engine.generation_settings import Overrides
from edge0.engine.handles import Model, Session
from edge0.engine.load_settings import LoadConfiguration, LoadOverrides
from edge0.engine.loaded import Input
from edge0.engine.loading import resolve_load
from edge0.engine.machine import query_system_status
from edge0.engine.memory import MemorySnapshot, take_snapshot
from edge0.engine.reports import Instance, LoadPlan, Progress, Status
from edge0.engine.results import CancelCause, GenerationResult, TokenCount
from edge0.engine.runtime_options import RuntimeOptions, resolve_runtime
from edge0.engine.store import Store
from edge0.engine.turn import TurnOptions
from edge0.engine.turns import Turns
from edge0.errors import ConflictError, InvalidArgumentError

ModelSource = str | os.PathLike[str]  # a GGUF file, a folder or a hub name

_process_slot = threading.Lock()


class Runtime:
    """Every method is safe from any thread. Leaving a `with` block shuts the runtime down."""

    def __init__(self, options: RuntimeOptions | None = None) -> None:
        self._options = options or RuntimeOptions()
        self.configuration = resolve_runtime(self._options)
        self._instance = Instance(secrets.token_hex(8), datetime.now(UTC), __version__)
        self._store = Store(self.configuration)
        self._turns = Turns(self._store)
        if not _process_slot.acquire(blocking=False):
            raise ConflictError("this process has a runtime open already; finish that one first")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def finish(self) -> None:
        """Frees everything. Raises BusyError while a turn or a load runs."""

        def claim() -> bool:
            self._end()
            return True

        self._store.gate.visit(Ticket(places=self.configuration.parallel, claim=claim), wait=False)

    def shutdown(self, drain_timeout: float = 0.0) -> None:
        """Refuses new and queued calls, gives running turns time to end, and then finishes."""
        gate = self._store.gate
        with gate.lock:
            gate.refuse_in_receiver()
            gate.close()
            gate.cancel(CancelCause.SHUTDOWN, lambda ticket: not ticket.model)  # a load
            gate.wait_until(lambda: not gate.running, drain_timeout)
            gate.cancel(CancelCause.SHUTDOWN, lambda ticket: True)
            gate.wait_until(lambda: not gate.running)
            self._end()

    def _end(self) -> None:
        if not self._store.ended:
            self._store.end()
            _process_slot.release()

    # Models and sessions

    def resolve_load_configuration(
        self, source: ModelSource, overrides: LoadOverrides | None = None
    ) -> LoadPlan:
        """What `load_model` would do now, or after unloading this model. Reads no weights."""
        wanted = self._resolve(overrides)
        return self._store.foresee(self._locate(source), wanted)

    def load_model(
        self,
        source: ModelSource,
        overrides: LoadOverrides | LoadConfiguration | None = None,
        *,
        name: str = "",
        wait: bool = False,
    ) -> Model:
        wanted = self._resolve(overrides)
        name = name or model_name(os.fspath(source))
        loaded = self._store.load(name, self._locate(source), wanted, wait)
        return Model(self._store, self._turns, loaded)

    def inspect_assets(
        self, source: ModelSource, verify_digests: bool = False
    ) -> tuple[AssetFile, ...]:
        assets = open_assets(self._locate(source))
        return (
            assets.verify_digests(self._store.gate.check_open) if verify_digests else assets.files
        )

    def model(self, name: str = "") -> Model:
        """An empty name means the only loaded model."""
        return Model(self._store, self._turns, self._store.find(name)[0])

    def session(self, id: str) -> Session:
        """Its calls report an id that is unknown."""
        if not id:
            raise InvalidArgumentError("no session is named; give its id", "session")
        return Session(self._store, self._turns, id)

    def _resolve(self, overrides: LoadOverrides | LoadConfiguration | None) -> LoadConfiguration:
        defaults, devices = self._options.load_defaults, self.configuration.devices
        return resolve_load(overrides or LoadOverrides(), defaults, devices)

    def _locate(self, source: ModelSource) -> Path:
        self._store.gate.check_open()
        return locate(os.fspath(source), self._options.cache_dir)

    # Turns, by the names of their model and session

    def generate(
        self,
        input: Input,
        overrides: Overrides | None = None,
        *,
        model: str = "",
        session: str = "",
        **options: Unpack[TurnOptions],
    ) -> GenerationResult:
        """Runs one turn to its end. Only a turn that is refused raises."""
        return self._turns.generate(input, overrides, model, session, options)

    def counting_refusals(self) -> AbstractContextManager[None]:
        """For a server that reads a turn's request: an error there counts in the totals too."""
        return self._turns.counting_refusals()

    def count_tokens(
        self,
        input: Input,
        overrides: Overrides | None = None,
        *,
        model: str = "",
        session: str = "",
    ) -> TokenCount:
        return self._turns.count_tokens(input, overrides, model, session)

    def create_cancel_token(self) -> CancelToken:
        """A token that `cancel_token` and `cancel` can find by its id."""
        with self._store.locked():
            return self._turns.tokens.create()

    def cancel_token(self, id: str) -> CancelToken:
        with self._store.locked():
            if token := self._turns.tokens.find(id):
                return token
        raise InvalidArgumentError(
            "this cancel token has expired or is unknown; create a new one", "cancel_token"
        )

    def cancel(self, token_id: str) -> CancelState:
        """Returns the state in which the token was found."""
        with self._store.locked():
            token = self._turns.tokens.find(token_id)
            if not token:
                return CancelState.UNKNOWN
            state = token.state
            token.cancel()
            return state

    # Diagnostics, none of which waits for a step

    def progress(self, token_id: str = "") -> Progress:
        """Of the token's turn, or else of the oldest one that runs."""
        return self._turns.progress(token_id)

    def memory_snapshot(self) -> MemorySnapshot:
        with self._store.locked():
            return take_snapshot(self._store.ledger)

    def status(self) -> Status:
        system = query_system_status()
        with self._store.locked():
            return Status(
                instance=self._instance,
                runtime=self.configuration,
                models=tuple(model.describe() for model in self._store.staying()),
                sessions=len(self._store.named),
                memory=self.memory_snapshot(),
                system=system,
                progress=self.progress().progress,
                totals=replace(self._turns.totals),
            )
