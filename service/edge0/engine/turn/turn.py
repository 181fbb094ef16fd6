"""One turn: from the scheduler's tokens to events, and to the result."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from edge0 import native
from edge0.engine.models.loaded import LoadedModel, Request, output_rules
from edge0.engine.scheduling.cancel import CancelToken
from edge0.engine.scheduling.job import Failure, Logprobs, Order, Update
from edge0.engine.scheduling.scheduler import Scheduler
from edge0.engine.scheduling.writing import Leeway, Manner, WritingJob
from edge0.engine.sessions.named import NamedSession
from edge0.engine.sessions.saved import SavedState
from edge0.engine.settings.declare import ConfigurationSource
from edge0.engine.turn.call import CallOptions, short_of_room
from edge0.engine.turn.questions import Asker, Question
from edge0.engine.turn.results import (
    ErrorStage,
    ExpertActivity,
    GenerationProgress,
    GenerationResult,
    Speculation,
    StopReason,
)
from edge0.engine.turn.stopwatch import Stopwatch
from edge0.errors import Edge0Error, InvalidArgumentError
from edge0.text import OutputEvent, OutputKind, Reply

_CALLERS = (ConfigurationSource.REQUEST, ConfigurationSource.APPLICATION)


class TurnOptions(CallOptions, total=False):
    """The functions run on the caller's thread. An exception fails the turn at stage `delivery`."""

    receiver: Callable[[OutputEvent], object] | None
    on_started: Callable[[], object] | None  # once, after any time in the queue
    on_progress: Callable[[GenerationProgress], object] | None  # around each prefill chunk


class _Prepared(NamedTuple):
    request: Request
    reply: Reply


