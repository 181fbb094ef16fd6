"""Cancel tokens, closed calls, busy and the queue."""

import subprocess
import sys

import grpc
import pytest

from edge0_client import edge0_pb2 as pb
from tests.server.calls import failure, read_failing, refusal, result_of
from tests.support.serving import wait_until

LONG_PROMPT = "x" * 120_000
ONE_TOKEN = {"max_tokens": 1}

_CLIENT = """
import sys
from tests.server.calls import connect
with connect(sys.argv[1]) as caller:
    caller.ask("x" * int(sys.argv[2]))
"""


def phase(caller, token):
    return pb.GenerationPhase.Name(caller.Progress(cancel_token=token).progress.phase)


def wait_for_prefill(caller):
    wait_until(lambda: caller.Progress().progress.computed_tokens)


def assert_prefill_stopped_and_stays(caller):
    caller.wait_for_load(running=0)
    stream = caller.stream(LONG_PROMPT, report_progress=True)
    progress = next(each.progress for each in stream if each.HasField("progress"))
    assert 0 < progress.reused_tokens < len(LONG_PROMPT)


def test_cancel_mid_answer_keeps_what_was_delivered(start, endless):
    caller = start(endless)
    stream, token = caller.start()
    responses = [next(stream)]
    assert caller.Cancel(cancel_token=token).state == pb.CANCEL_STATE_RUNNING
    responses += stream
    result = result_of(responses)
    assert result.stop_reason == pb.STOP_REASON_CANCELLED
    assert result.cancel_cause == pb.CANCEL_CAUSE_CALLER
    assert result.text == "".join(response.event.text for response in responses) != ""
    assert result.state_valid


def test_a_tokens_life(start, greeter):
    caller = start(greeter)
    token = caller.CreateCancelToken().cancel_token
    assert caller.Cancel(cancel_token=token).state == pb.CANCEL_STATE_PENDING
    result = caller.ask(cancel_token=token)
    assert (result.stop_reason, result.computed_tokens) == (pb.STOP_REASON_CANCELLED, 0)
    assert caller.Cancel(cancel_token=token).state == pb.CANCEL_STATE_FINISHED
    assert refusal(caller.ask, cancel_token=token).category == pb.ERROR_CATEGORY_INVALID_ARGUMENT
    assert caller.Cancel(cancel_token="made up").state == pb.CANCEL_STATE_UNKNOWN


@pytest.mark.parametrize("how", ["cancel", "close"])
def test_a_long_prefill_stops_and_is_reused(start, endless, how):
    caller = start(endless)
    stream, token = caller.start(LONG_PROMPT)
    wait_for_prefill(caller)
    caller.Cancel(cancel_token=token) if how == "cancel" else stream.cancel()
    assert_prefill_stopped_and_stays(caller)


def test_a_deadline_stops_a_prefill(start, endless):
    caller = start(endless)
    assert caller.ask(LONG_PROMPT[:100], overrides=ONE_TOKEN).generated_tokens == 1
    failed = failure(caller.ask, text=LONG_PROMPT, timeout=0.5)
    assert failed.code() is grpc.StatusCode.DEADLINE_EXCEEDED
    wait_until(lambda: caller.Status().totals.turns == 2)
    assert_prefill_stopped_and_stays(caller)


def test_a_dead_client_stops_its_prefill(start, endless, pytestconfig):
    caller = start(endless)
    command = [sys.executable, "-c", _CLIENT, caller.server.address, str(len(LONG_PROMPT))]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath) as client:
        wait_for_prefill(caller)
        client.kill()
    assert_prefill_stopped_and_stays(caller)


@pytest.mark.parametrize("how", ["cancel", "close"])
def test_stop_then_send_is_never_busy(start, endless, how):
    caller = start(endless)
    session = caller.CreateSession().session
    for _ in range(30):
        stream, token = caller.start(session=session)
        caller.Cancel(cancel_token=token) if how == "cancel" else stream.cancel()
        assert caller.ask(session=session, overrides=ONE_TOKEN).generated_tokens == 1


def test_busy_comes_at_once_and_leaves_the_token_unused(start, endless):
    caller = start(endless)
    running, _ = caller.start()
    token = caller.CreateCancelToken().cancel_token
    messages, failed = read_failing(caller.stream(cancel_token=token))
    assert (messages, failed.code()) == ([], grpc.StatusCode.ABORTED)
    running.cancel()
    assert caller.ask(cancel_token=token, overrides=ONE_TOKEN, wait=True).generated_tokens == 1


def test_refused_callers_and_old_tokens_leave_the_running_turn_alone(start, endless):
    caller = start(endless)
    finished, old_token = caller.start(overrides=ONE_TOKEN)
    result_of(finished)
    running, token = caller.start(session=(session := caller.CreateSession().session))
    caller.Cancel(cancel_token=old_token)
    for fields in ({}, {"cancel_token": token}, {"cancel_token": token, "wait": True}):
        caller.stream(**fields).cancel()
        caller.stream(LONG_PROMPT, timeout=0.01, **fields).exception()
        failure(caller.ask, **fields)
    caller.ReleaseSession(session=session)
    assert result_of(running).cancel_cause == pb.CANCEL_CAUSE_RELEASE  # the first cause stays


def test_the_queue_is_first_in_first_out_and_bounded(start, endless):
    caller = start(endless, max_queue=2)
    running, _ = caller.start()
    tokens = [caller.CreateCancelToken().cancel_token for _ in range(2)]
    queued = []
    for token in tokens:
        queued.append(caller.stream(cancel_token=token, wait=True))
        caller.wait_for_load(running=1, waiting=len(queued))
    assert refusal(caller.ask, wait=True).category == pb.ERROR_CATEGORY_BUSY
    running.cancel()
    assert next(queued[0]).started.cancel_token == tokens[0]
    assert phase(caller, tokens[1]) == "GENERATION_PHASE_QUEUED"
    caller.Cancel(cancel_token=tokens[0])
    assert result_of(queued[0]).request_summary.queue_seconds > 0
    assert next(queued[1]).started.cancel_token == tokens[1]


def test_a_closed_call_leaves_the_queue(start, endless):
    caller = start(endless)
    _running = caller.start()
    queued = caller.stream(cancel_token=caller.CreateCancelToken().cancel_token, wait=True)
    caller.wait_for_load(running=1, waiting=1)
    queued.cancel()
    caller.wait_for_load(running=1, waiting=0)


def test_parallel_turns_are_cancelled_one_by_one(start, endless):
    caller = start(endless, parallel=2)
    (first, _), (_second, token) = caller.start(), caller.start()
    assert refusal(caller.ask).category == pb.ERROR_CATEGORY_BUSY
    first.cancel()
    caller.wait_for_load(running=1)
    assert caller.Cancel(cancel_token=token).state == pb.CANCEL_STATE_RUNNING
