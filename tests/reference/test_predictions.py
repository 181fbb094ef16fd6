"""Qwen3.5's prediction layer against one made of `transformers`' modules."""

import numpy as np
import pytest

from edge0 import native
from edge0.architectures import build_graph, build_predictor
from edge0.assets import open_assets
from tests.reference import expected


@pytest.mark.parametrize("family", ["qwen35_mtp", "qwen35moe_mtp"])
def test_the_prediction_layer_gives_the_reference_logits(tiny_model, family):
    assets, tokens = open_assets(tiny_model(family)), expected.TOKENS
    options = native.ModelOptions(context=320, step_rows=320, step_outputs=320)
    ledger = native.Ledger(1 << 30)
    graph = build_graph(assets.metadata, assets.tensors)
    model = native.Model(ledger, graph, options)
    layer = build_predictor(assets.metadata, assets.tensors, graph)
    predictor = native.Model(ledger, layer, options, base=model)

    model.step([(model.create_sequence(), tokens[:-1], len(tokens) - 1, None)])
    hidden = b"".join(model.hidden(row) for row in range(len(tokens) - 1))
    predictor.step([(predictor.create_sequence(), tokens[1:], len(tokens) - 1, None)], given=hidden)
    found = [np.array(predictor.logits(row)) for row in expected.POSITIONS[:-1]]
    np.testing.assert_allclose(found, expected.load("predictions")[family], atol=expected.TOLERANCE)
