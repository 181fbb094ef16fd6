import random
import threading

import pytest

import edge0
from edge0 import ErrorStage, LoadOverrides, StopReason
from edge0.engine.scheduling.packing import SHARED_CPU_ROWS
from tests.engine.helpers import (
    HELLO,
    PATIENCE,
    HeldTurn,
    eventually,
    fixed,
    in_thread,
    queued,
    trace,
    user,
)

# Long runs that repeat, then a free choice: drafts are made, and some of them are wrong.
REPETITIVE = "(ABCDE){6}[0-9](ABCDEFGHIJKLMN[0-9]){30}"


class StepSpy:
    """Passes each step on to the real core, and notes its segments."""

    def __init__(self, runtime, before=lambda segments: None):
        [model] = runtime._store.models.values()
        self._core, self._before, self.rows = model.core, before, []
        model.core = self

    def step_and_sample(self, segments, draws):
        self._before(segments)
        self.rows.append([len(tokens) for _, tokens, _, _ in segments])
        return self._core.step_and_sample(segments, draws)

    def __getattr__(self, name):
        return getattr(self._core, name)


def together(model, turns):
    """Runs (messages, overrides) pairs, which all begin before any computes."""
    gun = threading.Barrier(len(turns), timeout=PATIENCE)
    futures = [in_thread(trace, model, *turn, on_started=gun.wait) for turn in turns]
    return [future.result(PATIENCE) for future in futures]


def random_turn(rng):
    text = "".join(rng.choices("the quick 0123", k=rng.choice([1, 20, 150])))
    settings = {"seed": rng.getrandbits(32), "temperature": rng.choice([0, 0.8, 1.5])}
    settings |= rng.choice([{"regex": REPETITIVE}, {"regex": REPETITIVE}, {"presence_penalty": -2}])
    return [user(text)], rng.randint(1, 90), settings


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {}),
        ("granitemoe", {}),
        ("granitemoe", {"expert_slots": "1"}),
        ("qwen35", {}),
        ("qwen35moe", {"expert_slots": "5"}),
    ],
    ids=str,
)
def test_tokens_and_logprobs_are_the_same_alone_in_any_batch_and_with_drafts(
    open_runtime, tiny_model, family, options
):
    rng = random.Random(family)
    turns = [random_turn(rng) for _ in range(8)]
    plain = open_runtime().load_model(tiny_model(family))
    expected = [
        trace(plain, messages, fixed(count, speculation=False, reuse=False, **settings))[1]
        for messages, count, settings in turns
    ]
    drafted = accepted = 0
    for parallel, chunk in (1, 512), (2, 7), (8, 100):
        overrides = LoadOverrides(prefill_chunk=chunk, model_options=options)
        model = open_runtime(parallel=parallel).load_model(tiny_model(family), overrides)
        futures = [
            in_thread(trace, model, messages, fixed(count, **settings), wait=True)
            for messages, count, settings in turns
        ]
        for future, tokens in zip(futures, expected, strict=True):
            result, found = future.result(PATIENCE)
            assert found == tokens
            drafted += result.speculation.drafted
            accepted += result.speculation.accepted
    assert drafted > accepted > 0


@pytest.fixture
def shared(open_runtime, tiny_model, monkeypatch):
    """Three places. Steps wait for every turn, however slow the test machine is."""
    monkeypatch.setattr("edge0.engine.scheduling.scheduler.GRACE_SECONDS", PATIENCE)
    runtime = open_runtime(parallel=3)
    return runtime, runtime.load_model(tiny_model("llama"))


def test_turns_share_steps_and_a_long_prefill_is_interleaved(shared):
    runtime, model = shared
    spy = StepSpy(runtime)
    turn = HeldTurn(model, overrides=fixed(2000, speculation=False))
    asked = threading.Event()
    long = in_thread(model.generate, [user("0" * 1000)], fixed(), on_progress=lambda _: asked.set())
    assert asked.wait(PATIENCE)
    long.add_done_callback(lambda _: turn.token.cancel())
    turn.finish()
    assert long.result(PATIENCE).generated_tokens == 8
    assert max(map(max, spy.rows)) == SHARED_CPU_ROWS
    assert spy.rows.count([1, SHARED_CPU_ROWS]) >= 1000 // SHARED_CPU_ROWS - 1


def test_a_step_that_fails_for_one_turn_leaves_the_rest_untouched(shared):
    runtime, model = shared
    expected = trace(model, HELLO, fixed(50))[1]

    def fail_on_token_zero(segments):
        if len(segments) > 1:
            met.set()
        if met.is_set() and any(tokens[0] == 0 for _, tokens, _, _ in segments):
            raise edge0.BackendError("a read failed")

    met = threading.Event()
    StepSpy(runtime, fail_on_token_zero)
    doomed = fixed(2000, logit_bias={0: 100})
    (failed, _), (_, tokens) = together(model, [(HELLO, doomed), (HELLO, fixed(50))])
    assert (failed.error_stage, failed.state_valid) == (ErrorStage.FORWARD, True)
    assert tokens == expected


