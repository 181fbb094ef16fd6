"""The sockets: Tornado's HTTP/1.1 server on a thread of its own, and a thread for each request."""

import asyncio
import logging
import socket
import ssl
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPServerConnectionDelegate
from tornado.netutil import bind_sockets

from edge0.server.address import TcpAddress, binding
from edge0.server.http.exchange import Exchange
from edge0.server.options import ServerOptions

MAX_CONNECTIONS = 512  # half of the files that a process may usually open
_HEADER_BYTES = 16 << 10  # and as much of a body is read before it is asked for
_DROPPED_BYTES = 64 << 20  # read beyond the limit, so that the sender gets to see its refusal
_IDLE_SECONDS = 120  # longer than clients and proxies keep a connection that they do not use
# As over gRPC, a caller whose machine has gone is found after 40 seconds.
_KEEPALIVE = {"TCP_KEEPIDLE": 20, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}


class Listener(HTTPServerConnectionDelegate):
    def __init__(
        self,
        address: TcpAddress,
        tls: ssl.SSLContext | None,
        options: ServerOptions,
        serve: Callable[[Exchange], None],
    ) -> None:
        with binding(address, "http_listen"):
            sockets = bind_sockets(address.port, address.host, backlog=MAX_CONNECTIONS)
        self.address = address.bound_to(sockets[0].getsockname()[1])
        logging.getLogger("tornado.general").disabled = True  # it quotes what callers send
        self._options = options
        self._serve = serve
        # Each connection's request, if it has one. The one that has waited longest is first.
        self._connections: dict[Any, Future[None] | None] = {}
        self._server = HTTPServer(
            self,
            ssl_options=tls,
            chunk_size=_HEADER_BYTES,
            max_header_size=_HEADER_BYTES,
            idle_connection_timeout=_IDLE_SECONDS,
            max_body_size=options.max_request_bytes + _DROPPED_BYTES,
        )
        self._loop = asyncio.new_event_loop()
        self._loop.call_soon(self._server.add_sockets, list(map(_with_keepalive, sockets)))
        self._thread = threading.Thread(target=self._loop.run_forever, name="edge0-http-loop")
        self._thread.start()

    def stop(self, grace: float) -> None:
        """Open requests have `grace` seconds to end."""
        if self._loop.is_closed():
            return
        self._loop.call_soon_threadsafe(self._server.stop)
        wait(filter(None, self._connections.copy().values()), grace)
        asyncio.run_coroutine_threadsafe(self._server.close_all_connections(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def start_request(self, server_conn: Any, request_conn: Any) -> Exchange:
        self._connections.pop(server_conn, None)
        self._connections[server_conn] = None
        if len(self._connections) > MAX_CONNECTIONS:
            self._close_longest_idle()
        return Exchange(request_conn, self._options, partial(self._dispatch, server_conn))

    def on_close(self, server_conn: Any) -> None:
        self._connections.pop(server_conn, None)

    def _dispatch(self, connection: Any, exchange: Exchange) -> None:
        """A thread that stayed would keep its cache of freed blocks, which pin the heap's pages."""
        thread = ThreadPoolExecutor(1, "edge0-http")
        self._connections[connection] = thread.submit(self._serve, exchange)
        thread.shutdown(wait=False)

    def _close_longest_idle(self) -> None:
        """So connections that send nothing shut no one out. The newest has no request yet."""
        idle = next(each for each, work in self._connections.items() if not work or work.done())
        del self._connections[idle]
        idle.stream.close()


def _with_keepalive(listening: socket.socket) -> socket.socket:
    """Its connections inherit the options."""
    listening.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):
            listening.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return listening
