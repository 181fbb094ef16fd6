"""Each family, through our conversion, against transformers."""

import numpy as np
import pytest
from gguf import GGUFReader, dequantize

from tests.assets.files import rewrite_gguf
from tests.reference import engine, expected
from tests.reference.expected import POSITIONS, TOKENS
from tests.support.tiny_models import FAMILIES, MIXTURES, VARIANTS

EXPECTED = expected.load("tiny")


@pytest.mark.parametrize("chunk", [1, 13, 128])
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_match(tiny_model, family, chunk):
    found = engine.logits(tiny_model(family), TOKENS, chunk)
    np.testing.assert_allclose(found[POSITIONS], EXPECTED[family], atol=expected.TOLERANCE)


@pytest.mark.parametrize("family", MIXTURES)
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


@pytest.mark.parametrize("variant", ["qwen35_mtp", "qwen35moe_mtp"])
def test_a_prediction_layer_changes_no_logit(tiny_model, variant):
    found = engine.logits(tiny_model(variant), TOKENS)[POSITIONS]
    np.testing.assert_allclose(found, EXPECTED[VARIANTS[variant]], atol=expected.TOLERANCE)


def test_mxfp4_experts_stay_close(tiny_model):
    """The weights are the same, but their inputs are rounded to 8 bits."""
    found = engine.logits(tiny_model("gpt_oss_mxfp4"), TOKENS)[POSITIONS]
    assert np.abs(found - EXPECTED["gpt_oss"]).mean() < 0.05


@pytest.mark.parametrize("kernels", ["auto", "ggml"])
def test_longrope_takes_its_factors_from_the_loaded_context(tiny_model, kernels):
    def last_logits(context):
        return engine.logits(tiny_model("phi4"), TOKENS[:128], context=context, kernels=kernels)[-1]

    np.testing.assert_allclose(last_logits(128), EXPECTED["phi4 short"], atol=expected.TOLERANCE)
    np.testing.assert_array_equal(last_logits(129), last_logits(256))
    assert np.abs(last_logits(129) - last_logits(128)).max() > 10 * expected.TOLERANCE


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
