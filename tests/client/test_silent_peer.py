"""A peer whose network vanishes: the connection stays open, and nothing comes any more."""

import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from edge0.server import server as server_module
from edge0_client import Client, UnavailableError, transport
from edge0_client.channel import channel_options
from tests.support.scripted_model import PLAIN_TEMPLATE, scripted_model
from tests.support.serving import serve, wait_until

SPEED_UP = 10
PATIENCE = 30  # far beyond the shortened waits, and short of the minute that gRPC takes by itself


@contextmanager
def relay(address):
    """Gives its address, and an event that makes it drop all bytes of its one connection."""
    silent, closing = threading.Event(), threading.Event()
    host, _, port = address.rpartition(":")

    def forward(listener):
        with listener.accept()[0] as near, socket.create_connection((host, port)) as far:
            other = {near: far, far: near}
            while not closing.is_set():
                for side in select.select(list(other), [], [], 0.05)[0]:
                    data = b""
                    with suppress(ConnectionError):
                        data = side.recv(1 << 16)
                    if not data:
                        del other[side]  # the far side must not learn of that either
                    elif not silent.is_set():
                        other[side].sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=forward, args=[listener], daemon=True).start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}", silent
        finally:
            closing.set()


def shortened(options):
    return {k: v // SPEED_UP if k.endswith("_ms") else v for k, v in dict(options).items()}


def test_the_waits_of_each_side_add_up_to_forty_seconds():
    for options in server_module._CHANNEL_OPTIONS, dict(channel_options("localhost:1")):
        assert options["grpc.keepalive_time_ms"] + options["grpc.http2.ping_timeout_ms"] == 40_000


def test_both_sides_give_up_on_a_silent_peer(monkeypatch, tmp_path):
    monkeypatch.setattr(
        server_module, "_CHANNEL_OPTIONS", shortened(server_module._CHANNEL_OPTIONS)
    )
    monkeypatch.setattr(
        transport, "channel_options", lambda to: list(shortened(channel_options(to)).items())
    )
    model = scripted_model(
        tmp_path / "endless.gguf", ["a", "b"], template=PLAIN_TEMPLATE, loop=True, context=1 << 20
    )
    with (
        ThreadPoolExecutor() as pool,
        serve(model, context=1 << 20, write_timeout=1000) as server,
        Client(server.address) as observer,
        relay(server.address) as (address, silent),
        Client(address, recovery_timeout=0) as client,
        observer.chat().stream("Hold the only place"),
    ):
        # A call that waits in the queue is silent, as a long prefill is.
        waiting = pool.submit(client.chat().send, "Hi")
        wait_until(lambda: observer.progress().waiting == 1)
        silent.set()
        wait_until(lambda: observer.progress().waiting == 0, PATIENCE)
        assert observer.progress().running == 1
        assert isinstance(waiting.exception(PATIENCE), UnavailableError)
