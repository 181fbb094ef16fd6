"""One turn: from logits to tokens, to events, to the result."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypedDict

from edge0 import native
from edge0.engine.batch import Batch
from edge0.engine.cancel import CancelToken
from edge0.engine.conversation import Conversation
from edge0.engine.loaded import LoadedModel, Request, output_rules
from edge0.engine.results import (
    ErrorStage,
    ExpertActivity,
    GenerationPhase,
    GenerationProgress,
    GenerationResult,
    ReuseMethod,
    Speculation,
    StopReason,
)
from edge0.engine.settings import ConfigurationSource
from edge0.engine.stopwatch import Stopwatch
from edge0.engine.track import Track
from edge0.errors import BackendError, Edge0Error, InvalidArgumentError
from edge0.text import OutputEvent, OutputKind, TokenLogprob

_CALLERS = (ConfigurationSource.REQUEST, ConfigurationSource.APPLICATION)


class TurnOptions(TypedDict, total=False):
    """The functions run on the caller's thread. An exception fails the turn at stage `delivery`."""

    receiver: Callable[[OutputEvent], object] | None
    on_accepted: Callable[[], object]  # once it has its token and is not busy; must not raise
    on_started: Callable[[], object] | None  # once, after any time in the queue
    on_progress: Callable[[GenerationProgress], object] | None  # around each prefill chunk
    cancel_token: CancelToken | None
    wait: bool  # join the queue, instead of raising BusyError


