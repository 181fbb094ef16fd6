"""Opening adapters. An adapter must change a GGUF as merging it changes the checkpoint."""

import shutil

import numpy as np
import pytest
from gguf import GGUFReader
from safetensors.numpy import load_file, save_file

from edge0.assets import open_adapter, open_assets
from edge0.assets.conversion import convert
from edge0.assets.conversion.peft import convert_adapter
from edge0.errors import AssetInvalidError, IncompatibleError
from tests.assets.files import edit_json, edit_tensors, rewrite_gguf
from tests.support import tiny_models
from tests.support.tiny_models.adapters import ATTENTION, MLP, STACKS, adapter, write_adapter

SCALE = 2 / 4  # the seeded adapters' alpha over their rank
WEIGHTS = "adapter_model.safetensors"


@pytest.fixture
def base(tiny_model):
    return open_assets(tiny_model("llama"))


@pytest.fixture
def folder(tmp_path):
    return adapter("llama", tmp_path / "adapter")


@pytest.fixture
def gguf(folder, base, tmp_path):
    convert_adapter(folder, base, tmp_path / "adapter.gguf")
    return tmp_path / "adapter.gguf"


def arrays_of(path):
    return {tensor.name: tensor.data.astype(np.float32) for tensor in GGUFReader(path).tensors}


def changes_of(folder, model):
    """What the adapter adds to each of the GGUF's tensors."""
    open_adapter(folder, open_assets(model))  # it fits
    convert_adapter(folder, open_assets(model), folder / "converted.gguf")
    arrays = arrays_of(folder / "converted.gguf")
    changes = {}
    for name in {name.rpartition(".")[0] for name in arrays}:
        a, b = arrays[f"{name}.lora_a"], arrays[f"{name}.lora_b"]
        changes[name] = a @ b.T if name == "token_embd.weight" else b @ a
    return changes


def assert_same(found, wanted):
    assert found.keys() == wanted.keys()
    for name, change in wanted.items():
        np.testing.assert_allclose(found[name], change, atol=5e-4, err_msg=name)


def edit_factors(folder, change):
    save_file(change(load_file(folder / WEIGHTS)), folder / WEIGHTS)


@pytest.mark.parametrize(
    ("family", "targets"),
    [
        ("llama", (*ATTENTION, *MLP, "embed_tokens", "lm_head")),
        ("mixtral", ("q_proj", "w1", "w2", "gate")),
        ("granitehybrid_moe", ("k_proj", "in_proj", "input_linear", "output_linear")),
        ("granite4", ("q_proj", "input_linear")),
        ("ministral3", ATTENTION),
        ("phi3", ("qkv_proj", "gate_up_proj")),
        ("gemma4_moe", (*ATTENTION, *STACKS)),
        ("gpt_oss", ("q_proj", *STACKS)),
        ("gpt_oss", STACKS[:1]),
        ("qwen3moe", ("experts.3.up_proj", "experts.5.up_proj")),
        ("qwen35moe", ("in_proj_qkv", "in_proj_z", "in_proj_a", "out_proj", *STACKS)),
        ("qwen3next", ("in_proj_qkvz", "in_proj_ba", "out_proj")),
        ("lfm2", ("in_proj", "out_proj", "w3")),
        ("glm4_moe_lite", ("q_b_proj", "kv_a_proj_with_mqa", "kv_b_proj")),
        ("bailing_hybrid", ("g_proj", "f_proj", "kv_b_proj", "dense")),
    ],
)
def test_it_equals_merging_into_the_checkpoint(tiny_model, tmp_path, family, targets):
    factors = write_adapter(tiny_models.CONFIGS[family], targets, tmp_path / "adapter")

    def merge(tensors):
        for name, (a, b) in factors.items():
            change = SCALE * b.astype(np.float32) @ a.astype(np.float32)
            if "embed_tokens" in name or (family == "gpt_oss" and change.ndim == 3):
                change = change.swapaxes(-1, -2)
            tensors[name] = np.ascontiguousarray(tensors[name].astype(np.float32) + change)
        return tensors

    edit_tensors(tiny_models.checkpoint(family, tmp_path / "merged"), merge)
    before = arrays_of(tiny_model(family))
    after = arrays_of(convert(tmp_path / "merged", "F32", tmp_path))
    wanted = {name: after[name] - before[name] for name in after}
    found = changes_of(tmp_path / "adapter", tiny_model(family))
    assert_same(found, {name: change for name, change in wanted.items() if change.any()})


