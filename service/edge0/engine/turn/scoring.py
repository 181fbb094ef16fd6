"""One score: the log probabilities of given continuations of a prompt."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from edge0.engine.models.loaded import LoadedModel, Request
from edge0.engine.scheduling.cancel import CancelToken
from edge0.engine.scheduling.job import Logprobs, Order
from edge0.engine.scheduling.reading import ReadingJob
from edge0.engine.scheduling.scheduler import Scheduler
from edge0.engine.sessions.named import NamedSession
from edge0.engine.sessions.saved import SavedState
from edge0.engine.turn.call import cancelled, short_of_room
from edge0.engine.turn.questions import Asker, Continuation, Question, ScoreQuestion
from edge0.engine.turn.results import GenerationProgress, Score, ScoreResult
from edge0.engine.turn.stopwatch import Stopwatch
from edge0.errors import CapacityExceededError, Edge0Error, InvalidArgumentError
from edge0.text import Prompt

MAX_CONTINUATIONS = 4096
MAX_LOGPROBS = 1 << 17  # in a result, with the likeliest tokens'


class _Prepared(NamedTuple):
    request: Request
    continuations: list[list[int]]


class Scoring:
    """The prompt's job scores every first token. The rest of each continuation forks from it."""

    def __init__(self, model: LoadedModel, ask: Asker[ScoreQuestion], token: CancelToken) -> None:
        self.model = model
        self.token = token
        self.session: NamedSession | None = None
        self._ask = ask
        self._prepared: _Prepared | None = None
        self.prepare()
        self._watch = Stopwatch()
        self._job: ReadingJob | None = None
        self._scores: list[Score] = []

    def set_aside(self) -> None:
        self._prepared = None

    def prepare(self) -> None:
        if self._prepared:
            return
        with self._ask() as (input, continuations, overrides):
            request = Question(input, overrides).render(self.model, None, self.model.plan.context)
            self._prepared = _Prepared(request, self._tokenize(request, continuations))
        self._input = len(request.prompt.tokens)
        self._top = request.configuration.top_logprobs

    def _tokenize(self, request: Request, continuations: Sequence[Continuation]) -> list[list[int]]:
        if isinstance(continuations, str) or not 0 < len(continuations) <= MAX_CONTINUATIONS:
            raise InvalidArgumentError(
                f"continuations must be a list of 1 to {MAX_CONTINUATIONS} texts", "continuations"
            )
        tokenized, allowed = [], MAX_LOGPROBS // (1 + request.configuration.top_logprobs)
        for index, continuation in enumerate(continuations):
            tokenized.append(self._tokens(request.prompt, continuation, f"continuations[{index}]"))
            allowed -= len(tokenized[-1])
            if allowed < 0:
                raise InvalidArgumentError(
                    f"a result may hold {MAX_LOGPROBS} logprobs; score fewer tokens at a time, "
                    "or lower top_logprobs",
                    "continuations",
                )
        return tokenized

    def _tokens(self, prompt: Prompt, continuation: Continuation, field: str) -> list[int]:
        context = self.model.plan.context
        if isinstance(continuation, str):
            try:
                tokens = self.model.chat.continuation(prompt, continuation, context)
            except Edge0Error as error:
                raise type(error)(f"{field}: {error.message}", field) from error
        elif isinstance(continuation, list | tuple):
            tokens = list(continuation)
            self.model.check_tokens(field, tokens)
        else:
            raise InvalidArgumentError(f"{field} must be a text or a list of token ids", field)
        if not tokens:
            raise InvalidArgumentError(f"{field} is empty", field)
        if (size := len(prompt.tokens) + len(tokens)) > context:
            raise CapacityExceededError(
                f"the input and {field} have {size} tokens, but the context is {context}", field
            )
        return tokens

    def begin(self, room: int) -> None:
        assert self._prepared
        request, continuations = self._prepared
        if (longest := self._input + max(map(len, continuations))) > room:
            raise short_of_room(longest, room)
        self._watch.start()
        order = Order(
            model=self.model,
            tokens=request.prompt.tokens,
            token=self.token,
            reuse=request.configuration.reuse,
            adapter=self.model.adapters.number(request.configuration.adapter),
            branch_points=request.prompt.branch_points,
        )
        self._job = ReadingJob(order, [[tokens[0] for tokens in continuations]], self._top)

    def run(self, scheduler: Scheduler, saved: SavedState | None) -> None:
        job = self._job
        if not job:
            raise cancelled(self.token)
        assert self._prepared
        if saved and job.order.reuse:
            saved.restore(job.core, job.tokens, job.order.adapter, job.cancel)
        with _submitted(scheduler, [job], kept=self._input):
            waiting = zip(self._prepared.continuations, self._logprobs(job), strict=True)
            while wave := list(islice(waiting, self.model.plan.step_segments)):
                self._scores += self._score_rest(scheduler, job, wave)

    def _score_rest(
        self, scheduler: Scheduler, parent: ReadingJob, wave: list[tuple[list[int], Logprobs]]
    ) -> list[Score]:
        jobs = [self._branch(parent, tokens) if tokens[1:] else None for tokens, _ in wave]
        with _submitted(scheduler, [job for job in jobs if job], kept=0):
            return [
                self._score(tokens, [first, *(self._logprobs(job) if job else ())])
                for (tokens, first), job in zip(wave, jobs, strict=True)
            ]

    def _branch(self, parent: ReadingJob, continuation: list[int]) -> ReadingJob:
        tokens = [*parent.tokens, *continuation[:-1]]
        order = replace(parent.order, tokens=tokens, branch_points=(), parent=parent)
        return ReadingJob(order, [[token] for token in continuation[1:]], self._top)

    def _logprobs(self, job: ReadingJob) -> list[Logprobs]:
        update = job.next_update()
        if not update:
            raise cancelled(self.token)
        if update.failure:
            raise update.failure.error
        return update.logprobs

    def _score(self, tokens: list[int], logprobs: list[Logprobs]) -> Score:
        pairs = list(zip(tokens, logprobs, strict=True))
        return Score(
            logprob=math.fsum(logprob for logprob, _ in logprobs),
            tokens=tuple(
                self.model.token_logprob(token, logprob, likeliest[: self._top])
                for token, (logprob, likeliest) in pairs
            ),
            greedy=all(token == likeliest[0][0] for token, (_, likeliest) in pairs),
        )

    def progress(self) -> GenerationProgress:
        if not self._job:
            return self._watch.progress(self._input)
        return self._watch.progress(self._input, self._job.reused, self._job.computed)

    def result(self) -> ScoreResult:
        assert self._job
        return ScoreResult(tuple(self._scores), self._input, self._job.reused)


@contextmanager
def _submitted(scheduler: Scheduler, jobs: Sequence[ReadingJob], kept: int) -> Iterator[None]:
    try:
        scheduler.submit(*jobs)
        yield
    finally:
        for job in jobs:
            scheduler.withdraw(job, kept)
