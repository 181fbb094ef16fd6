"""One embedding or reranking: a row of numbers for each of many texts."""

import math
from array import array

from edge0.engine.models.loaded import LoadedModel
from edge0.engine.scheduling.cancel import CancelToken
from edge0.engine.scheduling.pooling import Batch
from edge0.engine.scheduling.scheduler import Scheduler
from edge0.engine.sessions.named import NamedSession
from edge0.engine.sessions.saved import SavedState
from edge0.engine.turn.call import cancelled, short_of_room
from edge0.engine.turn.questions import Asker, EmbedQuestion, RerankQuestion
from edge0.engine.turn.results import GenerationProgress
from edge0.engine.turn.stopwatch import Stopwatch
from edge0.errors import BackendError
from edge0.text import Passage


class Embedding:
    """A reranker's row is one number."""

    def __init__(
        self, model: LoadedModel, ask: Asker[EmbedQuestion | RerankQuestion], token: CancelToken
    ) -> None:
        self.model = model
        self.token = token
        self.session: NamedSession | None = None
        self._ask = ask
        self._passages: list[Passage] | None = None
        self.prepare()
        self._watch = Stopwatch()
        self._batch: Batch | None = None

    def set_aside(self) -> None:
        self._passages = None

    def prepare(self) -> None:
        if self._passages is not None:
            return
        passages, longest = self.model.passages, self.model.plan.context
        with self._ask() as question:
            if isinstance(question, EmbedQuestion):
                self._passages = passages.encode(question.texts, longest, question.truncate)
            else:
                query, documents, truncate = question
                self._passages = passages.encode_pairs(query, documents, longest, truncate)
        self.input_tokens = sum(len(passage.tokens) for passage in self._passages)

    def begin(self, room: int) -> None:
        assert self._passages is not None
        longest = max((len(passage.tokens) for passage in self._passages), default=0)
        if longest > room:
            raise short_of_room(longest, room)
        self._watch.start()
        self._batch = Batch(self.model, self._passages, self.token)

    def run(self, scheduler: Scheduler, saved: SavedState | None) -> None:
        if self._batch:
            scheduler.run_batch(self._batch)
        if not self._batch or self.token.cancelled:
            raise cancelled(self.token)
        if self._batch.error:
            raise self._batch.error

    def progress(self) -> GenerationProgress:
        if not self._batch:
            return self._watch.progress(self.input_tokens)
        return self._watch.progress(self.input_tokens, 0, self._batch.computed)

    def take_rows(self) -> "list[array[float]]":
        assert self._batch
        rows = []
        while self._batch.rows:  # each is freed as it is copied
            rows.append(array("f", self._batch.rows.pop()))
            if not math.isfinite(sum(rows[-1])):
                raise BackendError("the model's outputs are not finite; its weights may be damaged")
        return rows[::-1]
