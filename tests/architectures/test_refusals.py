"""Files that contradict themselves, or need what no family implements, are refused by name."""

from random import Random

import pytest

from edge0 import native
from edge0.architectures import build_graph, trained_context
from edge0.assets import open_assets
from edge0.errors import AssetInvalidError, IncompatibleError
from tests.reference.engine import graph_of
from tests.support.tiny_models import FAMILIES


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
        ("llama.rope.scaling.type", "dynamic", IncompatibleError, "dynamic"),
        ("llama.rope.scaling.type", "longrope", AssetInvalidError, "rope_factors_long"),
        ("llama.expert_gating_func", 3, IncompatibleError, "expert_gating_func"),
        ("llama.expert_group_count", 2, IncompatibleError, "expert_group_count"),
        ("llama.attention.temperature_scale", 0.1, IncompatibleError, "temperature_scale"),
        ("llama.final_logit_softcapping", 30.0, IncompatibleError, "softcapping"),
        ("llama.attention.head_count_kv", [2, 4], AssetInvalidError, "head_count_kv"),
        ("llama.attention.head_count_kv", [2], AssetInvalidError, "each layer"),
        ("llama.attention.head_count", [4, 8], IncompatibleError, "head_count"),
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


@pytest.mark.parametrize(
    ("family", "key", "value", "error", "named"),
    [
        ("gemma3", "attn_logit_softcapping", 50.0, IncompatibleError, "attn_logit_softcapping"),
        ("gemma4_small", "attention.shared_kv_layers", 3, AssetInvalidError, "shared_kv_layers"),
        ("gemma4_small", "embedding_length_per_layer_input", 16, AssetInvalidError, "per_layer"),
        ("gemma4_moe", "expert_count", 8, AssetInvalidError, "expert_count"),
        ("gpt_oss", "rope.freq_base", 1.0, AssetInvalidError, "freq_base"),
        ("gpt_oss", "rope.scaling.yarn_ext_factor", 0.5, IncompatibleError, "yarn_ext_factor"),
        ("phi3", "attention.head_count_kv", 1, AssetInvalidError, "attn_qkv"),
        ("granitehybrid", "ssm.group_count", 2, AssetInvalidError, "ssm_in"),
        ("bailing_hybrid", "kda.safe_gate", False, IncompatibleError, "safe_gate"),
        ("bailing_hybrid", "expert_group_count", 3, AssetInvalidError, "3 groups"),
        ("bailing_hybrid", "rope.dimension_sections", [2, 3, 3], IncompatibleError, "sections"),
        ("glm4_moe_lite", "swiglu_clamp_exp", [1.0] * 3, IncompatibleError, "swiglu_clamp_exp"),
    ],
)
def test_a_familys_own_metadata(tiny_model, family, key, value, error, named):
    with pytest.raises(error, match=named):
        graph_of(tiny_model(family), {key: value})


@pytest.mark.parametrize("family", FAMILIES)
def test_any_damage_gives_a_graph_that_plans_or_a_clear_error(parts, family):
    """Each key gets odd values in turn, and each tensor the shape of another."""
    metadata, tensors = parts(family)
    keys = [key for key in metadata if key.startswith(f"{metadata['general.architecture']}.")]
    values = 0, 1, 3, 48, 2**31 - 1, 2**40, -1, 1e-20, float("inf"), "text", [], [1], ["a"] * 9
    cases = [(metadata | {key: value}, tensors) for key in keys for value in values]
    random = Random(family)
    cases += [(metadata, tensors | {name: random.choice([*tensors.values()])}) for name in tensors]
    options = native.ModelOptions(context=64, step_rows=8, kernels="ggml")
    refused = 0
    for case in cases:
        try:
            native.plan_memory(build_graph(*case), options)
        except (AssetInvalidError, IncompatibleError):
            refused += 1
    assert refused > len(cases) / 3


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