def test_each_module_has_its_own_scale(tiny_model, tmp_path):
    folder = adapter("llama_patterns", tmp_path / "adapter")
    saved = {name: t.astype(np.float32) for name, t in load_file(folder / WEIGHTS).items()}
    changes = changes_of(folder, tiny_model("llama"))
    for layer, module, name, scale in [
        (0, "o_proj", "attn_output", 1 / 4**0.5),
        (0, "v_proj", "attn_v", 1 / 2**0.5),
        (1, "v_proj", "attn_v", 1.5 / 2**0.5),
    ]:
        prefix = f"base_model.model.model.layers.{layer}.self_attn.{module}"
        product = saved[f"{prefix}.lora_B.weight"] @ saved[f"{prefix}.lora_A.weight"]
        np.testing.assert_allclose(
            changes[f"blk.{layer}.{name}.weight"], scale * product, atol=2e-3
        )


def test_factors_of_very_different_sizes_lose_nothing(tiny_model, folder):
    wanted = changes_of(folder, tiny_model("llama"))
    edit_factors(
        folder, lambda t: {n: t[n] * t[n].dtype.type(2.0 ** (20 if "_A" in n else -20)) for n in t}
    )
    assert_same(changes_of(folder, tiny_model("llama")), wanted)


@pytest.mark.parametrize("version", [None, "0.18.1", "0.19.0"])
def test_stacks_as_older_releases_of_peft_saved_them(tiny_model, tmp_path, version):
    folder = adapter("gemma4_moe", tmp_path / "adapter")
    wanted = changes_of(folder, tiny_model("gemma4_moe"))

    def exchange(tensors):
        for name in [name for name in tensors if "experts" in name and "lora_A" in name]:
            other = name.replace("lora_A", "lora_B")
            a, b = tensors[name].reshape(16, 4, -1), tensors[other].reshape(-1, 4, 16)
            tensors[name] = np.ascontiguousarray(b.T).reshape(64, -1)
            tensors[other] = np.ascontiguousarray(a.T).reshape(-1, 64)
        return tensors

    edit_factors(folder, exchange)
    edit_json(folder / "adapter_config.json", peft_version=version)
    assert_same(changes_of(folder, tiny_model("gemma4_moe")), wanted)


@pytest.mark.parametrize("targets", [MLP, ("up_proj",)])
def test_a_model_with_fused_experts_gets_fused_factors(tiny_model, tmp_path, targets):
    def fuse(arrays):
        for gate in [name for name in arrays if "ffn_gate_exps" in name]:
            up = arrays.pop(gate.replace("gate", "up"))
            arrays[gate.replace("gate", "gate_up")] = np.concatenate([arrays.pop(gate), up], axis=1)

    (fused,) = rewrite_gguf(tiny_model("qwen3moe"), tmp_path / "fused.gguf", edit_arrays=fuse)
    write_adapter(tiny_models.CONFIGS["qwen3moe"], targets, tmp_path / "adapter")
    wanted = changes_of(tmp_path / "adapter", tiny_model("qwen3moe"))
    for up in [name for name in wanted if "ffn_up_exps" in name]:
        wanted.setdefault(up.replace("up", "gate"), np.zeros_like(wanted[up]))
    fuse(wanted)
    assert_same(changes_of(tmp_path / "adapter", fused), wanted)


def test_a_model_with_separate_experts_gets_separate_factors(tiny_model, tmp_path):
    def split(arrays):
        for both in [name for name in arrays if "gate_up_exps" in name]:
            for half, values in zip(("gate", "up"), np.split(arrays.pop(both), 2, 1), strict=True):
                arrays[both.replace("gate_up", half)] = np.ascontiguousarray(values)

    (apart,) = rewrite_gguf(tiny_model("gemma4_moe"), tmp_path / "apart.gguf", edit_arrays=split)
    folder = adapter("gemma4_moe", tmp_path / "adapter")
    wanted = changes_of(folder, tiny_model("gemma4_moe"))
    split(wanted)
    assert_same(changes_of(folder, apart), wanted)


