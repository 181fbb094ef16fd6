"""One request and its response, between Tornado's event loop and a thread that may block."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

from tornado.http1connection import HTTP1Connection
from tornado.httputil import HTTPHeaders, HTTPMessageDelegate, ResponseStartLine

from edge0.server.http.call import LocalCall
from edge0.server.http.problems import HttpError, HungUpError
from edge0.server.options import ServerOptions

_GRACE_SECONDS = 2.0  # so that a stalled reader's turn fails, and says why, before it is cut off


class Exchange(HTTPMessageDelegate):
    """The body stays in the socket until `read` asks for it."""

    def __init__(
        self,
        connection: HTTP1Connection,
        options: ServerOptions,
        on_headers: Callable[["Exchange"], None],
    ) -> None:
        self.method = self.path = ""
        self.headers = HTTPHeaders()
        self.has_begun = False  # the response's status has been sent
        self.body_bytes = 0
        self._connection = connection
        self._options = options
        self._on_headers = on_headers
        self._loop = asyncio.get_running_loop()
        self.call = LocalCall(partial(_schedule, self._loop, connection.stream.close))
        self._may_read = self._loop.create_future()
        self._body: bytearray | None = None  # None: what arrives is dropped
        self._is_read = self._is_answered = False
        self._woken = threading.Event()

    # For the request's thread

    def read(self) -> bytes:
        limit = self._options.max_request_bytes
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and float(length) > limit):
            self._body = bytearray()
            self._wait_for(self._start_reading)
        body, self._body = self._body, None
        if body is None:
            raise HttpError(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                "request_too_large",
                f"the request has over {limit} bytes; send less, or raise --max-request-bytes",
            )
        return bytes(body)

    def begin(self, status: HTTPStatus, headers: dict[str, str], data: bytes) -> None:
        self.has_begun = True
        line = ResponseStartLine("HTTP/1.1", status, status.phrase)
        self._send(partial(self._connection.write_headers, line, HTTPHeaders(headers)), data)

    def write(self, data: bytes) -> None:
        self._send(self._connection.write, data)

    def close(self) -> None:
        self._body = None
        self.call.end()
        _schedule(self._loop, self._complete)

    def _send(self, write: Callable[[bytes], "asyncio.Future[None]"], data: bytes) -> None:
        def start() -> None:
            written = write(b"" if self.method == "HEAD" else data)
            written.add_done_callback(lambda _: self._woken.set())

        self._wait_for(start, self._options.write_timeout + _GRACE_SECONDS)

    def _wait_for(self, start: Callable[[], None], timeout: float | None = None) -> None:
        self._woken.clear()
        if self.call.is_active():
            _schedule(self._loop, start)
            if self._woken.wait(timeout) and self.call.is_active():
                return
        self.call.cancel()
        raise HungUpError

    # For the event loop

    def headers_received(self, start_line: Any, headers: HTTPHeaders) -> "asyncio.Future[None]":
        self.method, self.headers = start_line.method, headers
        self.path = unquote(start_line.path.partition("?")[0])
        self._connection.set_close_callback(self.on_connection_close)
        self._connection.stream.set_close_callback(self.on_connection_close)  # until it is read
        self._connection.stream.set_nodelay(True)
        self._on_headers(self)
        return self._may_read

    def data_received(self, chunk: bytes) -> None:
        if (body := self._body) is not None:
            body += chunk
            self.body_bytes = len(body)
            if len(body) > self._options.max_request_bytes:
                self._body = None
                self._woken.set()

    def finish(self) -> None:
        self._is_read = True
        if self._is_answered:
            self._connection.finish()
        elif self._connection.stream.closed():
            self.on_connection_close()
        elif self._body is not None:
            self._woken.set()

    def on_connection_close(self) -> None:
        self.call.end()
        self._woken.set()
        self._start_reading()

    def _start_reading(self) -> None:
        if not self._may_read.done():
            self._may_read.set_result(None)

    def _complete(self) -> None:
        """Most senders look for a refusal only once all is sent, so the rest is read first."""
        self._is_answered = True
        sender_waits = self.headers.get("Expect") == "100-continue" and not self._may_read.done()
        if self._is_read or sender_waits:
            self._connection.finish()
        self._start_reading()


def _schedule(loop: asyncio.AbstractEventLoop, work: Callable[[], None]) -> None:
    with suppress(RuntimeError):  # the loop has stopped, and closed every connection
        loop.call_soon_threadsafe(work)
