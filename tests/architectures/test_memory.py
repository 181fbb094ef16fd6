"""What each family keeps in memory, and what it does not."""

import os
import shutil

import numpy as np
import pytest

from edge0 import native
from edge0.assets import open_assets
from edge0.errors import AssetInvalidError
from tests.reference import engine

CONTEXT = 32768
LONG = {"max_position_embeddings": 2 * CONTEXT}
PAGE = 64  # positions


def bytes_per_position(graph):
    def planned(context):
        return native.plan_sequence(graph, native.ModelOptions(context=context, step_rows=128))

    return (planned(CONTEXT) - planned(CONTEXT // 2)) / (CONTEXT // 2)


@pytest.mark.parametrize(
    ("family", "halves"),
    [
        ("gemma3", 2 * 2 * 32),  # of six layers, one has no window
        ("gemma4", 2 * 1 * 64),
        ("gemma4_small", 2 * 2 * 64),  # two have none, and share their keys and values
        ("gpt_oss", 2 * 2 * 32),
        ("phi3", 0),
        ("lfm2", 2 * 2 * 16),
        ("granitehybrid", 2 * 2 * 16),
        ("glm4_moe_lite", 3 * (64 + 16)),  # one latent key in each layer, and no values
        ("bailing_hybrid", 2 * (64 + 16)),
    ],
)
def test_a_position_takes_only_what_later_tokens_read(tiny_model, family, halves):
    page_overhead = 4096 / PAGE
    found = bytes_per_position(engine.graph_of(tiny_model(family, **LONG)))
    assert 2 * halves <= found <= 2 * halves + page_overhead


def test_window_layers_hold_only_their_window_after_32768_tokens(tiny_model):
    """Every layer of this model has the window, which also keeps the test quick."""
    path = tiny_model("gemma3", num_hidden_layers=2, **LONG)
    with engine.loaded(path, context=CONTEXT) as (model, sequence):
        held = []
        while sequence.position < CONTEXT:
            assert model.step([(sequence, [7] * 128, 0, None)])
            held.append(native.bytes_held([sequence]))
    assert max(held) == held[-1] == held[1]


def test_embeddings_for_each_layer_stay_in_the_file(tiny_model):
    path = tiny_model("gemma4_small")
    sizes = {name: tensor.size for name, tensor in open_assets(path).tensors.items()}
    table = sizes.pop("per_layer_token_embd.weight")
    options = native.ModelOptions(context=64, step_rows=8)
    resident = native.plan_memory(engine.graph_of(path), options)["resident_weights"]
    assert sum(sizes.values()) <= resident < sum(sizes.values()) + table / 10


@pytest.mark.parametrize("kernels", ["auto", "ggml"])
def test_a_table_that_is_cut_gives_an_error(tiny_model, tmp_path, kernels):
    path = shutil.copy(tiny_model("gemma4_small"), tmp_path)
    with engine.loaded(path, kernels=kernels, threads=2) as (model, sequence):
        assert np.isfinite(engine.append(model, sequence, [1, 2, 3])).all()
        os.truncate(path, 1000)
        with pytest.raises(AssetInvalidError, match="changed"):
            engine.append(model, sequence, [4, 5, 6])
        assert sequence.position == 3
