import signal

import pytest

import edge0
from edge0 import CancelCause, CancelState, GenerationPhase, LoadOverrides, StopReason
from edge0.engine.scheduling.cancel import REMEMBERED_TOKENS
from tests.engine.helpers import (
    HELLO,
    PATIENCE,
    HeldTurn,
    eventually,
    fixed,
    in_thread,
    queued,
    system,
    trace,
    user,
)


def test_calls_that_need_the_runtime_are_busy_during_a_turn(runtime, llama):
    session, other = llama.create_session(), llama.create_session()
    turn = HeldTurn(session)
    for call in (
        lambda: session.generate(HELLO),
        lambda: other.generate(HELLO),
        lambda: llama.generate(HELLO),
        lambda: session.count_tokens(HELLO),
        lambda: runtime.load_model(llama.path, name="again"),
        *(other.reset, llama.create_session, runtime.finish),
    ):
        with pytest.raises(edge0.BusyError):
            call()
    assert turn.finish().stop_reason is StopReason.LENGTH


def test_queries_answer_during_a_turn_which_does_not_advance_in_its_receiver(runtime, llama):
    session, other = llama.create_session(), llama.create_session()
    turn = HeldTurn(session, cancel_token=runtime.create_cancel_token())
    assert other.count_tokens(HELLO).computed_tokens == 1
    assert runtime.resolve_load_configuration(llama.path).fits
    assert llama.resolve_generation_configuration().speculation
    assert llama.describe().name == "llama"
    status = runtime.status()
    assert (status.progress.phase, status.progress.generated_tokens) == (GenerationPhase.DECODE, 1)
    assert turn.token.id not in repr(status)
    assert session.id not in repr(status)
    turn.finish()


def test_with_wait_sessions_are_created_and_reset_during_a_turn(llama):
    session = llama.create_session()
    turn = HeldTurn(session)
    llama.create_session(wait=True)
    session.reset(wait=True)
    turn.finish()
    assert turn.tokens == trace(llama, HELLO, fixed())[1]
    assert (
        session.generate([system("New")], fixed(reuse=False)).reuse_method
        is edge0.ReuseMethod.FIRST
    )


def test_the_queue_is_first_in_first_out_and_bounded(open_runtime, tiny_model):
    runtime = open_runtime(max_queue=4)
    model = runtime.load_model(tiny_model("llama"))
    turn, started = HeldTurn(model), []
    waiting = [
        queued(runtime, model.generate, HELLO, fixed(), on_started=lambda n=n: started.append(n))
        for n in range(4)
    ]
    with pytest.raises(edge0.BusyError, match="full"):
        model.generate(HELLO, wait=True)
    assert not started
    turn.finish()
    summaries = [future.result(PATIENCE).request_summary for future in waiting]
    assert started == [0, 1, 2, 3]
    assert summaries[3].queue_seconds > sum(each.total_seconds for each in summaries[1:3])


def test_a_load_waits_for_the_running_turn(runtime, llama):
    turn = HeldTurn(llama)
    loading = in_thread(runtime.load_model, llama.path, name="again", wait=True)
    assert turn.finish().stop_reason is StopReason.LENGTH
    assert loading.result(PATIENCE).name == "again"


def test_a_load_that_is_cancelled_leaves_the_queue(runtime, llama):
    turn, token = HeldTurn(llama), edge0.CancelToken()
    loading = in_thread(runtime.load_model, llama.path, name="again", wait=True, cancel_token=token)
    eventually(lambda: runtime._store.gate.queue)
    token.cancel()
    assert isinstance(loading.exception(PATIENCE), edge0.RuntimeEndedError)
    turn.finish()
    assert [model.name for model in runtime.status().models] == ["llama"]


def test_a_receiver_that_would_wait_for_its_own_turn_is_refused(llama):
    result = llama.generate(HELLO, fixed(), receiver=lambda _: llama.generate(HELLO, wait=True))
    assert isinstance(result.error, edge0.BusyError)


@pytest.mark.parametrize("cause", [CancelCause.CALLER, CancelCause.RELEASE, CancelCause.UNLOAD])
def test_a_receiver_may_cancel_release_or_unload(llama, cause):
    session, token = llama.create_session(), edge0.CancelToken()
    stop = {"caller": token.cancel, "release": session.release, "unload": llama.unload}[cause]
    result = session.generate(
        HELLO, fixed(), receiver=lambda event: event.logprob and stop(), cancel_token=token
    )
    assert (result.stop_reason, result.cancel_cause) == (StopReason.CANCELLED, cause)
    assert result.generated_tokens == 1


