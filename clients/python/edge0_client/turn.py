"""One streamed answer."""

import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Self, TypeVar

from edge0_client import edge0_pb2 as pb
from edge0_client.errors import Edge0Error, UnavailableError, from_message, from_result
from edge0_client.link import Link
from edge0_client.options import TurnOptions
from edge0_client.session import CLEANUP_SECONDS, Session
from edge0_client.transport import Stream

T = TypeVar("T")


class AsyncTurn:
    """Iterates over a turn's events. Entering its block starts it, and leaving cancels it.

    Until the caller has seen an event, a turn that loses its server or session starts again.
    """

    def __init__(
        self,
        link: Link,
        session: Session,
        options: TurnOptions,
        prepare: Callable[["AsyncTurn"], Awaitable[pb.GenerateRequest]],
        record: Callable[[pb.GenerationResult | Edge0Error], None] = lambda outcome: None,
    ) -> None:
        self._link = link
        self._session = session
        self._options = options
        self._prepare = prepare
        self._record = record
        self._stream: Stream | None = None
        self._token = ""  # while the server may be running the turn
        self._pieces: dict[int, list[str]] = {}  # text so far, by output kind
        self._delivered = False
        self.cancel_requested = False
        self._outcome: pb.GenerationResult | Edge0Error | None = None
        self._ending = threading.Lock()  # another thread may stop the turn just as it ends

    @property
    def result(self) -> pb.GenerationResult:
        """The outcome. A turn that was left early has only its text and reasoning so far."""
        if self._outcome is None:
            raise RuntimeError("the turn has not ended; read it to its end, or call finish()")
        if isinstance(self._outcome, Edge0Error):
            raise self._outcome
        return self._outcome

    @property
    async def text_stream(self) -> AsyncIterator[str]:
        """The pieces of the answer, without reasoning and tool calls."""
        while (text := await self.next_text()) is not None:
            yield text

    async def next_event(self) -> pb.OutputEvent | None:
        """The next piece of output, or None at the end."""
        event = await self._guard(self._read_event)
        self._delivered = True
        return event

    async def next_text(self) -> str | None:
        """The next piece of the answer, or None at the end."""
        while event := await self.next_event():
            if event.kind == pb.OUTPUT_KIND_ANSWER:
                return event.text
        return None

    async def finish(self) -> pb.GenerationResult:
        """Waits for the end."""
        await self._guard(self._drain)
        return self.result

    async def cancel(self) -> None:
        """Asks the server to stop, from any task or thread. The stream goes on to its result."""
        self.cancel_requested = True
        if not await self._send_cancel():
            self._abandon()

    async def close(self) -> None:
        """Stops the turn now, keeping the text that was read."""
        self._abandon()
        await self._send_cancel()  # once this returns, the next turn cannot find the server busy

    async def __aenter__(self) -> Self:
        await self._guard(self._start)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def __aiter__(self) -> AsyncIterator[pb.OutputEvent]:
        while event := await self.next_event():
            yield event

    async def _guard(self, step: Callable[[], Awaitable[T]]) -> T:
        try:
            return await (step() if self._delivered else self._link.recovering(step))
        except Edge0Error as error:
            self._end(error)
            raise
        except BaseException:
            self._abandon()  # gRPC cannot resume an interrupted read
            raise

    async def _start(self) -> None:
        if self.cancel_requested and not self._stream:
            self._abandon()
        if self._stream or self._outcome:
            return
        request = await self._prepare(self)
        request.wait = self._link.wait
        request.report_progress = bool(self._options.get("on_progress"))
        self._pieces = {}
        async with self._session.use() as request.session:
            timeout = self._options.get("timeout", self._link.timeout)
            self._stream = self._link.transport.generate(request, timeout, self._link.metadata)
            if self._outcome:  # it was stopped meanwhile
                self._abandon()
            await self._read()

    async def _drain(self) -> None:
        while await self._read_event():
            pass

    async def _read_event(self) -> pb.OutputEvent | None:
        if not self._stream:
            await self._start()
        while not self._outcome:
            if event := await self._read():
                return event
        return None

    async def _read(self) -> pb.OutputEvent | None:
        try:
            response = await self._link.transport.read(self._stream)
            if self._outcome:
                return None
            if response is None:
                raise UnavailableError("the connection closed before the answer ended")
            return await self._receive(response)
        except Edge0Error:
            self._stream, self._token = None, ""
            raise

    async def _receive(self, response: pb.GenerateResponse) -> pb.OutputEvent | None:
        match response.WhichOneof("update"):
            case "event":
                event = response.event
                self._pieces.setdefault(event.kind, []).append(event.text)
                return event
            case "started":
                self._token = response.started.cancel_token
            case "progress" if on_progress := self._options.get("on_progress"):
                on_progress(response.progress)
            case "result":
                await self._conclude(response.result)
        return None

    async def _conclude(self, result: pb.Result) -> None:
        self._token = ""
        with suppress(Edge0Error):  # let the call end by itself, so that nothing logs a cancel
            await self._link.transport.read(self._stream)
        if result.HasField("error"):
            raise from_message(result.error)
        if error := from_result(result.value, pb.OUTPUT_KIND_TOOL_CALL_REJECTED in self._pieces):
            raise error
        self._end(result.value)

    async def _send_cancel(self) -> bool:
        """Whether the server knows the turn."""
        if request := self._token and pb.CancelRequest(cancel_token=self._token):
            with suppress(Edge0Error):
                response = await self._link.call(request, pb.CancelResponse, CLEANUP_SECONDS)
                self._token = ""
                return response.state != pb.CANCEL_STATE_UNKNOWN
        return False

    def _abandon(self) -> None:
        if not self._outcome:
            self._end(
                pb.GenerationResult(
                    stop_reason=pb.STOP_REASON_CANCELLED,
                    cancel_cause=pb.CANCEL_CAUSE_CALLER,
                    text="".join(self._pieces.get(pb.OUTPUT_KIND_ANSWER, ())),
                    reasoning="".join(self._pieces.get(pb.OUTPUT_KIND_REASONING, ())),
                )
            )
        if stream := self._stream:
            stream.cancel()

    def _end(self, outcome: pb.GenerationResult | Edge0Error) -> None:
        with self._ending:
            if not self._outcome:
                self._record(outcome)
                self._outcome = outcome
