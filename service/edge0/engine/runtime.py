"""The runtime: the one object in a process that holds models, sessions and their memory."""

import os
import secrets
import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self, Unpack

from edge0 import __version__
from edge0.assets import AssetFile, locate, model_name, open_assets
from edge0.engine.handles import Model, Session
from edge0.engine.host.machine import query_system_status
from edge0.engine.host.memory import MemorySnapshot, take_snapshot
from edge0.engine.models.adapters import misfit
from edge0.engine.models.blueprint import Additions, resolve_load
from edge0.engine.models.loaded import Input
from edge0.engine.models.store import Store
from edge0.engine.reports import Ability, Instance, LoadPlan, Progress, Status
from edge0.engine.scheduling.cancel import CancelState, CancelToken
from edge0.engine.scheduling.gate import Ticket
from edge0.engine.settings.generation import Overrides
from edge0.engine.settings.load import LoadConfiguration, LoadOverrides
from edge0.engine.settings.runtime import RuntimeOptions, resolve_runtime
from edge0.engine.turn.call import CallOptions
from edge0.engine.turn.dispatch import Dispatcher
from edge0.engine.turn.questions import (
    Asker,
    Continuation,
    EmbedQuestion,
    Question,
    RerankQuestion,
    ScoreQuestion,
    asking,
)
from edge0.engine.turn.results import (
    CancelCause,
    EmbedResult,
    GenerationResult,
    RerankResult,
    ScoreResult,
    TokenCount,
)
from edge0.engine.turn.turn import TurnOptions
from edge0.errors import ConflictError, InvalidArgumentError

ModelSource = str | os.PathLike[str]  # a GGUF file, a folder or a hub name

_process_slot = threading.Lock()


