"""Whatever callers send, the process stays within its margin, and gives the memory back."""

import select
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from benchmarks.large_requests import NEAR_LIMIT
from benchmarks.machine import peak_memory
from edge0.engine.settings.runtime import PROCESS_MARGIN
from tests.http.clients import CHAT, HI, Clients
from tests.http.large_bodies import SHAPES, body
from tests.server.calls import connect
from tests.support.serving import WITH_HTTP, ServerProcess, wait_until

MIB = 1 << 20


@pytest.fixture(scope="module")
def process(thinker):
    with ServerProcess("--model", thinker, *WITH_HTTP) as server:
        yield server


@pytest.fixture
def clients(process):
    """Checks the peak during the test, and what is left after it."""
    clients, pid = Clients(process.http_address), process.process.pid
    clients.send(
        CHAT, {"messages": HI, "response_format": {"type": "json_object"}, "max_tokens": 1}
    )
    before = psutil.Process(pid).memory_info().rss
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # starts a new peak
    yield clients
    with connect(process.address) as caller:
        wait_until(lambda: caller.Status().requests.held_bytes == 0)
        assert peak_memory(pid) < PROCESS_MARGIN + caller.ledger_bytes()
    assert psutil.Process(pid).memory_info().rss < before + 20 * MIB


@pytest.mark.parametrize("shape", SHAPES)
def test_one_large_body_is_refused(clients, shape):
    assert clients.send(*body(shape, NEAR_LIMIT)).status == 400


def test_many_large_bodies_at_once_are_refused_or_busy(clients):
    request = body("html", NEAR_LIMIT)
    with ThreadPoolExecutor(48) as pool:
        assert set(pool.map(lambda _: clients.send(*request).status, range(48))) <= {400, 429}


def test_senders_that_stall_lose_their_connections_and_hold_up_no_health(start, greeter):
    clients = start(greeter)
    clients.server._intake._heavy_reads._patience = 0.2
    address = clients.server.http.address
    head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    stalled = [socket.create_connection((address.host, address.port), 60) for _ in range(4)]
    for each in stalled:
        each.sendall(f"{head}Content-Length: 99\r\n\r\n{{".encode())
    assert clients.send("/health").status == 200
    assert clients.send(CHAT, {"messages": HI}).status == 200
    assert select.select(stalled, [], [], 60)[0]
    for each in stalled:
        each.close()
