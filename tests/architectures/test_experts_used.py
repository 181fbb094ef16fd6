"""Fewer experts for a token than the model was trained with."""

import numpy as np
import pytest

from edge0.errors import InvalidArgumentError, UnsupportedError
from tests.reference import engine
from tests.reference.expected import TOKENS


@pytest.mark.parametrize(
    ("family", "key"),
    [
        ("granitemoe", "num_experts_per_tok"),
        ("gemma4_moe", "top_k_experts"),
        ("bailing_hybrid", "num_experts_per_tok"),
    ],
)
def test_it_gives_the_model_that_was_made_with_that_number(tiny_model, family, key):
    found = engine.logits(tiny_model(family), TOKENS[:30], experts_used=1)
    assert np.array_equal(found, engine.logits(tiny_model(family, **{key: 1}), TOKENS[:30]))
    assert not np.allclose(found, engine.logits(tiny_model(family), TOKENS[:30]), atol=0.02)


@pytest.mark.parametrize(
    ("family", "used", "error"),
    [
        ("mixtral", 0, InvalidArgumentError),
        ("mixtral", 3, InvalidArgumentError),
        ("llama", 1, UnsupportedError),
    ],
)
def test_refusals(tiny_model, family, used, error):
    with pytest.raises(error) as refusal:
        engine.graph_of(tiny_model(family), experts_used=used)
    assert refusal.value.field == "experts_used"
