"""Decoders that embed a text, and the layers that predict further tokens."""

import numpy as np
import pytest

from edge0.architectures import build_graph, build_predictor
from edge0.assets import open_assets
from edge0.errors import IncompatibleError
from tests.reference import engine
from tests.reference.expected import TOKENS


def test_a_pooled_decoder_gives_the_direction_of_its_last_hidden_state(tiny_model):
    path = tiny_model("qwen3")
    with engine.loaded(path) as (model, sequence):
        assert model.step([(sequence, TOKENS[:30], 1, None)])
        hidden = np.frombuffer(model.hidden(0), np.float32)
    with engine.loaded(path, changes={"pooling_type": 3}) as (model, sequence):
        assert model.step([(sequence, TOKENS[:30], 1, None)])
        np.testing.assert_allclose(model.logits(0), hidden / np.linalg.norm(hidden), atol=1e-6)


def test_a_decoder_that_reranks_is_refused(tiny_model):
    with pytest.raises(IncompatibleError, match="reranking with qwen3"):
        engine.graph_of(tiny_model("qwen3"), {"pooling_type": 4})


@pytest.mark.parametrize(
    ("family", "predicts"),
    [("qwen35_mtp", True), ("qwen35moe_mtp", True), ("qwen35", False), ("llama", False)],
)
def test_a_predictor_is_built_where_the_file_has_one(tiny_model, family, predicts):
    assets = open_assets(tiny_model(family))
    base = build_graph(assets.metadata, assets.tensors)
    predictor = build_predictor(assets.metadata, assets.tensors, base)
    assert (predictor and predictor.output_width) == (base.vocabulary if predicts else None)
