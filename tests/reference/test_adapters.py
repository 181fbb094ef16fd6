"""LoRA adapters against PEFT, alone and mixed in a batch."""

import numpy as np
import pytest

from edge0.architectures import build_graph
from edge0.assets import open_adapter, open_assets
from edge0.errors import IncompatibleError
from tests.assets.files import rewrite_gguf
from tests.devices.comparing import assert_close
from tests.reference import engine, expected
from tests.reference.adapting import mixed_steps, two_adapters
from tests.reference.expected import POSITIONS, TOKENS
from tests.support.tiny_models import CONFIGS, MIXTURES
from tests.support.tiny_models.adapters import (
    ADAPTERS,
    SMOL,
    adapter,
    write_adapter,
)

EXPECTED = expected.load("adapters")
TINY = [name for name in ADAPTERS if name not in ("smol", "llama_embedding")]


@pytest.mark.parametrize("name", TINY)
def test_logits_match_peft(tiny_model, tmp_path, name):
    family = ADAPTERS[name][0]
    path, adapters = tiny_model(family), [adapter(name, tmp_path)]
    found = engine.logits(path, TOKENS, adapters=adapters)
    np.testing.assert_allclose(found[POSITIONS], EXPECTED[name], atol=expected.TOLERANCE)
    assert np.abs(EXPECTED[name] - expected.load("tiny")[family]).max() > 10 * expected.TOLERANCE

    slots = {"expert_slots": 2} if family in MIXTURES else {}
    again = engine.logits(path, TOKENS[:60], chunk=7, adapters=adapters, threads=3, **slots)
    assert np.array_equal(again, found[:60])


@pytest.mark.real_model
def test_logprobs_of_a_real_model_match_peft(real_model, tmp_path):
    tokens, adapters = expected.load(SMOL)["tokens"].tolist(), [adapter("smol", tmp_path)]
    found = engine.log_softmax(engine.logits(real_model(SMOL, "F16"), tokens, adapters=adapters))
    errors = np.take_along_axis(found, EXPECTED["smol ids"], axis=1) - EXPECTED["smol logprobs"]
    assert np.abs(errors).mean() < 0.005
    assert np.abs(errors).max() < 0.05


@pytest.mark.parametrize(("family", "slots"), [("llama", 0), ("qwen3moe", 0), ("qwen3moe", 2)])
def test_a_mixed_batch_gives_each_its_own_bits(tiny_model, tmp_path, family, slots):
    path, adapters = tiny_model(family, "Q4_0"), two_adapters(family, tmp_path)
    with engine.loaded(path, adapters=adapters, expert_slots=slots, threads=2) as (model, _):
        found = mixed_steps(model, [2, 0, 1, 1])
    for rows, own in zip(found, [adapters[1:], [], adapters[:1], adapters[:1]], strict=True):
        assert np.array_equal(rows, engine.logits(path, TOKENS[:28], adapters=own)[24:])
    assert len({rows.tobytes() for rows in found}) == 3


def test_an_adapted_router_chooses_as_one_with_merged_weights(tiny_model, tmp_path):
    factors = write_adapter(CONFIGS["qwen3moe"], ("gate",), tmp_path / "router")

    def merge(arrays):
        for index, (a, b) in enumerate(factors.values()):
            change = b.astype(np.float32) @ a.astype(np.float32) / 2  # alpha over the rank
            name = f"blk.{index}.ffn_gate_inp.weight"
            arrays[name] = arrays[name] + change

    path = tiny_model("qwen3moe")
    (merged,) = rewrite_gguf(path, tmp_path / "merged.gguf", edit_arrays=merge)
    found = engine.logits(path, TOKENS[:60], adapters=[tmp_path / "router"])
    assert_close(found, engine.logits(merged, TOKENS[:60]), tolerance=0.002)
    assert np.abs(found - engine.logits(path, TOKENS[:60])).max() > 0.2


def test_alpha_over_the_rank_scales_the_change(tiny_model, tmp_path):
    """As in llama.cpp's files; our conversion of this adapter has multiplied that in."""
    base = open_assets(tiny_model("llama"))
    tensors = open_adapter(adapter("llama", tmp_path), base).tensors

    def logits(alpha):
        graph = build_graph(base.metadata, base.tensors, [({"adapter.lora.alpha": alpha}, tensors)])
        with engine.running(graph) as model:
            return engine.append(model, model.create_sequence(adapter=1), TOKENS[:9])

    assert np.array_equal(logits(4.0), logits(0.0))
    np.testing.assert_allclose(
        logits(1e-6), engine.logits(tiny_model("llama"), TOKENS[:9]), atol=0.01
    )


def test_an_adapted_embedding_is_refused(tiny_model, tmp_path):
    with pytest.raises(IncompatibleError, match="token_embd"):
        engine.graph_of(tiny_model("llama"), adapters=[adapter("llama_embedding", tmp_path)])


@pytest.mark.parametrize(
    ("target", "ending", "named"),
    [
        ("blk.0.attn_k.weight", "lora_b", "does not fit"),
        ("blk.9.attn_q.weight", "lora_b", "blk.9.attn_q.weight, which the model lacks"),
        ("blk.0.attn_q.weight", "magnitude", "attn_q.weight.magnitude"),
    ],
)
def test_what_does_not_fit_is_named(tiny_model, tmp_path, target, ending, named):
    base = open_assets(tiny_model("llama"))
    own = open_adapter(adapter("llama", tmp_path), base).tensors
    a, b = (own[f"blk.0.attn_q.weight.lora_{factor}"] for factor in "ab")
    tensors = {f"{target}.lora_a": a, f"{target}.{ending}": b}
    with pytest.raises(IncompatibleError, match=named):
        build_graph(base.metadata, base.tensors, [({}, tensors)])
