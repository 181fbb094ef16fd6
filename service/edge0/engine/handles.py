"""The references to a model and to a session that callers hold. Neither keeps memory alive."""

import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Self, Unpack

from edge0.engine.models.loaded import NO_OVERRIDES, Input, LoadedModel
from edge0.engine.models.store import Store
from edge0.engine.reports import ModelDescription
from edge0.engine.settings.generation import GenerationConfiguration, Overrides
from edge0.engine.turn.call import CallOptions
from edge0.engine.turn.dispatch import Dispatcher
from edge0.engine.turn.questions import (
    Continuation,
    EmbedQuestion,
    Question,
    RerankQuestion,
    ScoreQuestion,
    asking,
)
from edge0.engine.turn.results import (
    EmbedResult,
    GenerationResult,
    RerankResult,
    ScoreResult,
    TokenCount,
)
from edge0.engine.turn.turn import TurnOptions
from edge0.errors import (
    InvalidArgumentError,
    RuntimeEndedError,
    SessionInvalidError,
    UnloadingError,
)
from edge0.heap import return_freed_heap
from edge0.text import Prompt


class Session:
    """One conversation's state. Leaving a `with` block releases it."""

    def __init__(self, store: Store, dispatcher: Dispatcher, id: str) -> None:
        self.id = id
        self._store = store
        self._dispatcher = dispatcher

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(InvalidArgumentError, SessionInvalidError, RuntimeEndedError):
            self.release()

    def generate(
        self,
        input: Input,
        overrides: Overrides | None = None,
        **options: Unpack[TurnOptions],
    ) -> GenerationResult:
        """Runs one turn to its end. Only a turn that is refused raises."""
        return self._dispatcher.generate(asking(Question(input, overrides)), "", self.id, options)

    def count_tokens(self, input: Input, overrides: Overrides | None = None) -> TokenCount:
        return self._dispatcher.count_tokens(input, overrides, "", self.id)

    def reset(self, *, wait: bool = False) -> None:
        """Starts an independent conversation."""
        self._store.reset(self.id, wait)

    def release(self) -> None:
        """Stops its turn, if one runs. The state is freed once that has ended."""
        self._store.release(self.id)


class Model:
    """A loaded model. Leaving a `with` block unloads it."""

    def __init__(self, store: Store, dispatcher: Dispatcher, loaded: LoadedModel) -> None:
        self.name = loaded.name
        self.path = loaded.path
        self._store = store
        self._dispatcher = dispatcher
        self._reference = weakref.ref(loaded)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(InvalidArgumentError, RuntimeEndedError):
            self.unload()

    def describe(self) -> ModelDescription:
        with self._store.locked():
            return self._loaded().describe()

    def resolve_generation_configuration(
        self, overrides: Overrides | None = None
    ) -> GenerationConfiguration:
        return self._loaded().configure(overrides or NO_OVERRIDES)

    def create_session(self, defaults: Overrides | None = None, *, wait: bool = False) -> Session:
        id = self._store.create_session(self._loaded(), defaults or NO_OVERRIDES, wait)
        return Session(self._store, self._dispatcher, id)

    def generate(
        self,
        input: Input,
        overrides: Overrides | None = None,
        **options: Unpack[TurnOptions],
    ) -> GenerationResult:
        """Like `Session.generate`, with no session."""
        return self._dispatcher.generate(
            asking(Question(input, overrides)), self._loaded().name, "", options
        )

    def score(
        self,
        input: Input,
        continuations: Sequence[Continuation],
        overrides: Overrides | None = None,
        **options: Unpack[CallOptions],
    ) -> ScoreResult:
        """How likely the model is to go on with each. A cancel raises RuntimeEndedError."""
        ask = asking(ScoreQuestion(input, continuations, overrides))
        return self._dispatcher.score(ask, self._loaded().name, options)

    def embed(
        self, texts: Sequence[str], truncate: bool = False, **options: Unpack[CallOptions]
    ) -> EmbedResult:
        ask = asking(EmbedQuestion(texts, truncate))
        return self._dispatcher.embed(ask, self._loaded().name, options)

    def rerank(
        self,
        query: str,
        documents: Sequence[str],
        truncate: bool = False,
        **options: Unpack[CallOptions],
    ) -> RerankResult:
        ask = asking(RerankQuestion(query, documents, truncate))
        return self._dispatcher.rerank(ask, self._loaded().name, options)

    def session_count(self) -> int:
        with self._store.locked():
            return self._store.sessions.count_of(self._loaded())

    def render_prompt(self, input: Input, overrides: Overrides | None = None) -> Prompt:
        return self._loaded().render(input, self.resolve_generation_configuration(overrides)).prompt

    def tokenize(self, text: str, parse_special: bool = False) -> list[int]:
        return self._loaded().tokenize(text, parse_special)

    def detokenize(self, tokens: Sequence[int]) -> str:
        return self._loaded().detokenize(tokens)

    def unload(self, *, wait: bool = False) -> None:
        """Stops its turns and ends its sessions. With `wait`, returns once its memory is free."""
        store = self._store
        with store.locked():
            try:
                store.unload(self._loaded())
            except UnloadingError:
                raise InvalidArgumentError(f"{self.name} was unloaded already", "model") from None
        store.reclaim_soon()
        if wait:
            store.gate.wait_until(lambda: self._reference() not in store.models.values())
        return_freed_heap()

    def _loaded(self) -> LoadedModel:
        with self._store.locked():
            loaded = self._reference()
            if not loaded or loaded.unloading:
                raise UnloadingError(f"{self.name} has been asked to unload", "model")
            return loaded
