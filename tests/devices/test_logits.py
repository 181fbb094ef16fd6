import numpy as np
import pytest

from edge0 import native
from tests.devices.comparing import (
    QUANTIZED_TOLERANCE,
    TOKENS,
    TOLERANCE,
    assert_close,
    step,
    untippable,
)
from tests.reference import engine
from tests.support.tiny_models import FAMILIES, MIXTURES

SHORT = TOKENS[:80]


@pytest.mark.parametrize("chunk", [1, 13, 80])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_matches(tiny_model, stock, family, chunk):
    path = tiny_model(family, **untippable(family))
    assert_close(engine.logits(path, SHORT, chunk, **stock), engine.logits(path, SHORT))


@pytest.mark.parametrize("chunk", [1, 13, 80])
@pytest.mark.parametrize("family", MIXTURES)
def test_routing_matches(tiny_model, stock, family, chunk):
    path = tiny_model(family)
    found = engine.logits(path, SHORT, chunk, **stock)
    assert_close(found, engine.logits(path, SHORT), routed=True)


@pytest.mark.parametrize("chunk", [1, 13, 80])
@pytest.mark.parametrize("slots", [1, 6])
@pytest.mark.parametrize("family", MIXTURES)
def test_experts_in_slots_match(tiny_model, stock, family, slots, chunk):
    path = tiny_model(family)
    with engine.loaded(path, expert_slots=slots, **stock) as (model, state):
        found = engine.append(model, state, SHORT, chunk)
        assert_close(found, engine.logits(path, SHORT), routed=True)
        assert model.expert_activity()["loads"] > 0


@pytest.mark.parametrize("chunk", [1, 100])
@pytest.mark.parametrize("family", ["llama3", "mistral", "smollm3", "granite", "qwen3"])
def test_heads_of_a_real_size_match_past_one_span_of_the_cache(tiny_model, stock, family, chunk):
    path = tiny_model(family, hidden_size=256, head_dim=64)
    found = engine.logits(path, TOKENS, chunk, context=300, **stock)
    assert_close(found, engine.logits(path, TOKENS, context=300))


@pytest.mark.parametrize("chunk", [1, 40])
@pytest.mark.parametrize(
    ("family", "sizes"),
    [
        ("phi3", {"hidden_size": 384}),
        ("gemma4", {"head_dim": 256, "global_head_dim": 512}),
        ("glm4_moe_lite", {"kv_lora_rank": 512, "qk_rope_head_dim": 64}),
    ],
)
def test_heads_of_96_512_and_576_match(tiny_model, stock, family, sizes, chunk):
    path = tiny_model(family, **sizes, **untippable(family))
    assert_close(engine.logits(path, SHORT, chunk, **stock), engine.logits(path, SHORT))


@pytest.mark.parametrize("chunk", [1, 5, 80])
@pytest.mark.parametrize("quantize", ["F16", "Q8_0", "Q4_0", "Q4_K_M"])
@pytest.mark.parametrize(("family", "slots"), [("llama", 0), ("granitemoe", 0), ("granitemoe", 2)])
def test_smaller_types_match(tiny_model, stock, family, slots, quantize, chunk):
    # With every expert chosen, the coarser rounding cannot tip a choice.
    experts = {"num_local_experts": 4, "num_experts_per_tok": 4} if family in MIXTURES else {}
    path = tiny_model(family, quantize, hidden_size=256, intermediate_size=256, **experts)
    found = engine.logits(path, SHORT, chunk, expert_slots=slots, **stock)
    tolerance = TOLERANCE if quantize == "F16" else QUANTIZED_TOLERANCE
    assert_close(found, engine.logits(path, SHORT), tolerance)


@pytest.mark.parametrize("chunk", [1, 50])
def test_a_window_goes_round_its_ring(tiny_model, stock, chunk):
    path, tokens = tiny_model("mistral"), TOKENS * 4
    sizes = {"context": len(tokens), "step_rows": 50, "step_outputs": 50}
    found = engine.logits(path, tokens, chunk, **sizes, **stock)
    assert_close(found, engine.logits(path, tokens, 50, **sizes))


