"""Generate. Each turn runs on a thread of its own, so that it never waits for the network."""

import threading
from collections.abc import Callable, Iterator

import grpc

from edge0.engine import CancelToken, GenerationProgress, GenerationResult, Runtime
from edge0.errors import Edge0Error
from edge0.server.log import log_turn
from edge0.server.mapping import error_message, event_message, from_message, to_message
from edge0.server.outbox import Outbox, Pace
from edge0.server.refusals import RETRYABLE, as_refusal, refuse
from edge0_client import edge0_pb2 as pb

MAX_UNREAD = 64  # streams whose turn has ended, but whose reader has not come for the rest

Outcome = GenerationResult | Edge0Error


class Stream:
    def __init__(self, request: pb.GenerateRequest, pace: Pace) -> None:
        self.outcome: Outcome | None = None
        self._request = request
        self._token = CancelToken()
        self._accepted = False  # until then, the token may be another turn's
        self._abandoned = False
        self._outbox = Outbox(pace, lambda: self._token.cancelled)

    def run(self, runtime: Runtime, observe: Callable[[Outcome], None]) -> None:
        try:
            self.outcome = self._generate(runtime)
        except Exception as error:
            self.outcome = as_refusal(error)
        observe(self.outcome)
        self._outbox.close()
        log_turn(self.outcome)

    def abandon(self) -> None:
        self._abandoned = True
        if self._accepted and self.outcome is None:
            self._token.cancel()

    def responses(self, context: grpc.ServicerContext) -> Iterator[pb.GenerateResponse]:
        for item in self._outbox:
            yield item if isinstance(item, pb.GenerateResponse) else event_message(item)
        if isinstance(self.outcome, Edge0Error):
            if self.outcome.category not in RETRYABLE:
                yield pb.GenerateResponse(result=pb.Result(error=error_message(self.outcome)))
            refuse(context, self.outcome)
        value = to_message(pb.GenerationResult, self.outcome)
        yield pb.GenerateResponse(result=pb.Result(value=value))

    def _generate(self, runtime: Runtime) -> GenerationResult:
        request = self._request
        with runtime.counting_refusals():
            if request.cancel_token:
                self._token = runtime.cancel_token(request.cancel_token)
            input, overrides = from_message(request.input), from_message(request.overrides)
        return runtime.generate(
            input,
            overrides,
            model=request.model,
            session=request.session,
            cancel_token=self._token,
            wait=request.wait,
            receiver=self._outbox.put,
            on_accepted=self._on_accepted,
            on_started=self._on_started,
            on_progress=self._on_progress if request.report_progress else None,
        )

    def _on_accepted(self) -> None:
        self._accepted = True
        if self._abandoned:
            self._token.cancel()

    def _on_started(self) -> None:
        started = pb.GenerationStarted(cancel_token=self._token.id)
        self._outbox.put(pb.GenerateResponse(started=started))

    def _on_progress(self, progress: GenerationProgress) -> None:
        self._outbox.put(pb.GenerateResponse(progress=to_message(pb.GenerationProgress, progress)))


class Streams:
    """The Generate calls that are open."""

    def __init__(self, runtime: Runtime, pace: Pace, observe: Callable[[Outcome], None]) -> None:
        self._runtime = runtime
        self._pace = pace
        self._observe = observe
        self._open: dict[Stream, grpc.ServicerContext] = {}  # oldest first

    def open(
        self, request: pb.GenerateRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.GenerateResponse]:
        self._drop_unread()
        stream = Stream(request, self._pace)
        self._open[stream] = context
        # gRPC never resumes the generator of a closed call, so a callback cleans up.
        if not context.add_callback(lambda: self._close(stream)):
            self._close(stream)
        arguments = self._runtime, self._observe
        threading.Thread(target=stream.run, args=arguments, name="edge0-turn").start()
        return stream.responses(context)

    def _close(self, stream: Stream) -> None:
        del self._open[stream]
        stream.abandon()

    def _drop_unread(self) -> None:
        """A stalled reader holds a thread in a write, which only cancelling its call frees."""
        calls = self._open.copy().items()
        unread = [call for stream, call in calls if isinstance(stream.outcome, GenerationResult)]
        for call in unread[:-MAX_UNREAD]:
            call.cancel()
