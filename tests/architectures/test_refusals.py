"""Files that contradict themselves, or need what no family implements, are refused by name."""

import pytest

from edge0 import native
from edge0.architectures import build_graph, trained_context
from edge0.assets import open_assets
from edge0.errors import AssetInvalidError, IncompatibleError


@pytest.fixture
def parts(tiny_model):
    def read(family):
        assets = open_assets(tiny_model(family))
        return dict(assets.metadata), dict(assets.tensors)

    return read


@pytest.mark.parametrize(
    ("key", "value", "error", "named"),
    [
        ("general.architecture", "mamba", IncompatibleError, "mamba"),
        ("llama.rope.scaling.type", "yarn", IncompatibleError, "yarn"),
        ("llama.final_logit_softcapping", 30.0, IncompatibleError, "softcapping"),
        ("llama.attention.head_count_kv", [2, 4], IncompatibleError, "head_count_kv"),
        ("llama.block_count", 1, IncompatibleError, "blk.1"),
        ("llama.block_count", 2**31 - 1, AssetInvalidError, "blk.2"),
        ("llama.block_count", "two", AssetInvalidError, "block_count"),
        ("llama.embedding_length", 128, AssetInvalidError, "embedding_length"),
        ("llama.attention.head_count", 0, AssetInvalidError, "head_count"),
        ("llama.attention.head_count_kv", 4, AssetInvalidError, "head_count_kv"),
        ("llama.attention.layer_norm_rms_epsilon", float("nan"), AssetInvalidError, "epsilon"),
        ("llama.rope.dimension_count", 18, AssetInvalidError, "rotary width"),
        ("llama.expert_count", 4, AssetInvalidError, "expert_count"),
        ("llama.expert_used_count", 9, AssetInvalidError, "9 of 8"),
    ],
)
def test_metadata(parts, key, value, error, named):
    metadata, tensors = parts("mixtral")
    with pytest.raises(error, match=named):
        build_graph(metadata | {key: value}, tensors)


def test_a_tensor_without_a_use_is_not_ignored(parts):
    metadata, tensors = parts("llama")
    with pytest.raises(IncompatibleError, match=r"blk\.0\.ffn_up\.bias"):
        build_graph(metadata, tensors | {"blk.0.ffn_up.bias": tensors["output_norm.weight"]})


def test_a_misshapen_tensor_is_named(parts):
    metadata, tensors = parts("llama")
    with pytest.raises(AssetInvalidError, match="ffn_up"):
        build_graph(metadata, tensors | {"blk.1.ffn_down.weight": tensors["blk.1.ffn_up.weight"]})


def test_drafting_layers_are_left_out(parts):
    metadata, tensors = parts("qwen35")
    metadata |= {"qwen35.block_count": 5, "qwen35.nextn_predict_layers": 1}
    tensors["blk.4.nextn.enorm.weight"] = tensors["output_norm.weight"]
    assert build_graph(metadata, tensors).recurrent
    assert trained_context(metadata) == 4096


def test_a_name_from_the_file_stays_on_one_printable_line(parts):
    metadata, tensors = parts("llama")
    with pytest.raises(IncompatibleError) as refusal:
        build_graph(metadata, tensors | {"a\r\n\x1b[2J温": tensors["output_norm.weight"]})
    assert r"a\r\n\x1b[2J温" in str(refusal.value)


def test_a_count_may_be_listed_for_each_layer(parts):
    """Granite 4.0's dense models state their key heads so."""
    metadata, tensors = parts("granite")
    key = "granite.attention.head_count_kv"
    options = native.ModelOptions(context=64, step_rows=8)
    listed = build_graph(metadata | {key: [metadata[key]] * 2}, tensors)
    plain = build_graph(metadata, tensors)
    assert native.plan_memory(listed, options) == native.plan_memory(plain, options)


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("attn_q", "attn_qkv"),
        ("ffn_gate_exps", "ffn_gate.0"),
    ],
)
def test_another_layout_is_incompatible_and_not_damage(parts, usual, other):
    metadata, tensors = parts("mixtral")
    tensors[f"blk.0.{other}.weight"] = tensors.pop(f"blk.0.{usual}.weight")
    with pytest.raises(IncompatibleError, match=other):
        build_graph(metadata, tensors)