@pytest.mark.parametrize(
    ("family", "slots"),
    [
        ("mistral", 0),
        ("granitemoe", 0),
        ("granitemoe", 3),
        ("qwen35moe", 3),
        ("gemma4_small", 0),
        ("granitehybrid", 0),
        ("bailing_hybrid", 0),
    ],
)
def test_random_batches_match(tiny_model, stock, family, slots):
    """Six sequences take turns in four replicas, and go back, fork and rest on the way."""
    path = tiny_model(family, **untippable(family))

    def run(**options):
        random, rows = np.random.RandomState(2), []
        sizes = {"context": 1000, "step_rows": 120, "step_outputs": 8, "checkpoints": 1}
        with engine.loaded(path, **sizes, **options) as (model, _):
            states = [model.create_sequence() for _ in range(6)]
            for _ in range(80):
                segments = []
                for index in random.permutation(6)[: random.randint(1, 5)]:
                    if random.rand() < 0.1:
                        source = states[random.randint(6)]
                        states[index] = model.fork(source, source.position - random.randint(2))
                    state, count = states[index], random.choice([1, 1, 1, 2, 30])
                    if random.rand() < 0.1:
                        state.rewind(random.randint(state.position + 1))
                    if random.rand() < 0.2:
                        state.checkpoint()
                    if random.rand() < 0.1:
                        model.park(state)
                    tokens = random.choice(TOKENS, count).tolist()
                    segments.append((state, tokens, random.randint(min(count, 2) + 1)))
                rows += step(model, *segments)
        return np.stack(rows)

    expected = run()
    assert_close(run(expert_slots=slots, **stock), expected)
    # Each step with a token that gets no logits goes to the prefill device.
    assert_close(run(expert_slots=slots, prefill_device=stock["device"]), expected)
    assert_close(run(expert_slots=slots, prefill_device="CPU", **stock), expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_decoding_goes_on_from_another_devices_prefill(tiny_model, device, family):
    path = tiny_model(family, **untippable(family))
    with engine.loaded(path, context=300, step_rows=280, prefill_device=device) as (model, state):
        step(model, (state, TOKENS[:260], 0))
        found = engine.append(model, state, TOKENS[260:], chunk=1)
    assert_close(found, engine.logits(path, TOKENS, context=300)[260:])


@pytest.mark.parametrize(("turns", "temperature"), [(1, 0), (3, 0), (1, 1), (3, 1)])
@pytest.mark.parametrize("family", ["llama", "mistral", "qwen35", "gemma4_small"])
def test_running_ahead_changes_no_bit(tiny_model, stock, family, turns, temperature):
    """Long stretches of drawn tokens, some others and a rewind, to the end of the context."""

    def run(interrupted):
        path = tiny_model(family, hidden_size=256, head_dim=64)
        with engine.loaded(path, context=270, checkpoints=1, **stock) as (model, other):
            states = [model.create_sequence() for _ in range(turns)]
            samplers = [native.Sampler(temperature=temperature, seed=n) for n in range(turns)]
            draws = [(sampler, row, [], None, None, False) for row, sampler in enumerate(samplers)]
            tokens, rows = TOKENS[:turns], []
            while states[0].position < 270:
                segments = [(s, [t], 1, None) for s, t in zip(states, tokens, strict=True)]
                tokens = [each[0][0] for each in model.step_and_sample(segments, draws)]
                rows.append([np.array(model.logits(row)) for row in range(turns)])
                if interrupted:  # no guess survives a step of another sequence
                    other.rewind(0)
                    step(model, (other, [0, 0], 0))
                if len(rows) % 40 == 0:
                    tokens[-1] = TOKENS[len(rows)]
                for state in states:
                    if len(rows) == 60:
                        state.checkpoint()
                    if len(rows) == 100:
                        assert state.rewind(60) == 60
            return np.array(rows), model.steps_ahead

    (ahead, steps_ahead), (plain, no_steps) = run(interrupted=False), run(interrupted=True)
    assert steps_ahead > len(ahead) / 2
    assert no_steps == 0
    np.testing.assert_array_equal(ahead, plain)
