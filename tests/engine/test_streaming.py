"""Models that do not fit: slots that borrow memory, long steps, and dense weights from storage."""

import logging
from types import SimpleNamespace

import pytest

import edge0
from edge0 import LoadOverrides, MemoryPurpose, native
from edge0.engine.scheduling import job
from edge0.engine.scheduling.pace import Pace
from edge0.engine.sessions import prefixes
from tests.engine.helpers import (
    HELLO,
    PATIENCE,
    assistant,
    digits,
    fixed,
    in_thread,
    system,
    trace,
    used,
    user,
)
from tests.reference.engine import graph_of

EXPERTS, STATE = MemoryPurpose.EXPERTS, MemoryPurpose.SESSION_STATE
LONG = [user(digits(0, 300))]
MOSTLY_EXPERTS = {"num_local_experts": 32, "intermediate_size": 256}


@pytest.fixture(scope="module")
def moe(tiny_model):
    return tiny_model("granitemoe", **MOSTLY_EXPERTS)


@pytest.fixture(scope="module")
def dense(tiny_model):
    return tiny_model("llama", num_hidden_layers=8, intermediate_size=512)


def needs(open_runtime, path, budget, overrides=None):
    runtime = open_runtime(memory_budget_bytes=budget)
    return runtime.resolve_load_configuration(path, overrides).needed_bytes


