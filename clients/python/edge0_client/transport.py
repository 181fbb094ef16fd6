"""The only code that differs between the blocking and the asyncio client: how each waits.

Everything above a transport is written once, as coroutines. Those of `BlockingTransport` never
suspend, so the blocking client runs the same logic with no event loop.
"""

import asyncio
import inspect
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from edge0_client import edge0_pb2 as pb
from edge0_client.channel import Metadata, channel_options
from edge0_client.errors import from_status

SERVICE = "edge0.v1.Edge0"

Response = TypeVar("Response", bound=Message)
Stream = Any  # gRPC's two kinds of streaming call share no type


class Transport(ABC):
    _grpc: Any  # the module that opens channels

    def __init__(
        self, address: str, credentials: grpc.ChannelCredentials | None, metadata: Metadata
    ) -> None:
        self.address = address
        self.has_answered = False
        self._credentials = credentials
        self._metadata = metadata

    @cached_property
    def _channel(self) -> Any:
        """Opened on first use, since an asyncio channel belongs to the loop that opens it."""
        options = channel_options(self.address)
        if self._credentials:
            return self._grpc.secure_channel(self.address, self._credentials, options)
        return self._grpc.insecure_channel(self.address, options)

    async def call(
        self,
        path: str,
        request: Message,
        response_type: type[Response],
        timeout: float | None,
        metadata: Metadata,
    ) -> Response:
        method = self._channel.unary_unary(
            path, type(request).SerializeToString, response_type.FromString
        )
        try:
            response: Response = await self._settle(
                method(request, timeout=timeout, metadata=self._metadata + metadata)
            )
        except grpc.RpcError as status:
            raise from_status(status, self.address) from None
        self.has_answered = True
        return response

    def generate(
        self, request: pb.GenerateRequest, timeout: float | None, metadata: Metadata
    ) -> Stream:
        method = self._channel.unary_stream(
            f"/{SERVICE}/Generate",
            pb.GenerateRequest.SerializeToString,
            pb.GenerateResponse.FromString,
        )
        return method(request, timeout=timeout, metadata=self._metadata + metadata)

    async def read(self, stream: Stream) -> pb.GenerateResponse | None:
        """None at the stream's end, and once this process has cancelled it."""
        try:
            response = await self._next(stream)
        except grpc.RpcError as status:
            raise from_status(status, self.address) from None
        self.has_answered = True
        return response

    async def close(self) -> None:
        await self._settle(self._channel.close())

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def invoke(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        """Runs a caller's function, which may be a coroutine function."""

    @abstractmethod
    async def _settle(self, outcome: Any) -> Any:
        """The value of what a gRPC method returned."""

    @abstractmethod
    async def _next(self, stream: Stream) -> pb.GenerateResponse | None: ...


class BlockingTransport(Transport):
    _grpc = grpc

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def invoke(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        value = function(**arguments)
        return asyncio.run(value) if inspect.iscoroutine(value) else value

    async def _settle(self, outcome: Any) -> Any:
        return outcome

    async def _next(self, stream: Stream) -> pb.GenerateResponse | None:
        try:
            return next(stream, None)
        except grpc.RpcError:
            if stream.cancelled():
                return None
            raise


class AsyncioTransport(Transport):
    _grpc = grpc.aio

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def invoke(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        value = await asyncio.to_thread(function, **arguments)
        return await value if inspect.iscoroutine(value) else value

    async def _settle(self, outcome: Any) -> Any:
        return await outcome

    async def _next(self, stream: Stream) -> pb.GenerateResponse | None:
        try:
            return await stream.read() or None
        except asyncio.CancelledError:
            # gRPC raises this for a cancelled call too, not only for a cancelled task.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return None