class Turn:
    def __init__(
        self,
        model: LoadedModel,
        session: NamedSession | None,
        ask: Asker[Question],
        options: TurnOptions,
    ) -> None:
        self.model = model
        self.token = options.get("cancel_token") or CancelToken()
        self.session = session
        self._ask = ask
        self._options = options
        self._prepared: _Prepared | None = None
        self.prepare()
        self._watch = Stopwatch()
        self._job: WritingJob | None = None
        self._generated = 0
        self._speculation = Speculation()
        self._peak_bytes = model.ledger.current_bytes
        self._activity = ExpertActivity()
        self._stop_reason = StopReason.CANCELLED
        self._stage = ErrorStage.SAMPLING
        self._failure: Failure | None = None

    @property
    def _reply(self) -> Reply:
        assert self._prepared
        return self._prepared.reply

    def prepare(self) -> None:
        if self._prepared:
            return
        with self._ask() as question:
            request = question.render(self.model, self.session, self.model.plan.context)
            reply = self.model.chat.reply(request.prompt, output_rules(request.configuration))
        self._prepared = _Prepared(request, reply)
        self._settings = request.configuration
        self._input = len(request.prompt.tokens)

    def set_aside(self) -> None:
        self._prepared = None
        self._settings = replace(
            self._settings, stop=(), logit_bias={}, json_schema=None, regex=None, grammar=None
        )

    def _limit_within(self, room: int) -> int:
        return min(room - self._input, self._settings.max_tokens or room)

    def begin(self, room: int) -> None:
        if room < min(self._input + 1, self.model.plan.context):
            raise short_of_room(self._input, room)
        assert self._prepared
        request, session = self._prepared.request, self.session
        self._watch.start()
        self._peak_bytes = self.model.ledger.current_bytes
        if session:
            session.date = self._settings.template_date
        settings, prompt = self._settings, request.prompt
        order = Order(
            model=self.model,
            tokens=prompt.tokens,
            token=self.token,
            reuse=settings.reuse,
            adapter=self.model.adapters.number(settings.adapter),
            branch_points=prompt.branch_points,
            owner=session.owner if session else None,
            reports_input=bool(self._options.get("on_progress")),
        )
        wants_logprobs = settings.logprobs or settings.top_logprobs > 0
        manner = Manner(
            limit=self._limit_within(room),
            sampler=self._create_sampler(prompt.tokens),
            top_logprobs=settings.top_logprobs if wants_logprobs else None,
            drafts=settings.speculation,
            masked=self._reply.may_mask,
        )
        self._job = WritingJob(order, manner)

    def run(self, scheduler: Scheduler, saved: SavedState | None) -> None:
        """With no `begin` before it, the turn was cancelled early and computes nothing."""
        try:
            self._tell(self._options.get("on_started"))
            if job := self._job:
                if saved and self._settings.reuse:
                    saved.restore(job.core, job.tokens, job.order.adapter, job.cancel)
                self._stop_reason = self._generate_in(scheduler, job)
        except Edge0Error as error:
            self._failure = Failure(error, self._stage)
        if self._job and self._stage is not ErrorStage.DELIVERY:
            try:
                self._deliver(self._reply.finish())
            except Edge0Error as error:
                self._failure = self._failure or Failure(error, self._stage)

    def _generate_in(self, scheduler: Scheduler, job: WritingJob) -> StopReason:
        before = self.model.expert_activity()
        try:
            return self._generate(scheduler, job)
        finally:
            # The last token is not computed, and neither is any that the caller has not seen.
            scheduler.withdraw(job, kept=self._input + max(self._generated - 1, 0))
            self._activity = self.model.expert_activity().since(before)
            if self.session:
                self.session.touch()

    def _generate(self, scheduler: Scheduler, job: WritingJob) -> StopReason:
        job.leeway = self._leeway()
        scheduler.submit(job)
        while update := job.next_update():
            self._peak_bytes = max(self._peak_bytes, self.model.ledger.current_bytes)
            if not self._generated and not update.failure:
                self._tell(self._options.get("on_progress"), self.progress())
            if stop_reason := self._take(update):
                return stop_reason
            if update.tokens:
                job.leeway = self._leeway()
            scheduler.ask(job)
        return StopReason.CANCELLED

    def _leeway(self) -> Leeway:
        return Leeway(self._reply.allowed(), self._reply.forced())

    def _take(self, update: Update) -> StopReason | None:
        self._speculation = update.speculation
        for token, logprobs in zip_longest(update.tokens, update.logprobs[: len(update.tokens)]):
            if self.token.cancelled:
                return StopReason.CANCELLED
            self._emit(token, logprobs)
            if self._reply.done or token in self.model.tokenizer.end_tokens:
                return StopReason.END_OF_GENERATION
        if update.failure:
            error, self._stage = update.failure
            if self.session and self._job and self._job.poisoned:
                self.session.valid = False
            raise error
        if not update.is_last:
            return None
        is_length = self._generated == self._settings.max_tokens
        return StopReason.LENGTH if is_length else StopReason.CAPACITY

    def _emit(self, token: int, logprobs: Logprobs | None) -> None:
        self._watch.count_token()
        self._generated += 1
        events = self._reply.feed(token)
        self._deliver([self._logprob_event(token, logprobs), *events] if logprobs else events)

    def _create_sampler(self, prompt: list[int]) -> native.Sampler:
        settings = self._settings
        bias = dict.fromkeys(self.model.tokenizer.suppressed_tokens, -math.inf)
        bias |= settings.logit_bias
        if settings.ignore_end_of_generation and not self._reply.constrained:
            bias |= dict.fromkeys(self.model.tokenizer.end_tokens, -math.inf)
        return native.Sampler(
            temperature=settings.temperature,
            top_k=settings.top_k,
            top_p=settings.top_p,
            min_p=settings.min_p,
            repetition_penalty=settings.repetition_penalty,
            presence_penalty=settings.presence_penalty,
            frequency_penalty=settings.frequency_penalty,
            seed=settings.seed,
            logit_bias=bias,
            prompt=prompt,
        )

    def _logprob_event(self, token: int, logprobs: Logprobs) -> OutputEvent:
        logprob = self.model.token_logprob(token, *logprobs)
        return OutputEvent(OutputKind.TOKEN_LOGPROB, logprob=logprob)

    def _deliver(self, events: list[OutputEvent]) -> None:
        for event in events:
            self._tell(self._options.get("receiver"), event)

    def _tell(self, listener: Callable[..., object] | None, *news: object) -> None:
        try:
            if listener:
                listener(*news)
        except Exception as error:
            self._stage = ErrorStage.DELIVERY
            if isinstance(error, Edge0Error):
                raise
            raise InvalidArgumentError(f"the receiver raised {error!r}", "receiver") from error

    def progress(self) -> GenerationProgress:
        reused, computed = (self._job.reused, self._job.computed) if self._job else (0, 0)
        return self._watch.progress(self._input, reused, computed, self._generated)

    def result(self) -> GenerationResult:
        reply = self._prepared.reply if self._prepared else None
        job, settings = self._job, self._settings
        stop_reason = self._final_stop_reason()
        error, error_stage = self._failure or (None, None)
        self._failure = None  # its traceback holds this turn, which would make a cycle
        if settings.sources["max_tokens"] not in _CALLERS:
            limit = job.manner.limit if job else self._limit_within(self.model.plan.context)
            settings = replace(settings, max_tokens=limit)
        return GenerationResult(
            model=self.model.name,
            stop_reason=stop_reason,
            matched_stop=self._reply.matched_stop if stop_reason is StopReason.STOP_STRING else "",
            cancel_cause=self.token.cause if stop_reason is StopReason.CANCELLED else None,
            error=error,
            error_stage=error_stage,
            text=reply.text if reply else "",
            reasoning=reply.reasoning if reply else "",
            tool_calls=reply.tool_calls if reply else (),
            state_valid=self._is_state_valid(),
            input_tokens=self._input,
            reused_tokens=job.reused if job else 0,
            computed_tokens=job.computed if job else 0,
            generated_tokens=self._generated,
            reuse_method=job.reuse_method if job else None,
            request_summary=self._watch.summary(self._generated),
            configuration=settings,
            expert_activity=self._activity,
            speculation=self._speculation,
            peak_ledger_bytes=self._peak_bytes,
        )

    def _is_state_valid(self) -> bool:
        if self.session:
            return self.session.valid
        return not self._job or not (self._job.poisoned or self.model.unloading)

    def _final_stop_reason(self) -> StopReason:
        if self._failure:
            return StopReason.FAILED
        if self._stop_reason is StopReason.CANCELLED:
            return StopReason.CANCELLED
        if self._reply.matched_stop:
            return StopReason.STOP_STRING
        if self._reply.tool_calls and self._stop_reason is StopReason.END_OF_GENERATION:
            return StopReason.TOOL_CALLS
        return self._stop_reason