def test_a_signal_handler_may_cancel(llama):
    token = edge0.CancelToken()
    previous = signal.signal(signal.SIGUSR1, lambda *_: token.cancel())
    try:
        result = llama.generate(
            HELLO,
            fixed(),
            cancel_token=token,
            receiver=lambda _: signal.raise_signal(signal.SIGUSR1),
        )
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert result.stop_reason is StopReason.CANCELLED


def test_a_token_serves_one_turn(runtime, llama):
    token = runtime.create_cancel_token()
    assert runtime.cancel_token(token.id) is token
    turn = HeldTurn(llama, cancel_token=token)
    with pytest.raises(edge0.InvalidArgumentError, match="used"):
        llama.generate(HELLO, cancel_token=token, wait=True)
    assert runtime.cancel(token.id) is CancelState.RUNNING
    turn.finish()
    assert runtime.cancel(token.id) is CancelState.FINISHED
    assert runtime.cancel("never minted") is CancelState.UNKNOWN
    with pytest.raises(edge0.InvalidArgumentError, match="used"):
        llama.generate(HELLO, cancel_token=token)


def test_busy_leaves_a_token_unused_and_old_tokens_touch_no_turn(runtime, llama):
    old, refused, accepted = runtime.create_cancel_token(), runtime.create_cancel_token(), []
    options = {"cancel_token": refused, "on_accepted": lambda: accepted.append(True)}
    llama.generate(HELLO, fixed(), cancel_token=old)
    turn = HeldTurn(llama)
    with pytest.raises(edge0.BusyError):
        llama.generate(HELLO, **options)
    runtime.cancel(old.id)
    assert turn.finish().stop_reason is StopReason.LENGTH
    assert llama.generate(HELLO, fixed(), **options).stop_reason is StopReason.LENGTH
    assert accepted == [True]


def test_unused_tokens_expire_oldest_first(runtime):
    ids = [runtime.create_cancel_token().id for _ in range(REMEMBERED_TOKENS + 1)]
    assert [runtime.cancel(id_) for id_ in ids[:2]] == [CancelState.UNKNOWN, CancelState.PENDING]


def test_a_token_cancelled_beforehand_leaves_the_session_unchanged(runtime, llama):
    session, token = llama.create_session(), runtime.create_cancel_token()
    session.generate(HELLO, fixed())
    before = session.count_tokens(HELLO)
    assert runtime.cancel(token.id) is CancelState.PENDING
    result = session.generate([user("Something else")], cancel_token=token)
    assert (result.stop_reason, result.state_valid) == (StopReason.CANCELLED, True)
    assert (result.computed_tokens, result.generated_tokens) == (0, 0)
    assert result.request_summary.first_token_reason
    assert session.count_tokens(HELLO) == before
    assert runtime.cancel(token.id) is CancelState.FINISHED


def test_a_queued_turn_reports_its_phase_and_leaves_when_cancelled(runtime, llama):
    turn, token = HeldTurn(llama), runtime.create_cancel_token()
    waiting = queued(runtime, llama.generate, HELLO, cancel_token=token)
    assert runtime.progress(token.id).progress.phase is GenerationPhase.QUEUED
    token.cancel()
    assert waiting.result(PATIENCE).stop_reason is StopReason.CANCELLED
    assert runtime.progress().waiting == 0
    assert turn.finish().stop_reason is StopReason.LENGTH


def test_stop_then_send_is_not_busy(runtime, llama):
    session = llama.create_session()
    turn = HeldTurn(session)
    turn.token.cancel()
    sent = in_thread(session.generate, HELLO, fixed())
    eventually(lambda: runtime.progress().waiting or sent.done())
    turn.finish()
    assert sent.result(PATIENCE).stop_reason is StopReason.LENGTH


@pytest.mark.parametrize("family", ["llama", "qwen35"])
def test_prefill_that_was_committed_before_a_cancel_is_reused(runtime, tiny_model, family):
    model = runtime.load_model(tiny_model(family), LoadOverrides(prefill_chunk=32))
    long, token = [user("0123456789" * 20)], edge0.CancelToken()
    stopped = model.generate(
        long,
        cancel_token=token,
        on_progress=lambda progress: progress.computed_tokens >= 64 and token.cancel(),
    )
    assert (stopped.stop_reason, stopped.computed_tokens) == (StopReason.CANCELLED, 64)
    again, tokens = trace(model, long, fixed())
    assert (again.reused_tokens, again.reuse_method) == (64, edge0.ReuseMethod.KEEP)
    assert tokens == trace(model, long, fixed(reuse=False))[1]
