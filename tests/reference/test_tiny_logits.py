"""Each family, through our conversion, against transformers."""

import numpy as np
import pytest
from gguf import GGUFReader, dequantize

from tests.assets.files import rewrite_gguf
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


@pytest.mark.parametrize(("quantize", "mean_error"), [("F16", 0.01), ("Q8_0", 0.1)])
@pytest.mark.parametrize("family", ["llama", "granitemoe", "qwen3moe"])
def test_smaller_types_stay_close(tiny_model, family, quantize, mean_error):
    found = engine.logits(tiny_model(family, quantize), TOKENS)
    assert np.abs(found[POSITIONS] - EXPECTED[family]).mean() < mean_error


@pytest.mark.parametrize("family", ["llama", "granitemoe", "qwen3moe"])
def test_four_bits_give_what_their_decoded_weights_give(tiny_model, tmp_path, family):
    """Only the rounding of inputs to 8 bits is left, which is far less than that of the weights."""
    quantized = tiny_model(family, "Q4_0")

    def decode(arrays):
        for tensor in GGUFReader(quantized).tensors:
            arrays[tensor.name] = dequantize(tensor.data, tensor.tensor_type).astype(np.float32)

    (decoded,) = rewrite_gguf(tiny_model(family), tmp_path / "decoded.gguf", edit_arrays=decode)
    found, wanted = engine.logits(quantized, TOKENS), engine.logits(decoded, TOKENS)
    cost_of_four_bits = np.abs(wanted[POSITIONS] - EXPECTED[family]).mean()
    assert np.abs(found - wanted).mean() < min(0.1, cost_of_four_bits / 3)
