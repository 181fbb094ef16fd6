"""Generate. Each turn runs on a thread of its own, so that it never waits for the network."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

import grpc

from edge0.engine import GenerationProgress, GenerationResult, Runtime
from edge0.engine.turn.questions import Question
from edge0.errors import Edge0Error
from edge0.server.caller import Caller
from edge0.server.intake import Intake
from edge0.server.log import log_turn
from edge0.server.mapping import (
    Head,
    error_message,
    event_message,
    from_message,
    input_of,
    to_message,
)
from edge0.server.outbox import Outbox, Pace
from edge0.server.refusals import RETRYABLE, as_refusal, refuse
from edge0.server.residents import Residents
from edge0_client import edge0_pb2 as pb

MAX_UNREAD = 64  # streams whose turn has ended, but whose reader has not come for the rest
UNREAD_SECONDS = 1.0  # after which such a stream may have to give its memory to other calls
# What Python and protobuf make of an event, of each alternative in it, and of a result's byte.
_EVENT_BYTES, _ALTERNATIVE_BYTES, _RESULT_FACTOR = 300, 150, 5

Outcome = GenerationResult | Edge0Error


class Stream:
    """Keeps its request as bytes, which it parses whenever the engine asks for it."""

    def __init__(self, data: bytes, call: grpc.ServicerContext, intake: Intake, pace: Pace) -> None:
        self.ended_at: float | None = None  # of a turn that ran
        self._data = data
        self._call = call
        self._intake = intake
        self._caller = Caller()
        self._outbox = Outbox(pace, self._caller.is_cancelled)
        self._ending: pb.GenerationResult | Edge0Error | None = None

    def admit(self, runtime: Runtime) -> None:
        with runtime.counting_refusals():
            self._intake.holdings.admit(self._call, len(self._data))

    def run(
        self, runtime: Runtime, residents: Residents, observe: Callable[[Outcome], None]
    ) -> None:
        try:
            outcome: Outcome = self._generate(runtime, residents)
        except Exception as error:
            outcome = as_refusal(error)
        self.end(outcome, observe)

    def end(self, outcome: Outcome, observe: Callable[[Outcome], None]) -> None:
        self._data = b""
        self._caller.answered = True
        try:
            observe(outcome)
            self._ending = outcome if isinstance(outcome, Edge0Error) else self._result(outcome)
        finally:
            self._outbox.close()
        log_turn(outcome)

    def abandon(self) -> None:
        self._caller.abandon()

    def responses(self) -> Iterator[pb.GenerateResponse]:
        for item in self._outbox:
            yield item if isinstance(item, pb.GenerateResponse) else event_message(item)
        if isinstance(self._ending, Edge0Error):
            if self._ending.category not in RETRYABLE:
                yield pb.GenerateResponse(result=pb.Result(error=error_message(self._ending)))
            refuse(self._call, self._ending)
        yield pb.GenerateResponse(result=pb.Result(value=self._ending))

    def _result(self, result: GenerationResult) -> pb.GenerationResult:
        message = to_message(pb.GenerationResult, result)
        event_bytes = _EVENT_BYTES + _ALTERNATIVE_BYTES * result.configuration.top_logprobs
        unread_bytes = self._outbox.unread * event_bytes + message.ByteSize() * _RESULT_FACTOR
        self._intake.holdings.count(self._call, unread_bytes)
        self.ended_at = time.monotonic()
        return message

    def _generate(self, runtime: Runtime, residents: Residents) -> GenerationResult:
        with ExitStack() as held:
            with runtime.counting_refusals():
                head = self._head()
                if head.cancel_token:
                    self._caller.token = runtime.cancel_token(head.cancel_token)
                model = held.enter_context(residents.using(head, self._call))
            return runtime.answer(
                self._question,
                model=model,
                session=head.session,
                cancel_token=self._caller.token,
                wait=head.wait,
                receiver=self._outbox.put,
                on_accepted=self._caller.accept,
                on_started=self._on_started,
                on_progress=self._on_progress if head.report_progress else None,
            )

    def _head(self) -> Head:
        with self._parsed() as request:
            return Head.of(request)

    @contextmanager
    def _question(self) -> Iterator[Question]:
        with self._parsed() as request:
            yield Question(input_of(request), from_message(request.overrides))

    def _parsed(self) -> AbstractContextManager[pb.GenerateRequest]:
        caller = self._caller
        return self._intake.parsed(
            self._data, pb.GenerateRequest, lambda: not caller.is_cancelled()
        )

    def _on_started(self) -> None:
        self._data = b""
        started = pb.GenerationStarted(cancel_token=self._caller.token.id)
        self._outbox.put(pb.GenerateResponse(started=started))

    def _on_progress(self, progress: GenerationProgress) -> None:
        self._outbox.put(pb.GenerateResponse(progress=to_message(pb.GenerationProgress, progress)))


class Streams:
    """The Generate calls that are open."""

    def __init__(
        self,
        runtime: Runtime,
        residents: Residents,
        intake: Intake,
        pace: Pace,
        observe: Callable[[Outcome], None],
    ) -> None:
        self._runtime = runtime
        self._residents = residents
        self._intake = intake
        self._pace = pace
        self._observe = observe
        self._open: dict[grpc.ServicerContext, Stream] = {}  # oldest first

    def open(self, data: bytes, call: grpc.ServicerContext) -> Iterator[pb.GenerateResponse]:
        self._drop_unread()
        stream = self._open[call] = Stream(data, call, self._intake, self._pace)
        # gRPC never resumes the generator of a closed call, so a callback cleans up.
        if not call.add_callback(lambda: self._close(call)):
            self._close(call)
        try:
            stream.admit(self._runtime)
        except Edge0Error as error:
            stream.end(error.detached(), self._observe)
        else:
            arguments = self._runtime, self._residents, self._observe
            threading.Thread(target=stream.run, args=arguments, name="edge0-turn").start()
        return stream.responses()

    @contextmanager
    def counting_refusals(self) -> Iterator[None]:
        """For a turn that may be refused before it is a Generate call."""
        try:
            with self._runtime.counting_refusals():
                yield
        except Edge0Error as error:
            self._observe(error)
            log_turn(error)
            raise

    def _close(self, call: grpc.ServicerContext) -> None:
        self._open.pop(call).abandon()

    def _drop_unread(self) -> None:
        """A stalled reader holds a thread in a write, which only cancelling its call frees."""
        ended = {call: each.ended_at for call, each in self._open.copy().items() if each.ended_at}
        dropped = list(ended)[:-MAX_UNREAD]
        if self._intake.holdings.is_over:
            dropped += [
                call for call, at in ended.items() if at < time.monotonic() - UNREAD_SECONDS
            ]
        for call in dropped:
            call.cancel()
