"""Many mixed calls from many clients against one server process, over gRPC and HTTP."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil
import pytest

from edge0_client import edge0_pb2 as pb
from tests.http.clients import CHAT, Clients
from tests.server.calls import SMALL_WINDOW, connect, error_in, result_of
from tests.support.serving import WITH_HTTP, ServerProcess, wait_until

CLIENTS = 32
ROUNDS = 4
ACTIONS = 80  # for each client and round: 10,240 in all, of one call or more
MAX_REQUEST = 100_000


def answer(caller, rng):
    settings = {"max_tokens": rng.randint(1, 20), "logprobs": rng.random() < 0.3}
    responses = list(caller.stream(prompt(rng), overrides=settings, wait=rng.random() < 0.7))
    result = result_of(responses)
    assert "".join(response.event.text for response in responses) == result.text
    return ending(result)


def cancel(caller, rng):
    token = caller.CreateCancelToken().cancel_token
    stream = caller.stream(prompt(rng), cancel_token=token, wait=True)
    if rng.random() < 0.5:
        next(stream)
    caller.Cancel(cancel_token=token)
    return ending(result_of(stream))


def disconnect(caller, rng):
    with connect(caller.address) as doomed:
        stream = doomed.stream(prompt(rng), wait=True)
        if rng.random() < 0.5:
            next(stream)
    return "disconnected"


def stall(caller, rng):
    with connect(caller.address, SMALL_WINDOW) as stalling:
        stream = stalling.stream(prompt(rng), wait=True)
        first = next(stream)
        token = first.started.cancel_token
        wait_until(lambda: caller.Progress(cancel_token=token).progress.input_tokens == 0)
        return ending(result_of([first, *stream]))


def use_session(caller, rng):
    session = caller.CreateSession(wait=True).session
    try:
        caller.ask(prompt(rng), session=session, overrides={"max_tokens": 3}, wait=True)
        caller.ResetConversation(session=session, wait=True)
    finally:
        caller.ReleaseSession(session=session)
    return "session"


def send_invalid(caller, rng):
    bad = {"overrides": {"top_p": 7}}, {"session": "?"}, {"input": {}}, {"text": "x" * 5000}
    caller.ask(**rng.choice(bad))
    pytest.fail("an invalid request was accepted")


def send_oversized(caller, rng):
    with pytest.raises(grpc.RpcError) as caught:
        caller.ask("x" * MAX_REQUEST)
    assert caught.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
    return "oversized"


def look(caller, rng):
    ledger = caller.Status().memory.ledger
    assert sum(part.current_bytes for part in ledger.by_purpose) == ledger.current_bytes
    return caller.health()


def reload(caller, rng):
    caller.UnloadModel(model="endless", wait=True)
    caller.LoadModel(model="endless", wait=True)
    return "reloaded"


def http_turn(rng, limit):
    """The path and body of a turn in one of the dialects."""
    text = prompt(rng)
    messages = [{"role": "user", "content": text}]
    path, body = rng.choice(
        [
            (CHAT, {"messages": messages, "max_tokens": limit, "logprobs": rng.random() < 0.3}),
            ("/v1/completions", {"prompt": text, "max_tokens": limit, "echo": True, "logprobs": 1}),
            ("/v1/responses", {"input": text, "max_output_tokens": limit}),
            ("/v1/messages", {"messages": messages, "max_tokens": limit}),
        ]
    )
    return path, body | {"stream": rng.random() < 0.5}


def answer_over_http(caller, rng):
    answer = caller.http.send(*http_turn(rng, rng.randint(1, 20)))
    assert b"backend_error" not in answer.data
    assert b"a" * 200 in answer.data or b'"error"' in answer.data
    return f"HTTP {answer.status}"


def hang_up(caller, rng):
    with caller.http.sending(*http_turn(rng, 10**6)):
        time.sleep(rng.random() * 0.05)
    return "hung up"


def send_invalid_over_http(caller, rng):
    path, body = http_turn(rng, 1)
    bad = body | {"top_p": 7}, body | {"images": 1}, b"{", b" " * (MAX_REQUEST + 1)
    return f"HTTP {caller.http.send(path, rng.choice(bad)).status}"


WEIGHTS = {
    answer: 300,
    cancel: 100,
    disconnect: 50,
    stall: 10,
    use_session: 60,
    send_invalid: 100,
    send_oversized: 30,
    look: 300,
    reload: 4,
    answer_over_http: 200,
    hang_up: 60,
    send_invalid_over_http: 60,
}


def ending(result):
    if result.error_stage:
        return pb.ErrorStage.Name(result.error_stage)
    return pb.StopReason.Name(result.stop_reason)


def prompt(rng):
    return rng.choice("abc") * rng.randint(1, 200)


def run_client(server, seed):
    rng, outcomes = random.Random(seed), Counter()
    with connect(server.address) as caller:
        caller.address, caller.http = server.address, Clients(server.http_address)
        for action in rng.choices(list(WEIGHTS), WEIGHTS.values(), k=ACTIONS):
            try:
                outcomes[action(caller, rng)] += 1
            except grpc.RpcError as failed:  # error_in fails for a deadline or a broken connection
                outcomes[pb.ErrorCategory.Name(error_in(failed).category)] += 1
    return outcomes


@pytest.mark.system
@pytest.mark.timeout(600)
def test_soak(endless):
    limits = ("--parallel", 2, "--write-timeout", 0.05, "--max-request-bytes", MAX_REQUEST)
    with (
        ServerProcess("--model", endless, "--context", 2048, *limits, *WITH_HTTP) as server,
        connect(server.address) as caller,
        ThreadPoolExecutor(CLIENTS) as clients,
    ):
        process, baseline = psutil.Process(server.process.pid), caller.ledger_bytes()
        outcomes, threads, memory = Counter(), [], []
        for number in range(ROUNDS):
            seeds = range(number * CLIENTS, (number + 1) * CLIENTS)
            for counts in clients.map(run_client, [server] * CLIENTS, seeds):
                outcomes += counts
            caller.wait_for_load(running=0, waiting=0)
            wait_until(lambda: caller.Status().requests.held_bytes == 0)
            assert caller.Status().sessions == 0
            reload(caller, None)  # drops the server's own sessions
            assert caller.ledger_bytes() == baseline
            threads.append(process.num_threads())
            memory.append(process.memory_info().rss >> 20)
        print(outcomes, f"threads: {threads}", f"MiB: {memory}", sep="\n")
        server.process.terminate()
        assert server.process.wait() == 0
        assert {line["level"] for line in server.log()} == {"info"}

    assert outcomes.total() == CLIENTS * ROUNDS * ACTIONS
    assert outcomes.keys() >= {"STOP_REASON_CANCELLED", "ERROR_STAGE_DELIVERY", "reloaded"}
    assert outcomes.keys() >= {"HTTP 200", "HTTP 400", "HTTP 413", "hung up"}
    faults = {"ERROR_CATEGORY_BACKEND_ERROR", "ERROR_STAGE_FORWARD", "ERROR_STAGE_SAMPLING"}
    assert not outcomes.keys() & {*faults, "HTTP 500"}
    assert threads[-1] <= threads[0] + CLIENTS // 2
    assert memory[-1] <= memory[1] + 10  # the first rounds fill the tables of remembered ids