def test_stalled_cancelled_and_failed_turns_leave_the_rest_untouched(open_runtime, tiny_model):
    model = open_runtime(parallel=4).load_model(tiny_model("llama"))
    expected = trace(model, HELLO, fixed(50))[1]
    stalled, token = HeldTurn(model, overrides=fixed(50)), edge0.CancelToken()
    endings = [
        {"receiver": lambda _: token.cancel(), "cancel_token": token},
        {"receiver": lambda _: 1 / 0},
    ]
    others = [in_thread(model.generate, HELLO, fixed(50), **ending) for ending in endings]
    assert trace(model, HELLO, fixed(50))[1] == expected
    reasons = [future.result(PATIENCE).stop_reason for future in others]
    assert reasons == [StopReason.CANCELLED, StopReason.FAILED]
    stalled.finish()
    assert stalled.tokens == expected


def test_queries_and_cancel_answer_while_a_step_computes(runtime, llama):
    token, answers = runtime.create_cancel_token(), []

    def ask():
        return runtime.status().progress.phase, runtime.progress().running, runtime.cancel(token.id)

    StepSpy(runtime, lambda _: answers.append(in_thread(ask).result(PATIENCE)))
    result = llama.generate(HELLO, cancel_token=token)
    assert answers == [(edge0.GenerationPhase.PREFILL, 1, edge0.CancelState.RUNNING)]
    assert (result.stop_reason, result.computed_tokens) == (StopReason.CANCELLED, 0)


def test_a_cancelled_turn_does_not_wait_for_the_step_of_another(shared):
    runtime, model = shared
    stepping, free, token = threading.Event(), threading.Event(), edge0.CancelToken()
    StepSpy(runtime, lambda _: (stepping.set(), free.wait(PATIENCE)))
    first = in_thread(model.generate, [user("0" * 1000)], fixed())
    assert stepping.wait(PATIENCE)
    second = in_thread(model.generate, HELLO, cancel_token=token)
    eventually(lambda: runtime.progress().running == 2)
    token.cancel()
    assert second.result(PATIENCE / 2).stop_reason is StopReason.CANCELLED
    free.set()
    assert first.result(PATIENCE).stop_reason is StopReason.LENGTH


def test_prompts_that_wait_together_share_a_step(shared):
    runtime, model = shared
    free = threading.Event()
    spy = StepSpy(runtime, lambda _: free.wait(PATIENCE))
    turns = [in_thread(model.generate, [user(digit * 50)], fixed(1)) for digit in "123"]
    eventually(lambda: len(runtime._store.scheduler._jobs) == 3)
    free.set()
    assert all(turn.result(PATIENCE).generated_tokens for turn in turns)
    assert len(spy.rows) <= 2


def test_short_prompts_do_not_starve_a_long_one(shared):
    runtime, model = shared
    long = in_thread(model.generate, [user("0" * 3000)], fixed(1))
    eventually(lambda: runtime.progress().running or long.done())

    def keep_asking(digit):
        count = 0
        while not long.done():
            model.generate([user(digit * 600)], fixed(1, reuse=False))
            count += 1
        return count

    askers = [in_thread(keep_asking, digit) for digit in "12"]
    assert sum(asker.result(PATIENCE) for asker in askers) < 20


def test_a_job_that_an_interrupt_left_behind_holds_up_no_unload(runtime, llama, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(runtime._store.scheduler, "withdraw", interrupt)
    with pytest.raises(KeyboardInterrupt):
        llama.generate(HELLO, fixed())
    llama.unload(wait=True)
    assert runtime.memory_snapshot().ledger.current_bytes == 0


def test_a_fault_in_the_scheduler_fails_the_turn_and_not_the_runtime(runtime, llama):
    faults = [ZeroDivisionError()]

    def fail_once(_):
        if faults:
            raise faults.pop()

    StepSpy(runtime, fail_once)
    assert isinstance(llama.generate(HELLO, fixed()).error, edge0.BackendError)
    assert llama.generate(HELLO, fixed()).stop_reason is StopReason.LENGTH


def test_a_session_runs_one_turn_at_a_time_and_holds_up_no_other(open_runtime, tiny_model):
    runtime = open_runtime(parallel=2)
    model = runtime.load_model(tiny_model("llama"))
    session = model.create_session()
    turn = HeldTurn(session)
    with pytest.raises(edge0.BusyError):
        session.generate(HELLO)
    waiting = queued(runtime, session.generate, HELLO, fixed())
    second = HeldTurn(model)
    with pytest.raises(edge0.BusyError):
        model.generate(HELLO)
    second.finish()
    assert not waiting.done()
    turn.finish()
    assert waiting.result(PATIENCE).reused_tokens


def test_turns_of_two_models_run_at_once(open_runtime, tiny_model):
    runtime = open_runtime(parallel=2)
    models = [runtime.load_model(tiny_model(family)) for family in ("llama", "granitemoe")]
    expected = [trace(model, HELLO, fixed(60))[1] for model in models]
    futures = [in_thread(trace, model, HELLO, fixed(60)) for model in models]
    assert [future.result(PATIENCE)[1] for future in futures] == expected
