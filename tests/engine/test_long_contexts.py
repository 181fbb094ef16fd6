"""Default contexts of the models whose arithmetic or steps depend on their context."""

import pytest

import edge0
from edge0 import LoadOverrides
from edge0.assets.conversion import convert
from tests.engine.helpers import digits, fixed, trace, user
from tests.support.tiny_models import CONFIGS, checkpoint


def test_the_budget_does_not_choose_the_factors_of_longrope(open_runtime, tmp_path):
    original = {"original_max_position_embeddings": 4096}
    scaling = CONFIGS["phi4"]["rope_scaling"] | original
    lengths = original | {"rope_scaling": scaling, "max_position_embeddings": 16384}
    path = convert(checkpoint("phi4", tmp_path / "phi4", **lengths), "F32", tmp_path)
    question = [user(digits(1, 100))]

    def answer(budget, context=None):
        model = open_runtime(memory_budget_bytes=budget).load_model(
            path, LoadOverrides(context=context, prefill_chunk=32)
        )
        return model.describe().context, trace(model, question, fixed())[1]

    least = (
        open_runtime()
        .resolve_load_configuration(path, LoadOverrides(context=2048, prefill_chunk=32))
        .needed_bytes
    )
    (roomy, tokens), (tight, same) = answer(1 << 30), answer(least)
    assert (roomy, tight, tokens) == (4096, 2048, same)
    assert answer(1 << 30, context=16384)[1] != tokens


def test_a_decoder_that_pools_by_the_mean_gets_a_context_that_fits_one_step(
    runtime, tiny_model, monkeypatch
):
    monkeypatch.setattr("tests.support.tiny_models.checkpoints.LONGEST_INPUT", 1 << 17)
    path = tiny_model("qwen3_embedding", pooling="mean_tokens", max_position_embeddings=1 << 17)
    model = runtime.load_model(path)
    assert model.describe().context == 8192
    assert model.embed(["a log", "7"]).embeddings[1] == model.embed(["7"]).embeddings[0]
    with pytest.raises(edge0.InvalidArgumentError, match="list of strings"):
        model.embed(None)