@pytest.mark.parametrize("family", ["dense", "moe", "qwen35moe", "gemma4_small"])
def test_every_budget_from_the_least_gives_the_same_answer(
    open_runtime, tiny_model, request, family
):
    path = request.getfixturevalue(family) if family in ("dense", "moe") else tiny_model(family)
    loading = LoadOverrides(context=512)
    answer = trace(open_runtime().load_model(path, loading), LONG, fixed())[1]
    least, most = (needs(open_runtime, path, budget, loading) for budget in (1, 1 << 30))
    streamed = []
    for budget in (least + (most - least) * step**2 // 25 for step in range(6)):
        runtime = open_runtime(memory_budget_bytes=budget)
        plan = runtime.resolve_load_configuration(path, loading)
        again = runtime.resolve_load_configuration(path, plan.configuration)
        assert again.planned == plan.planned
        assert trace(runtime.load_model(path, loading), LONG, fixed())[1] == answer
        assert runtime.memory_snapshot().ledger.peak_bytes <= budget
        streamed.append(int(plan.configuration.model_options.get("streamed_bytes", 0)))
    assert streamed[0] > streamed[-1] == 0


def test_dense_weights_stream_only_when_nothing_else_fits(open_runtime, dense, caplog):
    never = LoadOverrides(model_options={"streamed_bytes": "0"})
    least_resident = needs(open_runtime, dense, 1, never)
    with caplog.at_level(logging.WARNING, "edge0"):
        model = open_runtime(memory_budget_bytes=least_resident).load_model(dense)
        assert "streamed_bytes" not in model.describe().loading.model_options
        runtime = open_runtime(memory_budget_bytes=least_resident * 3 // 4)
        with pytest.raises(edge0.BudgetExceededError):
            runtime.load_model(dense, never)
        model = runtime.load_model(dense)
        model.generate(HELLO, fixed())
    assert 0 < int(model.describe().loading.model_options["streamed_bytes"]) < least_resident
    [warning] = caplog.messages
    assert "from storage for each token" in warning


@pytest.mark.parametrize("option", [{"streamed_bytes": "1000"}, {"slots_grow": "yes"}], ids=str)
def test_ggml_refuses_by_name(runtime, moe, option):
    with pytest.raises(edge0.UnsupportedError, match=next(iter(option))):
        runtime.load_model(moe, LoadOverrides(model_options={"kernels": "ggml"} | option))


def test_a_full_context_takes_its_memory_from_the_slots_which_get_it_back(open_runtime, moe):
    runtime = open_runtime(memory_budget_bytes=needs(open_runtime, moe, 1 << 30) // 2)
    plan = runtime.resolve_load_configuration(moe)
    sizes = {entry.purpose: entry.bytes for entry in plan.planned}
    model = runtime.load_model(moe, plan.configuration)
    model.generate(HELLO, fixed())
    at_first = used(runtime, EXPERTS)
    assert at_first > sizes[EXPERTS] + 0.9 * sizes[STATE]
    session = model.create_session()
    messages = [system("Hi"), user("0" * (plan.configuration.context - 60))]
    result = session.generate(messages, fixed(100))
    assert result.stop_reason is edge0.StopReason.CAPACITY
    assert sizes[EXPERTS] <= used(runtime, EXPERTS) < at_first - 0.9 * sizes[STATE]
    session.release()
    model.generate(HELLO, fixed())
    assert used(runtime, EXPERTS) > sizes[EXPERTS] + 0.9 * sizes[STATE]


def test_slots_of_a_given_number_borrow_nothing(runtime, moe):
    model = runtime.load_model(moe, LoadOverrides(model_options={"expert_slots": "2"}))
    before = used(runtime, EXPERTS)
    model.generate(HELLO, fixed())
    assert used(runtime, EXPERTS) == before


def test_two_models_with_slots_fill_their_contexts_at_once(open_runtime, moe):
    messages = [user(digits(1, 480))]
    loading = LoadOverrides(context=512)
    answer = trace(open_runtime().load_model(moe, loading), messages, fixed())[1]
    runtime = open_runtime(memory_budget_bytes=moe.stat().st_size, parallel=2)
    models = runtime.load_models({"first": moe, "second": moe}, loading)
    turns = [in_thread(trace, model, messages, fixed(), wait=True) for model in models * 2]
    assert [turn.result(PATIENCE)[1] for turn in turns] == [answer] * 4


def test_older_prefixes_leave_most_memory_to_the_slots(open_runtime, moe):
    runtime = open_runtime(memory_budget_bytes=needs(open_runtime, moe, 1 << 30) // 4)
    options = {"expert_slots": "1", "slots_grow": "yes"}
    model = runtime.load_model(moe, LoadOverrides(context=512, model_options=options))
    for seed in range(30):
        model.generate([user(digits(seed, 400))], fixed(2))
    assert used(runtime, EXPERTS) > used(runtime, STATE)
    assert model.generate([user(digits(28, 400))], fixed(2)).reused_tokens > 390


def test_a_short_conversation_keeps_few_copies_of_recurrent_state(
    open_runtime, tiny_model, monkeypatch
):
    monkeypatch.setattr(prefixes, "BULKY_BYTES_PER_TOKEN", 1000)  # to suit a tiny model
    path = tiny_model(
        "qwen35moe", linear_num_value_heads=64, linear_key_head_dim=64, linear_value_head_dim=64
    )
    loading = LoadOverrides(context=512, model_options={"experts": "slots"})
    runtime = open_runtime(memory_budget_bytes=needs(open_runtime, path, 1, loading) * 3 // 2)
    model = runtime.load_model(path, loading)
    model.generate([user("another")], fixed(reuse=False))
    messages, held = [system("Hi")], []
    for text in "abc":
        messages.append(user(text))
        result = model.generate(
            messages, fixed(), receiver=lambda _: held.append(used(runtime, STATE))
        )
        messages.append(assistant("edited"))
    assert result.reused_tokens > 0
    assert max(held) < 4.5 * native.largest_page(graph_of(path), "CPU")


def test_a_long_step_reports_progress_and_can_be_cancelled(runtime, moe, monkeypatch):
    monkeypatch.setattr(job, "PROGRESS_SECONDS", 0.001)
    model = runtime.load_model(moe, LoadOverrides(model_options={"experts": "slots"}))
    messages, seen = [user(digits(0, 2000))], []
    result = model.generate(messages, fixed(), on_progress=lambda p: seen.append(p.computed_tokens))
    assert seen == sorted(seen)
    assert any(0 < count < 2000 for count in seen)
    assert (seen[-1], result.generated_tokens) == (result.input_tokens, 8)

    token = edge0.CancelToken()
    result = model.generate(
        [user(digits(1, 2000))],
        fixed(),
        on_progress=lambda progress: progress.computed_tokens and token.cancel(),
        cancel_token=token,
    )
    assert result.stop_reason is edge0.StopReason.CANCELLED


@pytest.mark.parametrize(
    ("read_seconds", "pending", "rows"),
    [
        (None, 3000, 3000),  # nothing is measured
        (None, 5000, 2500),
        (0.1, 2048, 512),
        (1.0, 3000, 1500),  # 1,024 tokens would hide it
        (1.0, 1500, 1500),
        (30.0, 8192, 4096),
    ],
)
def test_a_step_is_as_long_as_its_reads_need(read_seconds, pending, rows):
    """In the measured step, 512 tokens compute for a second."""
    uses = iter([(0, 0, 0), (1000, read_seconds, 7)])
    names = "bytes", "busy_seconds", "wait_seconds"
    core = SimpleNamespace(
        storage_use=lambda: SimpleNamespace(**dict(zip(names, next(uses), strict=True)))
    )
    plan = SimpleNamespace(slots_grow=True, prefill_chunk=4096, most_bytes_read=1000)
    pace = Pace(SimpleNamespace(core=core, plan=plan))
    if read_seconds:
        pace.observe(512, seconds=8)
    assert pace.rows(pending) == rows
