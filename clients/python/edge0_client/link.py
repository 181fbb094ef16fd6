"""Calls to the server under one policy: headers, timeout, readiness and recovery."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from google.protobuf.message import Message
from google.protobuf.wrappers_pb2 import Int32Value, StringValue

from edge0_client.channel import Metadata
from edge0_client.errors import (
    DeadlineExceededError,
    RuntimeEndedError,
    SessionInvalidError,
    UnavailableError,
)
from edge0_client.transport import SERVICE, Response, Transport

T = TypeVar("T")

_RETRIES = 2
_POLL_SECONDS = 0.05
_SERVING = 1


@dataclass(frozen=True)
class Link:
    transport: Transport
    timeout: float | None
    wait: bool
    recovery_timeout: float
    metadata: Metadata = ()

    async def call(
        self, request: Message, response_type: type[Response], timeout: float | None = None
    ) -> Response:
        path = f"/{SERVICE}/{type(request).__name__.removesuffix('Request')}"
        return await self.transport.call(
            path, request, response_type, timeout or self.timeout, self.metadata
        )

    async def ask(
        self, request: Message, response_type: type[Response], timeout: float | None = None
    ) -> Response:
        """A call that changes nothing, and so is repeated if the server restarts."""
        return await self.recovering(lambda: self.call(request, response_type, timeout))

    async def is_serving(self, service: str, timeout: float | None) -> bool:
        # These two have the wire format of the health messages, which saves a dependency.
        request = StringValue(value=service)
        status = await self.transport.call(
            "/grpc.health.v1.Health/Check", request, Int32Value, timeout, self.metadata
        )
        return status.value == _SERVING

    async def wait_until_ready(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        cause = "it does not answer"
        while (left := deadline - time.monotonic()) > 0:
            try:
                if await self.is_serving(SERVICE, left):
                    return
                cause = "it is starting or shutting down"
            except UnavailableError as error:
                cause = error.message
            except DeadlineExceededError:
                break
            await self.transport.sleep(_POLL_SECONDS)
        raise UnavailableError(
            f"{self.transport.address} is not ready after {timeout:g} s: {cause}"
        )

    async def recovering(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeats `attempt` after a restart of the server, or the loss of a session.

        A server that has never answered is not waited for: its address is probably wrong.
        """
        for _ in range(_RETRIES):
            try:
                with suppress(SessionInvalidError):
                    return await attempt()
            except UnavailableError as error:
                exists = self.transport.has_answered or isinstance(error, RuntimeEndedError)
                if not (exists and self.recovery_timeout):
                    raise
                await self.wait_until_ready(self.recovery_timeout)
        return await attempt()
