import numpy as np
import pytest

from tests.devices.comparing import (
    MIXTURES,
    QUANTIZED_TOLERANCE,
    TOKENS,
    TOLERANCE,
    assert_close,
    step,
)
from tests.reference import engine
from tests.support.tiny_models import FAMILIES

SHORT = TOKENS[:80]


@pytest.mark.parametrize("chunk", [1, 13, 80])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_matches(tiny_model, stock, family, chunk):
    path = tiny_model(family)
    assert_close(engine.logits(path, SHORT, chunk, **stock), engine.logits(path, SHORT))


@pytest.mark.parametrize("chunk", [1, 13, 80])
@pytest.mark.parametrize("slots", [1, 6])
@pytest.mark.parametrize("family", MIXTURES)
def test_experts_in_slots_match(tiny_model, stock, family, slots, chunk):
    path = tiny_model(family)
    with engine.loaded(path, expert_slots=slots, **stock) as (model, state):
        assert_close(engine.append(model, state, SHORT, chunk), engine.logits(path, SHORT))
        assert model.expert_activity()["loads"] > 0


@pytest.mark.parametrize("chunk", [1, 100])
@pytest.mark.parametrize("family", ["llama3", "mistral", "smollm3", "granite", "qwen3"])
def test_heads_of_a_real_size_match_past_one_span_of_the_cache(tiny_model, stock, family, chunk):
    path = tiny_model(family, hidden_size=256, head_dim=64)
    found = engine.logits(path, TOKENS, chunk, context=300, **stock)
    assert_close(found, engine.logits(path, TOKENS, context=300))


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


@pytest.mark.parametrize(
    ("family", "slots"), [("mistral", 0), ("granitemoe", 0), ("granitemoe", 3), ("qwen35moe", 3)]
)
def test_random_batches_match(tiny_model, stock, family, slots):
    # Recurrent state would carry one tipped choice into many rows, so there all experts are chosen.
    path = tiny_model(family, **({"num_experts_per_tok": 16} if family == "qwen35moe" else {}))

    def run(**options):
        random, rows = np.random.RandomState(2), []
        sizes = {"context": 300, "step_rows": 36, "step_outputs": 8, "checkpoints": 1}
        with engine.loaded(path, **sizes, **options) as (model, first):
            states = [first, *(model.create_state() for _ in range(3))]
            for _ in range(40):
                segments = []
                for index in random.permutation(4)[: random.randint(1, 5)]:
                    state, count = states[index], random.choice([1, 1, 2, 9])
                    if random.rand() < 0.2:
                        state.rewind(random.randint(state.position + 1))
                    if random.rand() < 0.2:
                        state.checkpoint()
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
    path = tiny_model(family)
    with engine.loaded(path, context=300, step_rows=280, prefill_device=device) as (model, state):
        step(model, (state, TOKENS[:260], 0))
        found = engine.append(model, state, TOKENS[260:], chunk=1)
    assert_close(found, engine.logits(path, TOKENS, context=300)[260:])


@pytest.mark.parametrize("turns", [1, 3])
def test_running_ahead_on_guesses_changes_no_bit(tiny_model, stock, turns):
    """Greedy for long stretches, with some other tokens and rewinds, to the end of the context."""

    def run(interrupted):
        path = tiny_model("llama", hidden_size=256, head_dim=64)
        with engine.loaded(path, context=270, **stock) as (model, other):
            states = [model.create_state() for _ in range(turns)]
            tokens, rows = TOKENS[:turns], []
            while states[0].position < 270:
                if interrupted:  # no guess survives a step of another sequence
                    other.rewind(0)
                    step(model, (other, [0, 0], 0))
                rows.append(
                    step(model, *((s, [t], 1) for s, t in zip(states, tokens, strict=True)))
                )
                tokens = np.argmax(rows[-1], axis=-1).tolist()
                if len(rows) % 40 == 0:
                    tokens[-1] = TOKENS[len(rows)]
                if len(rows) == 100:
                    for state in states:
                        state.rewind(90)
        return np.array(rows)

    np.testing.assert_array_equal(run(interrupted=False), run(interrupted=True))
