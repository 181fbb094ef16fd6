"""Each family, through our conversion, against transformers."""

import numpy as np
import pytest

from tests.reference import engine, expected
from tests.reference.expected import POSITIONS, TOKENS
from tests.support.tiny_models import FAMILIES

EXPECTED = expected.load("tiny")


@pytest.mark.parametrize("chunk", [1, 13, 128])
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_match(tiny_model, family, chunk):
    found = engine.logits(tiny_model(family), TOKENS, chunk)
    np.testing.assert_allclose(found[POSITIONS], EXPECTED[family], atol=expected.TOLERANCE)


@pytest.mark.parametrize("family", ["mixtral", "granitemoe", "qwen3moe", "qwen35moe"])
def test_logits_match_with_expert_slots(tiny_model, family):
    found = engine.logits(tiny_model(family), TOKENS, chunk=13, expert_slots=4)
    np.testing.assert_allclose(found[POSITIONS], EXPECTED[family], atol=expected.TOLERANCE)


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_match_after_a_restored_checkpoint(tiny_model, family):
    with engine.loaded(tiny_model(family), checkpoints=2) as (model, state):
        start = engine.append(model, state, TOKENS[:20])
        state.checkpoint()
        engine.append(model, state, TOKENS[::-1], chunk=13)
        assert state.rewind(20) == 20
        found = np.concatenate([start, engine.append(model, state, TOKENS[20:])])
    np.testing.assert_allclose(found[POSITIONS], EXPECTED[family], atol=expected.TOLERANCE)


@pytest.mark.parametrize(("quantize", "mean_error"), [("F16", 0.01), ("Q8_0", 0.1), ("Q4_0", 0.8)])
@pytest.mark.parametrize("family", ["llama", "granitemoe", "qwen3moe"])
def test_smaller_types_stay_close(tiny_model, family, quantize, mean_error):
    found = engine.logits(tiny_model(family, quantize), TOKENS)
    assert np.abs(found[POSITIONS] - EXPECTED[family]).mean() < mean_error
