"""Queueing, hanging up, stalling, failing in mid-stream, and shutting down."""

import json
import logging
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.request import ProxyHandler, build_opener

import anthropic
import openai
import pytest

from edge0.server import Server, ServerOptions
from edge0.server.http import listener, writing
from tests.http.clients import CHAT, HI, JSON, Answer, Clients, answer_of
from tests.support.serving import WITH_HTTP, ServerProcess, wait_until

TURNS = {
    CHAT: {"messages": HI},
    "/v1/completions": {"prompt": "Hi", "max_tokens": 10**6},
    "/v1/responses": {"input": "Hi"},
    "/v1/messages": {"messages": HI},
}
SHORT = {"messages": HI, "max_tokens": 2}
ANY = "127.0.0.1:0"


def is_idle(clients):
    clients.grpc.wait_for_load(running=0)
    return wait_until(lambda: clients.grpc.Status().requests.held_bytes == 0)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", TURNS)
def test_hanging_up_cancels_a_turn_that_runs_or_waits(start, endless, caplog, path, stream):
    caplog.set_level(logging.INFO, "edge0")
    clients, body = start(endless), TURNS[path] | {"stream": stream}
    with clients.sending(path, body):
        clients.grpc.wait_for_load(running=1)
        with clients.sending(path, body):
            clients.grpc.wait_for_load(running=1, waiting=1)
        clients.grpc.wait_for_load(running=1, waiting=0)
    assert is_idle(clients)

    def causes():
        return [each.fields["cancel_cause"] for each in caplog.records if each.message == "turn"]

    wait_until(lambda: len(causes()) == 2)
    assert causes() == ["caller", "caller"]


def test_hanging_up_takes_a_score_out_of_the_queue(start, endless):
    clients = start(endless)
    running, _ = clients.grpc.start()
    with clients.sending("/v1/completions", {"prompt": "Hi", "echo": True, "logprobs": 1}):
        clients.grpc.wait_for_load(running=1, waiting=1)
    clients.grpc.wait_for_load(running=1, waiting=0)
    running.cancel()
    assert is_idle(clients)


def test_requests_wait_their_turn_until_the_queue_is_full(start, endless):
    clients = start(endless, max_queue=1)
    running, token = clients.grpc.start()
    with clients.sending(CHAT, SHORT) as waiting:
        clients.grpc.wait_for_load(running=1, waiting=1)
        refused = clients.send(CHAT, SHORT)
        assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
        clients.grpc.Cancel(cancel_token=token)
        assert answer_of(waiting).json["choices"][0]["message"]["content"] == "a" * 200 + "b" * 200
    running.cancel()


def test_a_reader_that_stalls_loses_its_place(start, endless):
    clients = start(endless, write_timeout=0.05)
    with clients.sending(
        CHAT, {"messages": HI, "stream": True, "top_logprobs": 20, "logprobs": True}
    ):
        clients.grpc.wait_for_load(running=1)
        assert is_idle(clients)


def test_a_failure_in_mid_stream_raises_in_each_sdk(start, endless):
    clients = start(endless)
    for module, ask in (
        (openai, lambda **more: clients.openai.chat.completions.create(messages=HI, **more)),
        (openai, lambda **more: clients.openai.responses.create(input="Hi", **more)),
        (
            anthropic,
            lambda **more: clients.anthropic.messages.create(messages=HI, max_tokens=10**5, **more),
        ),
    ):
        stream = ask(model="endless", stream=True)
        next(stream)
        clients.grpc.UnloadModel(model="endless", wait=True)
        with pytest.raises(module.APIError, match=r"cancelled \(unload\)"):
            list(stream)
        clients.grpc.LoadModel(model="endless")


def test_a_silent_stream_shows_that_it_lives(start, caller, monkeypatch):
    monkeypatch.setattr(writing, "_SILENT_SECONDS", 0)
    clients = start(caller)
    assert b"\n\n: working\n\n" in clients.send(CHAT, SHORT | {"stream": True}).data
    with clients.anthropic.messages.stream(model="", **SHORT) as stream:
        assert stream.get_final_message().stop_reason == "max_tokens"


def test_one_connection_serves_many_requests(start, greeter):
    with start(greeter).sending("/health", method="HEAD") as connection:
        assert answer_of(connection)[::2] == (200, b"")
        port = connection.sock.getsockname()
        for path, stream, status in ((CHAT, True, 200), ("/absent", True, 404), (CHAT, False, 200)):
            connection.request("POST", path, json.dumps(SHORT | {"stream": stream}), JSON)
            assert answer_of(connection).status == status
        assert connection.sock.getsockname() == port


def test_silent_connections_shut_no_one_out(start, greeter, monkeypatch):
    monkeypatch.setattr(listener, "MAX_CONNECTIONS", 4)
    clients = start(greeter)
    address = clients.server.http.address
    with ExitStack() as stack:
        silent = [
            stack.enter_context(socket.create_connection((address.host, address.port), 60))
            for _ in range(6)
        ]
        assert clients.send(CHAT, SHORT).status == 200
        assert silent[0].recv(1) == b""


def test_the_command_serves_counts_and_drains(endless):
    options = *WITH_HTTP, "--metrics-listen", ANY
    limits = "--context", 1 << 17, "--prefill-chunk", 64, "--drain-timeout", 0.3
    with (
        ServerProcess("--model", endless, *options, *limits) as server,
        ThreadPoolExecutor() as pool,
    ):
        clients = Clients(server.http_address)
        secret = {"messages": [{"role": "user", "content": "secret"}], "max_tokens": 1}
        assert clients.send(CHAT, secret).status == 200
        assert clients.send(CHAT, {"secret": 1}).status == 400
        url = f"http://{server.wait_for('listening')['metrics']}"
        metrics = build_opener(ProxyHandler({})).open(url).read().decode()
        assert 'edge0_turns_total{stop_reason="length"} 1.0' in metrics
        assert 'edge0_refusals_total{category="unsupported"} 1.0' in metrics

        with clients.sending("/v1/responses", {"input": "Hi", "stream": True}) as running:
            reading = pool.submit(running.getresponse().read)
            server.process.terminate()
            server.wait_for("draining")
            *_, error, failed = Answer(200, {}, reading.result()).events
        assert (error["code"], failed["response"]["status"]) == ("runtime_ended", "failed")
        assert server.process.wait() == 0
        assert "secret" not in server.stderr()
        assert {line["level"] for line in server.log()} == {"info"}


def test_health_and_requests_wait_for_the_models(greeter):
    with Server(ServerOptions(listen=ANY, http_listen=ANY, models=[str(greeter)])) as server:
        clients = Clients(server.http.address)
        assert (clients.send("/health").status, clients.send(CHAT, SHORT).status) == (503, 503)
        server.load().result()
        assert (clients.send("/health").status, clients.send(CHAT, SHORT).status) == (200, 200)


def test_a_server_without_http_does_not_import_it():
    code = (
        "import sys; from edge0.server import Server, ServerOptions\n"
        f"Server(ServerOptions(listen={ANY!r})).stop()\n"
        "assert not {'tornado', 'msgspec'} & sys.modules.keys()"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
