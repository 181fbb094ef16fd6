"""What callers ask, in a form that a server can keep as bytes while its call waits."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, TypeAlias, TypeVar

from edge0.engine.models.loaded import NO_OVERRIDES, Input, LoadedModel, Request
from edge0.engine.sessions.named import NamedSession
from edge0.engine.settings.generation import Overrides

Q = TypeVar("Q")

Continuation = str | Sequence[int]  # text, or its tokens


class Question(NamedTuple):
    input: Input
    overrides: Overrides | None

    def render(
        self, model: LoadedModel, session: NamedSession | None, capacity: int | None
    ) -> Request:
        inherited = (session.defaults, session.date) if session else ()
        settings = model.configure(self.overrides or NO_OVERRIDES, *inherited)
        return model.render(self.input, settings, capacity)


class ScoreQuestion(NamedTuple):
    input: Input
    continuations: Sequence[Continuation]
    overrides: Overrides | None


class EmbedQuestion(NamedTuple):
    texts: Sequence[str]
    truncate: bool


class RerankQuestion(NamedTuple):
    query: str
    documents: Sequence[str]
    truncate: bool


# Gives a question for the length of a block, as often as it is called.
Asker: TypeAlias = Callable[[], AbstractContextManager[Q]]


def asking(question: Q) -> Asker[Q]:
    return lambda: nullcontext(question)
