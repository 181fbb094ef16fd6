"""Lets requests in no faster than the process has memory for them.

gRPC tells a request's size only once it has read all of it, and reads when it is asked for the next
message. So every method is served as if its requests were a stream, and only a few calls ask at a
time. The others wait, with no more than a flow-control window of their bytes here.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from edge0.errors import InvalidArgumentError
from edge0.heap import return_freed_heap
from edge0.server.health import EDGE0_SERVICE
from edge0.server.holdings import SMALL_BYTES, Call, Holdings
from edge0.server.lanes import MAX_WAITING, Lane
from edge0.server.refusals import refusing
from edge0.server.wire import check_items

M = TypeVar("M", bound=Message)

HELD_REQUESTS = 4  # of the largest size: what waiting calls may hold together
LEAST_HELD_BYTES = 16 << 20
MAX_WAITING_CALLS = 5 * MAX_WAITING  # in all the lanes, and in the line for models

_GENERATE = f"/{EDGE0_SERVICE}/Generate"
# The other calls whose requests may be large, or whose work takes memory.
_HEAVY = {
    f"/{EDGE0_SERVICE}/{name}"
    for name in (
        *("CountTokens", "RenderPrompt", "Tokenize", "Detokenize", "CreateSession"),
        *("ResolveGenerationConfiguration", "ResolveLoadConfiguration"),
        *("Score", "Embed", "Rerank"),
    )
}

Requests = Iterator[bytes]


@dataclass(frozen=True)
class RequestMemory:
    held_bytes: int
    peak_bytes: int
    limit_bytes: int
    waiting_calls: int


class Intake(grpc.ServerInterceptor):
    """Generate and the heavy methods get their requests as bytes, and the others as messages."""

    def __init__(self, max_request_bytes: int) -> None:
        self.holdings = Holdings(max(HELD_REQUESTS * max_request_bytes, LEAST_HELD_BYTES))
        # Cancel, Status and health have a lane of their own, and so have streams that idle.
        self._heavy_reads = Lane(3, patience=5.0)
        self._light_reads = Lane(2, patience=2.0)
        self._stream_reads = Lane(1, patience=0.25)
        self._work = Lane(1)

    def memory(self) -> RequestMemory:
        holdings = self.holdings
        lanes = self._heavy_reads, self._light_reads, self._work
        waiting = sum(lane.waiting for lane in lanes)
        return RequestMemory(
            holdings.held_bytes, holdings.peak_bytes, holdings.limit_bytes, waiting
        )

    def reading(self, call: Call) -> AbstractContextManager[None]:
        """A place in which to read a request that may be large."""
        return _reading(self._heavy_reads, call)

    @contextmanager
    def working(self, size: int, is_wanted: Callable[[], bool]) -> Iterator[None]:
        """One request at a time is more than its bytes, and is worked on, inside this block."""
        with self._work.place(is_wanted, size):
            try:
                yield
            finally:
                if size > SMALL_BYTES:
                    return_freed_heap()

    @contextmanager
    def parsed(self, data: bytes, kind: type[M], is_wanted: Callable[[], bool]) -> Iterator[M]:
        with self.working(len(data), is_wanted):
            check_items(data, kind.DESCRIPTOR)
            yield _parse(kind.FromString, data)

    def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Any],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        handler, method = continuation(handler_call_details), handler_call_details.method
        if handler is None:
            return None
        if method in _HEAVY:
            return grpc.stream_unary_rpc_method_handler(partial(self._heavy, handler))
        behaviour = self._generate if method == _GENERATE else self._light
        if handler.request_streaming:
            behaviour = self._stream
        serve: Callable[..., Any] = grpc.stream_unary_rpc_method_handler
        if handler.response_streaming:
            serve = grpc.stream_stream_rpc_method_handler
        return serve(partial(behaviour, handler), response_serializer=handler.response_serializer)

    def _generate(self, handler: Any, requests: Requests, call: grpc.ServicerContext) -> Any:
        with refusing(call), self.reading(call):
            return handler.unary_stream(_only(requests), call)

    def _heavy(self, handler: Any, requests: Requests, call: grpc.ServicerContext) -> Any:
        """The method answers in bytes too, which it has admitted."""
        with refusing(call), self.reading(call):
            data = _only(requests)
            self.holdings.admit(call, len(data))
        return handler.unary_unary(data, call)

    def _light(self, handler: Any, requests: Requests, call: grpc.ServicerContext) -> Any:
        with refusing(call), _reading(self._light_reads, call):
            request = _parse_small(handler, _only(requests))
        return (handler.unary_unary or handler.unary_stream)(request, call)

    def _stream(self, handler: Any, requests: Requests, call: grpc.ServicerContext) -> Any:
        def messages() -> Iterator[Message]:
            while True:
                with refusing(call), _reading(self._stream_reads, call):
                    data = next(requests, None)
                    message = None if data is None else _parse_small(handler, data)
                if message is None:
                    return
                yield message

        return handler.stream_stream(messages(), call)


def _reading(lane: Lane, call: Call) -> AbstractContextManager[None]:
    """A sender that stalls while others wait loses its call."""
    return lane.place(call.is_active, evict=call.cancel)


def _only(requests: Requests) -> bytes:
    data = next(requests, None)
    if data is None:
        raise InvalidArgumentError("the call has no request; send one")
    return data


def _parse_small(handler: Any, data: bytes) -> Any:
    if len(data) > SMALL_BYTES:
        raise InvalidArgumentError(f"this call's request may have at most {SMALL_BYTES} bytes")
    return _parse(handler.request_deserializer, data)


def _parse(parse: Callable[[bytes], M], data: bytes) -> M:
    try:
        return parse(data)
    except DecodeError:
        raise InvalidArgumentError(
            "the bytes are not this call's request, or a string in it is not UTF-8"
        ) from None
