"""Stalled readers, abandoned streams, health watches and keepalives."""

import threading
from contextlib import suppress

import grpc

from edge0.server import health, streams
from edge0.server.outbox import CAPACITY
from edge0_client import edge0_pb2 as pb
from tests.server.calls import SMALL_WINDOW, connect, failure, next_health, result_of
from tests.support.serving import wait_until

ONE_TOKEN = {"max_tokens": 1}


def turn_threads():
    return [thread for thread in threading.enumerate() if thread.name == "edge0-turn"]


def test_a_stalled_reader_fails_its_turn_and_keeps_its_session(start, endless):
    caller = start(endless, write_timeout=0.1)
    session = caller.CreateSession().session
    with connect(caller.server.address, SMALL_WINDOW) as stalling:
        stream, _ = stalling.start(session=session)
        caller.wait_for_load(running=0)
        assert caller.ask(session=session, overrides=ONE_TOKEN).generated_tokens == 1
        result = result_of(stream)
    assert (result.stop_reason, result.error_stage) == (
        pb.STOP_REASON_FAILED,
        pb.ERROR_STAGE_DELIVERY,
    )
    assert result.state_valid
    assert result.generated_tokens < 4 * CAPACITY


def test_a_stalled_reader_holds_up_neither_cancel_nor_other_turns(start, endless):
    caller = start(endless, parallel=2)
    with connect(caller.server.address, SMALL_WINDOW) as stalling:
        stream, token = stalling.start()
        wait_until(lambda: caller.Status().progress.generated_tokens > CAPACITY)
        assert caller.ask(overrides={"max_tokens": 4 * CAPACITY}).generated_tokens == 4 * CAPACITY
        assert caller.Cancel(cancel_token=token).state == pb.CANCEL_STATE_RUNNING
        caller.wait_for_load(running=0)
        responses = list(stream)
    result = result_of(responses)
    assert result.generated_tokens < 4 * CAPACITY
    assert "".join(response.event.text for response in responses) == result.text


def test_only_so_many_unread_streams_are_kept(start, endless, monkeypatch):
    monkeypatch.setattr(streams, "MAX_UNREAD", 1)
    caller = start(endless, write_timeout=0.05)
    with connect(caller.server.address, SMALL_WINDOW) as stalling:
        stalled = []
        for _ in range(2):
            stalled.append(stalling.start()[0])
            wait_until(lambda: not turn_threads())
        caller.ask(overrides=ONE_TOKEN)
        assert failure(lambda: list(stalled[0])).code() is grpc.StatusCode.CANCELLED
        assert result_of(stalled[1]).error_stage == pb.ERROR_STAGE_DELIVERY


def test_abandoned_streams_leak_nothing(start, endless):
    caller = start(endless)
    session = caller.CreateSession().session
    baseline, threads = caller.ledger_bytes(), threading.active_count()
    for count in range(100):
        stream, _ = caller.start(session=session, wait=True)
        if count % 2:
            next(stream)
        stream.cancel()
    wait_until(lambda: not turn_threads())
    assert threading.active_count() < threads + 20  # the pool keeps a few
    assert caller.ask(session=session, overrides=ONE_TOKEN).generated_tokens == 1
    caller.ReleaseSession(session=session)
    assert caller.ledger_bytes() == baseline


def test_short_calls_answer_beside_watches_a_full_queue_and_a_prefill(start, endless):
    caller = start(endless)
    watches = [caller.watch() for _ in range(60)]
    assert {next_health(watch) for watch in watches} == {"SERVING"}
    _running, token = caller.start("x" * 120_000)
    _queued = [caller.stream(wait=True) for _ in range(64)]
    caller.wait_for_load(running=1, waiting=64)
    assert caller.health() == "SERVING"
    assert caller.Status().progress.phase == pb.GENERATION_PHASE_PREFILL
    assert caller.Cancel(cancel_token=token).state == pb.CANCEL_STATE_RUNNING


def test_watches_may_open_and_close_at_once(start):
    caller = start()
    for _ in range(10):
        watches = [caller.watch() for _ in range(10)]
        for watch in watches:
            assert next_health(watch) == "SERVING"
            watch.cancel()


def test_watches_are_bounded(start, monkeypatch):
    monkeypatch.setattr(health, "MAX_WATCHES", 1)
    caller = start()
    first = caller.watch()
    next(first)
    assert failure(lambda: next(caller.watch())).code() is grpc.StatusCode.RESOURCE_EXHAUSTED
    first.cancel()

    def has_room():
        with suppress(grpc.RpcError):
            return next_health(caller.watch())

    assert wait_until(has_room) == "SERVING"


def test_an_unknown_service_has_no_health(start):
    caller = start()
    assert failure(caller.health, service="other").code() is grpc.StatusCode.NOT_FOUND
    assert next_health(caller.watch("other")) == "SERVICE_UNKNOWN"


def test_keepalives_do_not_end_a_silent_call(start, endless):
    caller = start(endless)
    pings = {"grpc.keepalive_time_ms": 300, "grpc.http2.max_pings_without_data": 0}
    with connect(caller.server.address, SMALL_WINDOW) as stalling:
        _running = stalling.start()
        with connect(caller.server.address, pings | SMALL_WINDOW) as pinging:
            # With its default settings, gRPC hangs up after three to four seconds.
            failed = failure(pinging.ask, wait=True, timeout=5)
    assert failed.code() is grpc.StatusCode.DEADLINE_EXCEEDED
