import re

import pytest

import edge0
from edge0 import LoadOverrides, MemoryPurpose
from tests.engine.helpers import HELLO, PATIENCE, HeldTurn, fixed, queued, trace, used, user

SMALL = LoadOverrides(context=512, prefill_chunk=32)


@pytest.fixture(scope="module")
def moe(tiny_model):
    """Mostly experts, as real ones are."""
    return tiny_model("granitemoe", num_local_experts=32, intermediate_size=256)


def sizes(plan):
    return {entry.purpose: entry.bytes for entry in plan.planned}


@pytest.mark.parametrize("options", [{}, {"expert_slots": "3"}], ids=str)
def test_the_plan_is_what_the_ledger_then_shows(open_runtime, moe, options):
    runtime = open_runtime(parallel=2)
    plan = runtime.resolve_load_configuration(moe, LoadOverrides(model_options=options))
    assert plan.fits
    assert runtime.memory_snapshot().ledger.peak_bytes == 0
    model = runtime.load_model(moe, plan.configuration)
    assert runtime.resolve_load_configuration(moe, LoadOverrides(model_options=options)) == plan
    model.create_session()
    result = model.generate(HELLO, fixed())
    ledger = runtime.memory_snapshot().ledger
    assert {each.purpose: each.current_bytes for each in ledger.by_purpose} == sizes(plan)
    assert [each.purpose for each in ledger.by_purpose] == list(MemoryPurpose)
    assert sizes(plan)[MemoryPurpose.METADATA] > 0
    [cpu] = ledger.by_device
    assert (cpu.device, cpu.memory) == ("CPU", edge0.MemoryLocation.SYSTEM)
    assert (
        cpu.current_bytes == ledger.current_bytes == plan.needed_bytes == result.peak_ledger_bytes
    )


@pytest.mark.parametrize("family", ["llama", "granitemoe", "qwen35moe"])
def test_a_refusal_names_the_least_budget_that_does(open_runtime, tiny_model, family):
    path, runtime = tiny_model(family), open_runtime(memory_budget_bytes=1000)
    assert not runtime.resolve_load_configuration(path).fits
    with pytest.raises(edge0.BudgetExceededError) as refusal:
        runtime.load_model(path)
    assert runtime.memory_snapshot().ledger.peak_bytes == 0
    least = int(re.search(r"\((\d+) bytes", refusal.value.message)[1])
    assert not open_runtime(memory_budget_bytes=least - 1).resolve_load_configuration(path).fits
    model = open_runtime(memory_budget_bytes=least).load_model(path)
    assert model.generate(HELLO, fixed()).generated_tokens == 8


def test_a_shrinking_budget_turns_resident_experts_into_fewer_slots(open_runtime, moe):
    resident = open_runtime().resolve_load_configuration(moe, SMALL)
    answer = trace(open_runtime().load_model(moe, SMALL), HELLO, fixed(20))[1]
    experts, slots = sizes(resident)[MemoryPurpose.EXPERTS], []
    for missing in (experts // 4, experts // 2):
        budget = resident.needed_bytes - missing
        runtime = open_runtime(memory_budget_bytes=budget)
        model = runtime.load_model(moe, SMALL)
        slots.append(int(model.describe().loading.model_options["expert_slots"]))
        assert trace(model, HELLO, fixed(20))[1] == answer
        assert 0 <= budget - used(runtime) < 1.1 * experts / 32  # no room for one more slot
        with pytest.raises(edge0.BudgetExceededError):
            runtime.load_model(moe, LoadOverrides(model_options={"experts": "resident"}), name="2")
    assert 32 > slots[0] > slots[1]


def test_the_default_context_follows_the_budget(open_runtime, tiny_model):
    path = tiny_model("llama", max_position_embeddings=100_000)
    contexts = []
    for mebibytes in (4096, 256, 16):
        plan = open_runtime(memory_budget_bytes=mebibytes << 20).resolve_load_configuration(path)
        assert plan.fits
        assert plan.configuration.prefill_chunk == 512
        contexts.append(plan.configuration.context)
    assert contexts == [100_000, 32768, 4096]


def test_slots_come_before_a_long_default_context(open_runtime, moe):
    roomy = open_runtime().resolve_load_configuration(moe)
    assert roomy.configuration.context == 4096
    budget = roomy.needed_bytes - sizes(roomy)[MemoryPurpose.EXPERTS] * 3 // 4
    short = open_runtime(memory_budget_bytes=budget).resolve_load_configuration(moe).configuration
    assert (short.context, short.model_options["experts"]) == (2048, "slots")


def test_each_turn_reports_its_own_expert_activity(runtime, moe):
    model = runtime.load_model(moe, LoadOverrides(model_options={"expert_slots": "4"}))
    turns = [model.generate([user(text)], fixed()).expert_activity for text in ("one", "two")]
    assert all(each.demands > each.hits and each.loads and each.bytes for each in turns)
    assert sum(each.demands for each in turns) == runtime.status().models[0].expert_activity.demands


@pytest.fixture
def tight(open_runtime, tiny_model):
    """A runtime for two turns at once, and a model with room for exactly two sessions."""
    path = tiny_model("llama")
    budget = open_runtime(parallel=2).resolve_load_configuration(path, SMALL).needed_bytes
    runtime = open_runtime(parallel=2, memory_budget_bytes=budget)
    return runtime, runtime.load_model(path, SMALL)


def test_own_sessions_give_way_to_named_ones(tight):
    _, model = tight
    for topic in "012":
        model.generate([user(topic * 60)], fixed())
    first, _ = model.create_session(), model.create_session()
    for call in (model.create_session, lambda: model.generate(HELLO)):
        with pytest.raises(edge0.BudgetExceededError, match="at least"):
            call()
    first.release()
    assert model.generate(HELLO, fixed()).state_valid


def test_a_turn_waits_for_the_memory_that_another_one_uses(tight):
    runtime, model = tight
    model.create_session()
    turn = HeldTurn(model)
    with pytest.raises(edge0.BusyError):
        model.generate(HELLO)
    waiting = queued(runtime, model.generate, HELLO, fixed())
    turn.finish()
    assert waiting.result(PATIENCE).generated_tokens == 8


def test_own_sessions_give_way_to_another_model(open_runtime, tiny_model):
    path, runtime = tiny_model("llama"), open_runtime()
    plan = runtime.resolve_load_configuration(path, SMALL)
    budget = 2 * plan.needed_bytes - sizes(plan)[MemoryPurpose.SESSION_STATE]
    runtime = open_runtime(memory_budget_bytes=budget)
    first = runtime.load_model(path, SMALL)
    for topic in "012":
        first.generate([user(topic * 60)], fixed())
    second = runtime.load_model(path, SMALL, name="second")
    assert trace(second, HELLO, fixed())[1] == trace(first, HELLO, fixed())[1]


def test_a_turns_peak_leaves_out_what_was_freed_while_it_queued(runtime, llama):
    session, other = llama.create_session(), llama.create_session()
    held = HeldTurn(session)
    waiting = queued(runtime, session.generate, HELLO, fixed())
    other.release()
    held.finish()
    assert waiting.result(PATIENCE).peak_ledger_bytes == used(runtime)
