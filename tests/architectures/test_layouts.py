"""Files that other programs, or earlier versions of llama.cpp, wrote give the same logits."""

import numpy as np
import pytest

from tests.assets.files import rewrite_gguf
from tests.reference import engine
from tests.reference.expected import TOKENS


def assert_same_logits(path, original, changes=None):
    found = engine.logits(path, TOKENS[:40], changes=changes)
    assert np.array_equal(found, engine.logits(original, TOKENS[:40]))


@pytest.mark.parametrize("family", ["qwen35", "qwen35moe"])
def test_qwen35_as_ollama_writes_it(tiny_model, tmp_path, family):
    def edit(arrays):
        for index in range(3):
            arrays[f"blk.{index}.ssm_dt"] = arrays.pop(f"blk.{index}.ssm_dt.bias")
        arrays["v.blk.0.attn_q.weight"] = arrays["mtp.fc.weight"] = np.ones((4, 32), np.float32)

    changes = {
        "attention.head_count_kv": [0, 0, 0, 2],
        "ssm.v_head_reordered": True,
        "rope.mrope_interleaved": True,
        "vision.block_count": 1,
    }
    (path,) = rewrite_gguf(tiny_model(family), tmp_path / "ollama.gguf", edit_arrays=edit)
    assert_same_logits(path, tiny_model(family), changes)


def test_qwen3_next_with_one_input_projection(tiny_model, tmp_path):
    def fuse(arrays):
        for index in range(3):
            parts = np.split(arrays.pop(f"blk.{index}.attn_qkv.weight"), [32, 64])
            parts.append(arrays.pop(f"blk.{index}.attn_gate.weight"))
            by_key_head = np.concatenate([part.reshape(2, -1, 64) for part in parts], axis=1)
            arrays[f"blk.{index}.ssm_in.weight"] = by_key_head.reshape(-1, 64)

    (path,) = rewrite_gguf(tiny_model("qwen3next"), tmp_path / "early.gguf", edit_arrays=fuse)
    assert_same_logits(path, tiny_model("qwen3next"))


def test_glm_without_its_gating_function(tiny_model):
    path = tiny_model("glm4_moe_lite")
    assert_same_logits(path, path, {"expert_gating_func": None})