class Runtime:
    """Every method is safe from any thread. Leaving a `with` block shuts the runtime down."""

    def __init__(self, options: RuntimeOptions | None = None) -> None:
        self._options = options or RuntimeOptions()
        self.configuration = resolve_runtime(self._options)
        self._instance = Instance(secrets.token_hex(8), datetime.now(UTC), __version__)
        if not _process_slot.acquire(blocking=False):
            raise ConflictError("this process has a runtime open already; finish that one first")
        with ExitStack() as held:
            held.callback(_process_slot.release)
            self._store = Store(self.configuration)
            held.callback(self._store.end)
            self._held = held.pop_all()
        self._dispatcher = Dispatcher(self._store)
        self._ending = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def finish(self) -> None:
        """Frees everything. Raises BusyError while a turn or a load runs."""
        gate = self._store.gate
        with gate.lock:
            gate.require_free(Ticket(places=self.configuration.parallel))
            gate.close()
        self._end()

    def shutdown(self, drain_timeout: float = 0.0) -> None:
        """Refuses new and queued calls, gives running turns time to end, and then finishes."""
        gate = self._store.gate
        with gate.lock:
            gate.refuse_in_receiver()
            gate.close()
            gate.stop(CancelCause.SHUTDOWN, lambda ticket: not ticket.model)  # a load
            gate.wait_until(lambda: not gate.running, drain_timeout)
            gate.stop(CancelCause.SHUTDOWN, lambda ticket: True)
            gate.wait_until(lambda: not gate.running)
        self._end()

    def _end(self) -> None:
        with self._ending:
            self._held.close()

    # Models and sessions

    def resolve_load_configuration(
        self,
        source: ModelSource,
        overrides: LoadOverrides | None = None,
        *,
        without: Collection[str] = (),
    ) -> LoadPlan:
        """What `load_model` would do, after unloading this model and any `without`.

        Reads no weights.
        """
        wanted = self._resolve(overrides)
        return self._store.foresee(self._locate(source), wanted, self._additions(), without)

    def load_model(
        self,
        source: ModelSource,
        overrides: LoadOverrides | LoadConfiguration | None = None,
        *,
        name: str = "",
        wait: bool = False,
        cancel_token: CancelToken | None = None,
    ) -> Model:
        sources = {name or model_name(os.fspath(source)): source}
        return self.load_models(sources, overrides, wait=wait, cancel_token=cancel_token)[0]

    def load_models(
        self,
        sources: Mapping[str, ModelSource],
        overrides: LoadOverrides | LoadConfiguration | None = None,
        *,
        wait: bool = False,
        cancel_token: CancelToken | None = None,
    ) -> list[Model]:
        """Plans models, by their names, to share the budget. A cancel raises RuntimeEndedError."""
        if not sources:
            return []
        wanted = self._resolve(overrides)
        paths = {name: self._locate(source) for name, source in sources.items()}
        loaded = self._store.load(
            paths, wanted, self._additions(), wait, cancel_token or CancelToken()
        )
        return [Model(self._store, self._dispatcher, each) for each in loaded]

    def check_adapters(self) -> None:
        """Raises the reason, if an adapter fits none of the loaded models."""
        with self._store.locked():
            known = [model.adapters for model in self._store.staying()]
        for name in self._options.adapters:
            if not any(name in each.fingerprints for each in known):
                reasons = (each.misfits[name] for each in known if name in each.misfits)
                reason = next(reasons, "no loaded model writes text")
                raise misfit(name, reason)

    def inspect_assets(
        self, source: ModelSource, verify_digests: bool = False
    ) -> tuple[AssetFile, ...]:
        assets = open_assets(self._locate(source))
        return (
            assets.verify_digests(self._store.gate.check_open) if verify_digests else assets.files
        )

    def model(self, name: str = "", ability: Ability | None = None) -> Model:
        """An empty name means the only loaded model, or the only one with the ability."""
        return Model(self._store, self._dispatcher, self._store.find(name, ability=ability)[0])

    def session(self, id: str) -> Session:
        """Its calls report an id that is unknown."""
        if not id:
            raise InvalidArgumentError("no session is named; give its id", "session")
        return Session(self._store, self._dispatcher, id)

    def _resolve(self, overrides: LoadOverrides | LoadConfiguration | None) -> LoadConfiguration:
        defaults, devices = self._options.load_defaults, self.configuration.devices
        return resolve_load(overrides or LoadOverrides(), defaults, devices)

    def _additions(self) -> Additions:
        options = self._options
        return Additions(
            self._locate(options.draft_model) if options.draft_model else None,
            options.chat_template,
            {name: Path(path) for name, path in options.adapters.items()},
        )

    def _locate(self, source: ModelSource) -> Path:
        self._store.gate.check_open()
        return locate(os.fspath(source), self._options.cache_dir)

    # Calls that compute, by the names of their model and session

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
        return self._dispatcher.generate(
            asking(Question(input, overrides)), model, session, options
        )

    def score(
        self,
        input: Input,
        continuations: Sequence[Continuation],
        overrides: Overrides | None = None,
        *,
        model: str = "",
        **options: Unpack[CallOptions],
    ) -> ScoreResult:
        ask = asking(ScoreQuestion(input, continuations, overrides))
        return self._dispatcher.score(ask, model, options)

    def embed(
        self,
        texts: Sequence[str],
        truncate: bool = False,
        *,
        model: str = "",
        **options: Unpack[CallOptions],
    ) -> EmbedResult:
        return self._dispatcher.embed(asking(EmbedQuestion(texts, truncate)), model, options)

    def rerank(
        self,
        query: str,
        documents: Sequence[str],
        truncate: bool = False,
        *,
        model: str = "",
        **options: Unpack[CallOptions],
    ) -> RerankResult:
        ask = asking(RerankQuestion(query, documents, truncate))
        return self._dispatcher.rerank(ask, model, options)

    # The same for a server, which keeps a request in its smallest form while it waits

    def answer(
        self,
        ask: Asker[Question],
        *,
        model: str = "",
        session: str = "",
        **options: Unpack[TurnOptions],
    ) -> GenerationResult:
        return self._dispatcher.generate(ask, model, session, options)

    def answer_score(
        self, ask: Asker[ScoreQuestion], *, model: str = "", **options: Unpack[CallOptions]
    ) -> ScoreResult:
        return self._dispatcher.score(ask, model, options)

    def answer_embed(
        self, ask: Asker[EmbedQuestion], *, model: str = "", **options: Unpack[CallOptions]
    ) -> EmbedResult:
        return self._dispatcher.embed(ask, model, options)

    def answer_rerank(
        self, ask: Asker[RerankQuestion], *, model: str = "", **options: Unpack[CallOptions]
    ) -> RerankResult:
        return self._dispatcher.rerank(ask, model, options)

    def counting_refusals(self) -> AbstractContextManager[None]:
        """For a server that reads a turn's request: an error there counts in the totals too."""
        return self._dispatcher.counting_refusals()

    # Tokens

    def count_tokens(
        self,
        input: Input,
        overrides: Overrides | None = None,
        *,
        model: str = "",
        session: str = "",
    ) -> TokenCount:
        return self._dispatcher.count_tokens(input, overrides, model, session)

    def create_cancel_token(self) -> CancelToken:
        """A token that `cancel_token` and `cancel` can find by its id."""
        with self._store.locked():
            return self._dispatcher.tokens.create()

    def cancel_token(self, id: str) -> CancelToken:
        with self._store.locked():
            if token := self._dispatcher.tokens.find(id):
                return token
        raise InvalidArgumentError(
            "this cancel token has expired or is unknown; create a new one", "cancel_token"
        )

    def cancel(self, token_id: str) -> CancelState:
        """Returns the state in which the token was found."""
        with self._store.locked():
            token = self._dispatcher.tokens.find(token_id)
            if not token:
                return CancelState.UNKNOWN
            state = token.state
            token.cancel()
            return state

    # Diagnostics, none of which waits for a step

    def progress(self, token_id: str = "") -> Progress:
        """Of the token's turn, or else of the oldest one that runs."""
        return self._dispatcher.progress(token_id)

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
                sessions=len(self._store.sessions),
                memory=self.memory_snapshot(),
                system=system,
                progress=self.progress().progress,
                totals=replace(self._dispatcher.totals),
            )
