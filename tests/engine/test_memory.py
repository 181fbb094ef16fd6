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
    for digit in "01":  # two whole contexts that share no page
        messages = [user(digit * (plan.configuration.context - 30))]
        result = model.generate(messages, fixed(100, reuse=False))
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
        planned = runtime.resolve_load_configuration(moe, SMALL).needed_bytes
        assert 0 <= budget - planned < 1.1 * experts / 32  # no room for one more slot
        assert used(runtime) == budget  # they have borrowed the rest
        with pytest.raises(edge0.BudgetExceededError):
            runtime.load_model(moe, LoadOverrides(model_options={"experts": "resident"}), name="2")
    assert 32 > slots[0] > slots[1]


def test_the_default_context_follows_the_budget(open_runtime, tiny_model):
    path = tiny_model("llama", max_position_embeddings=100_000)
    contexts = []
    for mebibytes in (4096, 16, 5):
        plan = open_runtime(memory_budget_bytes=mebibytes << 20).resolve_load_configuration(path)
        assert plan.fits
        assert plan.configuration.prefill_chunk == 512
        contexts.append(plan.configuration.context)
    assert contexts == [100_000, 32768, 8192]


@pytest.mark.parametrize(("grow", "context"), [("no", 2048), ("auto", 4096)])
def test_only_fixed_slots_come_before_a_long_default_context(open_runtime, moe, grow, context):
    roomy = open_runtime().resolve_load_configuration(moe)
    assert roomy.configuration.context == 4096
    budget = roomy.needed_bytes - sizes(roomy)[MemoryPurpose.EXPERTS] * 3 // 4
    runtime = open_runtime(memory_budget_bytes=budget)
    plan = runtime.resolve_load_configuration(
        moe, LoadOverrides(model_options={"slots_grow": grow})
    )
    short = plan.configuration
    assert (short.context, short.model_options["experts"]) == (context, "slots")


def test_each_turn_reports_its_own_expert_activity(runtime, moe):
    model = runtime.load_model(moe, LoadOverrides(model_options={"expert_slots": "4"}))
    turns = [model.generate([user(text)], fixed()).expert_activity for text in ("one", "two")]
    assert all(each.demands > each.hits and each.loads and each.bytes for each in turns)
    assert sum(each.demands for each in turns) == runtime.status().models[0].expert_activity.demands


def test_a_default_context_makes_room_for_a_later_model_and_grows_back(open_runtime, tiny_model):
    path = tiny_model("llama", max_position_embeddings=100_000)
    budget = open_runtime().resolve_load_configuration(path).needed_bytes
    runtime = open_runtime(memory_budget_bytes=budget)
    first = runtime.load_model(path)
    assert first.describe().context == 100_000
    first.generate([user("0" * 500)], fixed())
    with runtime.load_model(path, name="second") as second:
        assert first.describe().context == second.describe().loading.context == 65536
        assert trace(second, HELLO, fixed())[1] == trace(first, HELLO, fixed())[1]
    assert first.describe().context == 100_000


@pytest.mark.parametrize("order", [1, -1])
def test_models_that_load_together_fit_in_either_order(open_runtime, tiny_model, moe, order):
    paths = {"moe": moe, "dense": tiny_model("llama")}
    runtime = open_runtime(memory_budget_bytes=moe.stat().st_size)
    loaded = runtime.load_models(dict(list(paths.items())[::order]))
    settings = {model.name: model.describe().loading for model in loaded}
    assert settings["moe"].model_options["experts"] == "slots"
    assert int(settings["moe"].model_options["expert_slots"]) > 4
    for model in loaded:
        messages = [user("0" * (settings[model.name].context - 30))]
        assert model.generate(messages, fixed(100)).stop_reason is edge0.StopReason.CAPACITY


def test_a_turns_peak_leaves_out_what_was_freed_while_it_queued(runtime, llama):
    session, other = llama.create_session(), llama.create_session()
    other.generate([user("0" * 40)], fixed(500))
    held = HeldTurn(session)
    waiting = queued(runtime, session.generate, HELLO, fixed())
    before = used(runtime)
    other.release()
    held.finish()
    assert used(runtime) <= waiting.result(PATIENCE).peak_ledger_bytes < before