def test_the_fingerprint_follows_the_content(folder, gguf, base, tmp_path):
    first = open_adapter(folder, base).fingerprint
    assert open_adapter(shutil.copytree(folder, tmp_path / "copy"), base).fingerprint == first
    assert open_adapter(gguf, base).fingerprint == first
    edit_json(folder / "adapter_config.json", lora_alpha=3)
    assert open_adapter(folder, base).fingerprint != first


@pytest.mark.parametrize(
    "change",
    [
        {"peft_type": "IA3"},
        {"use_dora": True},
        {"bias": "all"},
        {"lora_bias": True},
        {"modules_to_save": ["lm_head"]},
        {"trainable_token_indices": [1]},
        {"alora_invocation_tokens": [1]},
        {"init_lora_weights": "pissa"},
        {"layer_replication": [[0, 2], [1, 2]]},
    ],
)
def test_a_feature_that_we_lack_is_named(folder, base, change):
    edit_json(folder / "adapter_config.json", **change)
    with pytest.raises(IncompatibleError, match=next(iter(change))):
        open_adapter(folder, base)


@pytest.mark.parametrize(
    ("change", "error", "named"),
    [
        (lambda t: t | {"model.norm.weight": np.ones(64, "f")}, IncompatibleError, "model.norm"),
        (
            lambda t: {n: t[n] for n in t if "1.mlp.up_proj.lora_B" not in n},
            AssetInvalidError,
            "up",
        ),
        (
            lambda t: {n.replace("layers.1", "layers.2"): t[n] for n in t},
            IncompatibleError,
            "blk.2",
        ),
        (lambda t: {n.replace("up_proj", "fc1"): t[n] for n in t}, IncompatibleError, "fc1"),
        (lambda t: {n: np.full_like(t[n], np.nan) for n in t}, AssetInvalidError, "not finite"),
        (lambda t: {n: np.full_like(t[n], 1e9) for n in t}, AssetInvalidError, "out of range"),
        (lambda t: {}, IncompatibleError, "adapts nothing"),
    ],
)
def test_odd_tensors_are_named(folder, base, change, error, named):
    edit_factors(folder, change)
    with pytest.raises(error, match=named):
        open_adapter(folder, base)


def test_a_pickle_is_refused(folder, base):
    (folder / WEIGHTS).rename(folder / "adapter_model.bin")
    with pytest.raises(IncompatibleError, match="pickle"):
        open_adapter(folder, base)


def test_a_pattern_that_is_no_expression(folder, base):
    edit_json(folder / "adapter_config.json", alpha_pattern={"(": 1})
    with pytest.raises(AssetInvalidError, match="malformed"):
        open_adapter(folder, base)


def test_an_adapter_for_another_model_is_refused(tiny_model, folder, gguf):
    wider = open_assets(tiny_model("llama", intermediate_size=128))
    for path in (folder, gguf):
        with pytest.raises(IncompatibleError, match=r"does not fit llama: .* shape of blk\.0\.ffn"):
            open_adapter(path, wider)
    with pytest.raises(IncompatibleError, match=r"k_proj\.weight does not fit"):
        open_adapter(folder, open_assets(tiny_model("llama", head_dim=64)))
    with pytest.raises(IncompatibleError, match="architecture llama, not qwen3"):
        open_adapter(gguf, open_assets(tiny_model("qwen3")))


def test_other_ggufs_are_refused(tiny_model, gguf, base, tmp_path):
    with pytest.raises(IncompatibleError, match="not a LoRA adapter"):
        open_adapter(tiny_model("llama"), base)
    activated = {"adapter.alora.invocation_tokens": [1]}
    with pytest.raises(IncompatibleError, match="activated LoRA"):
        open_adapter(*rewrite_gguf(gguf, tmp_path / "activated.gguf", activated), base)
    norm = {"output_norm.weight": np.ones(64, np.float32)}
    (path,) = rewrite_gguf(gguf, tmp_path / "norm.gguf", edit_arrays=lambda a: a.update(norm))
    with pytest.raises(IncompatibleError, match="replaces output_norm"):
        open_adapter(path, base)
    with pytest.raises(AssetInvalidError, match="absent"):
        open_adapter(tmp_path / "absent", base)
