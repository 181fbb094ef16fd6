"""Whatever callers send, the process stays within its margin, and gives the memory back."""

import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import psutil
import pytest

from benchmarks.large_requests import NEAR_LIMIT, generate, request, send, unary, words
from benchmarks.machine import peak_memory
from edge0.engine.settings.runtime import PROCESS_MARGIN
from edge0.text import Chat
from edge0_client import edge0_pb2 as pb
from tests.server.calls import SERVICE, chat, connect, refusal
from tests.support.scripted_model import scripted_model
from tests.support.serving import ServerProcess, wait_until

MIB = 1 << 20
REFUSED = {"INVALID_ARGUMENT", "CAPACITY_EXCEEDED", "RESOURCE_EXHAUSTED"}


class Measured:
    def __init__(self, process, caller):
        self.pid, self.caller = process.pid, caller

    def send(self, method, data, **options):
        return send(self.caller.channel, method, data, **options)

    def flood(self, count, method, data, **options):
        with ThreadPoolExecutor(count) as pool:
            return Counter(pool.map(lambda _: self.send(method, data, **options), range(count)))

    def resident(self):
        return psutil.Process(self.pid).memory_info().rss


@pytest.fixture(scope="module")
def process(models):
    path = scripted_model(models / "roomy.gguf", ["a" * 200, "b" * 200], context=8192, loop=True)
    with ServerProcess("--model", path, "--write-timeout", 100) as server:
        yield server


@pytest.fixture
def server(process):
    """Checks the peak during the test, and what is left after it."""
    with connect(process.address) as caller:
        measured = Measured(process.process, caller)
        caller.ask(overrides={"max_tokens": 2, "json_schema": "{}"})
        before = measured.resident()
        Path(f"/proc/{measured.pid}/clear_refs").write_text("5")  # starts a new peak
        yield measured
        wait_until(lambda: caller.Status().requests.held_bytes == 0)
        assert peak_memory(measured.pid) < PROCESS_MARGIN + caller.ledger_bytes()
        assert measured.resident() < before + 20 * MIB


@pytest.mark.parametrize("size", [NEAR_LIMIT, 15 * MIB])
@pytest.mark.parametrize("shape", ["html", "empty messages", "counted tools", "long name", "noise"])
def test_one_large_request_is_refused(server, shape, size):
    assert server.send(*request(shape, size)) in REFUSED


@pytest.mark.parametrize("shape", ["counted html", "rendered words", "tokenized words", "tokens"])
def test_inspection_of_a_large_input_stays_within_the_margin(server, shape):
    assert server.send(*request(shape, 500_000)) == "OK"
    assert server.send(*request(shape, NEAR_LIMIT)) in {"OK", *REFUSED}


def test_refused_requests_leave_nothing_behind(server):
    sizes = []
    for _ in range(12):
        assert server.send(*request("words", NEAR_LIMIT)) == "CAPACITY_EXCEEDED"
        sizes.append(server.resident())
    assert sizes[-1] < sizes[1] + 6 * MIB


@pytest.mark.parametrize(
    ("count", "shape", "size"),
    [(64, "words", 250_000), (48, "words", NEAR_LIMIT), (48, "words", 16 * MIB)],
)
def test_many_large_prompts_at_once_are_refused_or_busy(server, count, shape, size):
    assert server.flood(count, *request(shape, size)).keys() <= {"BUSY", *REFUSED}


@pytest.mark.system
def test_valid_turns_with_large_schemas_wait_as_bytes(server):
    running, _ = server.caller.start(overrides={"max_tokens": 8000, "top_logprobs": 20})
    with ThreadPoolExecutor(1) as pool:
        flood = pool.submit(server.flood, 64, *request("enum", 117_000))
        wait_until(lambda: server.caller.Progress().waiting == 64 or flood.done())
        assert server.caller.Status().requests.held_bytes > 64 * 110_000 or flood.done()
        running.cancel()
    assert flood.result() == {"OK": 64}


def test_a_compressed_request_is_bounded_as_it_unfolds(server):
    call = server.caller.channel.unary_stream(f"/{SERVICE}/Generate")
    with pytest.raises(grpc.RpcError) as caught:
        list(call(bytes(200 * MIB), compression=grpc.Compression.Gzip))
    assert caught.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED


def test_a_request_far_above_the_limit_is_never_read(server):
    assert server.send("Generate", bytes(200 * MIB)) == "RESOURCE_EXHAUSTED"


def test_the_defaults_of_sessions_are_bounded_together(start, tiny_model):
    caller = start(tiny_model("llama", vocab_size=49_152))
    biases = {"logit_bias": dict.fromkeys(range(49_000), 1)}
    first = caller.CreateSession(defaults=biases).session
    assert refusal(caller.CreateSession, defaults=biases).field == "defaults"
    caller.CreateSession(defaults={"json_schema": json.dumps({"type": "string"})})
    caller.ReleaseSession(session=first)
    caller.CreateSession(defaults=biases)


def test_a_call_that_has_ended_is_not_rendered(start, greeter, monkeypatch):
    caller, free, rendered = start(greeter), threading.Event(), []
    render = Chat.render

    def held(*arguments):
        rendered.append(True)
        free.wait(60)
        return render(*arguments)

    monkeypatch.setattr(Chat, "render", held)
    first = caller.stream()
    wait_until(lambda: rendered)
    late = Measured(psutil.Process(), caller)
    assert late.flood(16, *generate(words(200_000)), timeout=0.3) == {"DEADLINE_EXCEEDED": 16}
    assert late.send(*unary("CountTokens", input=chat("Hi")), timeout=0.1) == "DEADLINE_EXCEEDED"
    assert caller.Cancel(cancel_token="?").state == pb.CANCEL_STATE_UNKNOWN
    assert caller.health() == "SERVING"
    wait_until(lambda: caller.Status().requests.waiting_calls == 0)
    free.set()
    assert list(first)[-1].result.value.text
    assert len(rendered) == 1


def test_senders_that_stall_lose_their_calls_and_hold_up_no_status(start, greeter):
    caller, free = start(greeter), threading.Event()

    def never():
        free.wait(60)
        yield from ()

    call = caller.channel.stream_stream(f"/{SERVICE}/Generate")
    stalled = [call(never()) for _ in range(4)]
    wait_until(lambda: caller.Status().requests.waiting_calls)
    assert caller.ask(wait=True).text == "Hello, wörld"
    assert any(each.done() and each.code() is grpc.StatusCode.CANCELLED for each in stalled)
    free.set()


def test_the_largest_context_and_128_tools_go_through(start, models):
    context = 262_144
    caller = start(scripted_model(models / "long.gguf", ["a"], context=context), context=context)
    described = {"type": "string", "description": words(200)}
    schema = json.dumps({"properties": dict.fromkeys("abcd", described)})
    tools = [
        {"name": f"t{n}", "description": words(300), "parameters_json": schema} for n in range(128)
    ]
    input = chat(words(70_000)) | {"tools": tools}
    assert 0.9 * context < caller.CountTokens(input=input).input_tokens < context
    stream = caller.stream(input=input, report_progress=True)
    assert next(stream).HasField("started")
    assert next(stream).progress.pending_tokens > 0.9 * context