class Turn:
    def __init__(self, model: LoadedModel, request: Request, options: TurnOptions) -> None:
        """Refuses a request that cannot run. Touches no state."""
        self.model = model
        self.request = request
        self.token = options.get("cancel_token") or CancelToken()
        self._options = options
        self._settings = request.configuration
        self._input = len(request.prompt.tokens)
        self._room = model.plan.context - self._input
        self._limit = min(self._room, self._settings.max_tokens or self._room)
        self._reply = model.chat.reply(request.prompt, output_rules(self._settings))
        self._sampler = self._create_sampler()
        self._watch = Stopwatch()
        self._track: Track | None = None
        self._reuse_method: ReuseMethod | None = None
        self._computed = self._generated = 0
        self._peak_bytes = model.ledger.current_bytes
        self._activity = ExpertActivity()
        self._stop_reason = StopReason.CANCELLED
        self._stage = ErrorStage.FORWARD
        self._failure: tuple[Edge0Error, ErrorStage] | None = None
        self._conversation: Conversation | None = None

    def begin(self, conversation: Conversation) -> None:
        self._watch.start()
        self._peak_bytes = self.model.ledger.current_bytes
        self._conversation = conversation
        self._reuse_method = conversation.begin_turn(self.request)
        self._track = Track(conversation, self.request, self._limit, self.token.flag)

    def end(self) -> None:
        if self._conversation and self._track:
            self._track.close()
            self._conversation.end_turn()

    def run(self, batch: Batch) -> None:
        """With no `begin` before it, the turn was cancelled early and computes nothing."""
        try:
            self._tell(self._options.get("on_started"))
            if self._track:
                self._stop_reason = self._generate_in(batch, self._track)
        except Edge0Error as error:
            self._failure = error, self._stage
        if not self._failure or self._stage is not ErrorStage.DELIVERY:
            try:
                self._deliver(self._reply.finish())
            except Edge0Error as error:
                self._failure = self._failure or (error, self._stage)

    def _generate_in(self, batch: Batch, track: Track) -> StopReason:
        before = self.model.expert_activity()
        try:
            with batch.joined(track):
                return self._generate(batch, track)
        finally:
            self._activity = self.model.expert_activity().since(before)

    def _generate(self, batch: Batch, track: Track) -> StopReason:
        self._tell(self._options.get("on_progress"), self.progress())
        while not self.token.cancelled:
            logits = track.drafted_logits() or self._step(batch, track)
            if logits is None or self.token.cancelled:
                continue
            if self._limit and (stop_reason := self._emit(logits, track)):
                return stop_reason
            if self._generated == self._limit:
                is_length = self._generated == self._settings.max_tokens
                return StopReason.LENGTH if is_length else StopReason.CAPACITY
        return StopReason.CANCELLED

    def _step(self, batch: Batch, track: Track) -> memoryview | None:
        self._stage = ErrorStage.FORWARD
        logits = track.commit(batch.step(track))
        self._peak_bytes = max(self._peak_bytes, self.model.ledger.current_bytes)
        if not self._generated:
            self._computed = track.position - track.reused
            self._tell(self._options.get("on_progress"), self.progress())
        return logits

    def _emit(self, logits: memoryview, track: Track) -> StopReason | None:
        self._stage = ErrorStage.SAMPLING
        reply = self._reply
        token = self._sample(logits)
        track.tokens.append(token)
        self._watch.count_token()
        self._generated += 1
        events = reply.feed(token)
        if self._settings.logprobs or self._settings.top_logprobs:
            events = [self._logprob_event(logits, token), *events]
        self._deliver(events)
        if reply.done or token in self.model.tokenizer.end_tokens:
            return StopReason.END_OF_GENERATION
        return None

    def _sample(self, logits: memoryview) -> int:
        allowed = self._reply.allowed()
        try:
            return self._sampler.sample(logits, allowed)
        except BackendError:  # logits that are not numbers come from state that is not either
            assert self._conversation
            self._conversation.retire()
            raise

    def _create_sampler(self) -> native.Sampler:
        settings = self._settings
        bias = dict(settings.logit_bias)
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
            prompt=self.request.prompt.tokens,
        )

    def _logprob_event(self, logits: memoryview, token: int) -> OutputEvent:
        spell = self.model.tokenizer.token_bytes
        logprob, likeliest = native.logprobs(logits, token, self._settings.top_logprobs)
        top = tuple(TokenLogprob(each, spell(each), value) for each, value in likeliest)
        return OutputEvent(
            OutputKind.TOKEN_LOGPROB, logprob=TokenLogprob(token, spell(token), logprob, top)
        )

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
        """Safe from any thread."""
        reused, computed = self._track.reused if self._track else 0, self._computed
        pending = self._input - reused - computed
        phase = GenerationPhase.PREFILL if pending else GenerationPhase.DECODE
        return GenerationProgress(
            phase=phase if self._track else GenerationPhase.QUEUED,
            input_tokens=self._input,
            reused_tokens=reused,
            computed_tokens=computed,
            pending_tokens=pending,
            generated_tokens=self._generated,
            elapsed_seconds=self._watch.elapsed_seconds(),
            first_token_seconds=self._watch.first_token_seconds(),
        )

    def result(self) -> GenerationResult:
        reply, track, settings = self._reply, self._track, self._settings
        stop_reason = self._final_stop_reason()
        error, error_stage = self._failure or (None, None)
        if settings.sources["max_tokens"] not in _CALLERS:
            settings = replace(settings, max_tokens=self._limit)
        return GenerationResult(
            model=self.model.name,
            stop_reason=stop_reason,
            matched_stop=reply.matched_stop if stop_reason is StopReason.STOP_STRING else "",
            cancel_cause=self.token.cause if stop_reason is StopReason.CANCELLED else None,
            error=error,
            error_stage=error_stage,
            text=reply.text,
            reasoning=reply.reasoning,
            tool_calls=reply.tool_calls,
            state_valid=self._conversation.valid if self._conversation else True,
            input_tokens=self._input,
            reused_tokens=track.reused if track else 0,
            computed_tokens=self._computed,
            generated_tokens=self._generated,
            reuse_method=self._reuse_method,
            request_summary=self._watch.summary(self._generated),
            configuration=settings,
            expert_activity=self._activity,
            speculation=Speculation(track.drafted, track.accepted) if track else Speculation(),
            peak_ledger_bytes=self._peak_bytes,
        )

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
