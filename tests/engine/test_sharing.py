"""Turns share what any of them has computed, and give way to one another when memory is short."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from edge0 import BudgetExceededError, LoadOverrides, MemoryPurpose, ReuseMethod, StopReason
from tests.engine.helpers import (
    PATIENCE,
    HeldTurn,
    digits,
    fixed,
    in_thread,
    letters,
    reply,
    system,
    trace,
    used,
    user,
)

FAMILIES = ["llama", "mistral", "qwen35"]
HEADER = len("<assistant\n")  # in tokens


RULES = system(digits("rules", 1500))


@pytest.mark.parametrize("family", FAMILIES)
def test_twelve_requests_four_at_a_time_compute_their_system_prompt_once(
    open_runtime, tiny_model, family
):
    model = open_runtime(parallel=4).load_model(tiny_model(family))
    asked = [[RULES, user(digits(number, 30))] for number in range(12)]
    with ThreadPoolExecutor(4) as pool:
        turns = list(pool.map(lambda messages: trace(model, messages, fixed()), asked))
    assert sum(result.computed_tokens for result, _ in turns) < 1520 + 12 * 50
    for messages, (_, tokens) in zip(asked[:5], turns, strict=False):
        assert tokens == trace(model, messages, fixed(reuse=False))[1]


@pytest.mark.parametrize("family", FAMILIES)
def test_prompts_that_part_inside_a_message_share_its_start(open_runtime, tiny_model, family):
    model = open_runtime(parallel=4).load_model(tiny_model(family), LoadOverrides(prefill_chunk=8))
    gun = threading.Barrier(4, timeout=PATIENCE)
    asked = [[user(f"{RULES.content} {number}")] for number in range(6)]
    turns = [in_thread(model.generate, each, fixed(), on_started=gun.wait) for each in asked[:4]]
    results = [turn.result(PATIENCE) for turn in turns]
    results += [model.generate(each, fixed()) for each in asked[4:]]
    assert sorted(result.reused_tokens > 1500 for result in results) == [False] + [True] * 5


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_in_twelve_interleaved_chats_each_turn_computes_what_is_new(
    runtime, tiny_model, family, named
):
    model = runtime.load_model(tiny_model(family))
    chats = [(model.create_session() if named else model, [RULES]) for _ in range(12)]
    for turn in range(3):
        for number, (target, messages) in enumerate(chats):
            messages.append(user(digits(f"{turn} {number}", 40)))
            result = target.generate(messages, letters())
            messages.append(reply(result))
            assert result.computed_tokens <= 40 + 2 * HEADER or (turn, number) == (0, 0)


def test_a_released_session_leaves_only_its_system_prompt(runtime, llama):
    messages = [RULES, user(digits(1, 500))]
    with llama.create_session() as session:
        session.generate(messages, fixed())
    assert 1500 < llama.generate(messages, fixed()).reused_tokens < 1520


def test_a_turn_does_not_wait_for_a_prefix_whose_own_turn_has_stalled(open_runtime, tiny_model):
    model = open_runtime(parallel=2).load_model(tiny_model("llama"))
    stalled, free = threading.Event(), threading.Event()

    def stall(progress):
        if progress.computed_tokens:
            stalled.set()
            free.wait(PATIENCE)

    first = in_thread(model.generate, [RULES], fixed(), on_progress=stall)
    assert stalled.wait(PATIENCE)
    assert model.generate([RULES], fixed()).reused_tokens == 512
    assert not first.done()
    free.set()
    assert first.result(PATIENCE).stop_reason is StopReason.LENGTH


@pytest.fixture
def tight(open_runtime, tiny_model, monkeypatch):
    """Loads a model whose turns have the pages of one context of 512 tokens among them."""
    monkeypatch.setattr("edge0.engine.models.planning.USUAL_CONTEXT", 1)

    def load(family="llama", parallel=1):
        loading = LoadOverrides(context=512, prefill_chunk=32)
        plan = open_runtime(parallel=parallel).resolve_load_configuration(
            tiny_model(family), loading
        )
        runtime = open_runtime(parallel=parallel, memory_budget_bytes=plan.needed_bytes)
        return runtime, runtime.load_model(tiny_model(family), loading)

    return load


def test_the_oldest_prefix_gives_way_from_its_end(tight):
    _, model = tight()
    old, new, last = ([user(digits(seed, size))] for seed, size in enumerate((220, 100, 160)))
    for messages in (old, new, last):
        model.generate(messages, fixed(reuse=False))
    session = model.create_session()
    assert session.count_tokens(old).reused_tokens == 192
    assert session.count_tokens(new).computed_tokens == 1


def test_a_sessions_state_outlasts_any_other_traffic_that_fits_beside_it(tight):
    _, model = tight()
    session, messages = model.create_session(), [user(digits(0, 200))]
    first = session.generate(messages, letters())
    for seed in range(1, 9):
        model.generate([user(digits(seed, 200))], fixed())
    second = session.generate([*messages, reply(first), user("More")], letters())
    assert second.reuse_method is ReuseMethod.KEEP


def test_a_session_keeps_its_state_and_other_turns_get_the_room_that_is_left(tight):
    runtime, model = tight()
    session, messages = model.create_session(), [user(digits(0, 200))]
    session.generate(messages, fixed())
    with pytest.raises(BudgetExceededError, match="release a session"):
        model.generate([user(digits(1, 400))], fixed())
    short = model.generate([user(digits(1, 100))], fixed(999))
    assert (short.stop_reason, short.input_tokens + short.generated_tokens) == (
        StopReason.CAPACITY,
        256,
    )
    own = session.generate(messages, fixed(999))
    assert (own.computed_tokens, own.input_tokens + own.generated_tokens) == (1, 512)
    session.release()
    assert model.generate([user(digits(1, 400))], fixed()).generated_tokens == 8
    model.unload()
    assert used(runtime) == 0


def test_a_turn_in_a_receiver_gets_the_pages_of_the_turn_that_waits_for_it(tight):
    _, model = tight(parallel=2)
    outer, inner = ([user(digits(seed, 400))] for seed in range(2))
    expected, nested = trace(model, outer, fixed(2))[1], []
    _, tokens = trace(
        model, outer, fixed(2), lambda _: nested or nested.append(model.generate(inner, fixed()))
    )
    assert (tokens, nested[0].generated_tokens) == (expected, 8)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_early_branch_does_not_cost_the_system_prompt_its_checkpoint(
    runtime, tiny_model, family
):
    model = runtime.load_model(tiny_model(family))
    model.generate([system(RULES.content[:35] + "x")], fixed())
    with model.create_session() as session:
        messages = [RULES]
        for _ in range(4):
            messages += [
                user("More"),
                reply(session.generate([*messages, user("More")], letters())),
            ]
    assert model.generate([RULES, user("Other")], fixed()).reused_tokens > 1500


@pytest.mark.parametrize("family", FAMILIES)
def test_turns_that_cannot_all_fit_finish_with_the_same_tokens(tight, family):
    _, model = tight(family, parallel=4)
    asked = [[system(digits("shared", 70)), user(digits(seed, 100))] for seed in range(8)]
    expected = [trace(model, each, fixed(999, reuse=False))[1] for each in asked]
    turns = [in_thread(trace, model, each, fixed(999), wait=True) for each in asked]
    assert [turn.result(PATIENCE)[1] for turn in turns] == expected


def test_a_turn_that_waits_for_pages_goes_on_when_they_are_free(tight):
    runtime, model = tight(parallel=2)
    held = HeldTurn(model, [user(digits(0, 400))])
    waiting = in_thread(model.generate, [user(digits(1, 400))], fixed())
    held.finish()
    assert waiting.result(PATIENCE).generated_tokens == 8
    assert used(runtime, MemoryPurpose.SESSION_STATE) > 0


@pytest.mark.parametrize(("bound", "value"), [("MOST_PREFIXES", 3), ("MOST_LISTED_TOKENS", 500)])
def test_idle_prefixes_are_bounded(llama, monkeypatch, bound, value):
    monkeypatch.setattr(f"edge0.engine.sessions.prefixes.{bound}", value)
    asked = [[user(digits(seed, 200))] for seed in range(6)]
    for messages in asked:
        llama.generate(messages, fixed())
    session = llama.create_session()
    assert [session.count_tokens(each).reused_tokens > 200 for each in asked] == [0, 0, 0, 1, 1, 1]


def test_with_a_default_budget_idle_prefixes_leave_half_of_the_spare_memory(
    open_runtime, tiny_model, monkeypatch
):
    monkeypatch.setattr("edge0.engine.sessions.prefixes.ALWAYS_KEPT_BYTES", 0)
    monkeypatch.setattr("edge0.engine.settings.runtime._room", lambda *_: (158 << 20, "a test"))
    runtime = open_runtime(memory_budget_bytes=None)
    model = runtime.load_model(tiny_model("llama"))
    spare = (8 << 20) - used(runtime)
    for seed in range(30):
        model.generate([user(digits(seed, 1000))], fixed(1))
    assert 0.4 * spare < used(runtime, MemoryPurpose.SESSION_STATE) <= 0.5 * spare
