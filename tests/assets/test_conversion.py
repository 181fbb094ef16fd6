"""What tests/reference does not show: checkpoint layouts, refusals, and the tokenizer's keys."""

import json
import tracemalloc

import numpy as np
import pytest
from gguf import GGUFReader, TokenType, dequantize
from tokenizers import Tokenizer

from edge0.assets import open_assets
from edge0.assets.conversion import convert
from edge0.errors import AssetInvalidError, IncompatibleError
from tests.assets.files import edit_json, edit_tensors, shard
from tests.support import tiny_models


def converted(checkpoint):
    return convert(checkpoint, "F32", checkpoint.parent)


def test_q4_k_m_mixes_types_and_falls_back_on_odd_widths(tiny_model):
    settings = {"hidden_size": 256, "intermediate_size": 288}
    tensors = {t.name: t for t in GGUFReader(tiny_model("llama", "Q4_K_M", **settings)).tensors}
    types = {
        "token_embd.weight": "Q4_K",
        "output.weight": "Q6_K",
        "blk.0.attn_norm.weight": "F32",
        "blk.0.attn_v.weight": "Q4_K",
        "blk.1.attn_v.weight": "Q6_K",
        "blk.0.ffn_down.weight": "Q5_0",
        "blk.1.ffn_down.weight": "Q8_0",
    }
    assert {name: tensors[name].tensor_type.name for name in types} == types
    for exact in GGUFReader(tiny_model("llama", **settings)).tensors:
        values = dequantize(tensors[exact.name].data, tensors[exact.name].tensor_type)
        assert np.linalg.norm(values - exact.data) < 0.09 * np.linalg.norm(exact.data)


def test_q4_k_m_counts_only_the_layers_that_have_values(tiny_model):
    tensors = GGUFReader(tiny_model("lfm2", "Q4_K_M", hidden_size=256)).tensors
    assert [t.tensor_type.name for t in tensors if "attn_v" in t.name] == ["Q6_K"]


def test_memory_stays_below_the_largest_tensor(checkpoint):
    rows, width = 4096, 8192
    wide = np.ones((rows, width), np.float16)
    edit_tensors(checkpoint, lambda t: t | {"model.layers.0.mlp.up_proj.weight": wide})
    tracemalloc.start()
    try:
        convert(checkpoint, "Q8_0", checkpoint.parent)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < wide.nbytes


@pytest.mark.parametrize(
    ("family", "wrapper", "prefix", "towers"),
    [
        ("qwen35moe_mtp", "qwen3_5_moe", "model.language_model.", ["model.visual"]),
        ("gemma3", "gemma3", "language_model.model.", ["vision_tower", "multi_modal_projector"]),
        ("gemma4_small", "gemma4", "model.language_model.", ["model.audio_tower"]),
        ("gemma4_moe", "gemma4", "model.language_model.", ["model.embed_vision"]),
        ("ministral3", "mistral3", "language_model.model.", ["vision_tower"]),
    ],
)
def test_a_multimodal_checkpoint_gives_its_text_model(
    tiny_model, tmp_path, family, wrapper, prefix, towers
):
    checkpoint = tiny_models.checkpoint(family, tmp_path / "checkpoint")
    config = {"model_type": wrapper, "text_config": tiny_models.CONFIGS[family]}
    (checkpoint / "config.json").write_text(json.dumps(config))
    others = {f"{tower}.layers.0.norm.weight": np.ones(4, np.float32) for tower in towers}
    edit_tensors(checkpoint, lambda t: others | {n.replace("model.", prefix): t[n] for n in t})
    assert converted(checkpoint).read_bytes() == tiny_model(family).read_bytes()


@pytest.mark.parametrize("quantize", ["F32", "Q4_K_M"])
def test_mxfp4_experts_keep_their_type_and_values(tiny_model, quantize):
    exact = {tensor.name: tensor.data for tensor in GGUFReader(tiny_model("gpt_oss")).tensors}
    tensors = GGUFReader(tiny_model("gpt_oss_mxfp4", quantize)).tensors
    experts = [tensor for tensor in tensors if "_exps." in tensor.name]
    assert {(t.name.split(".")[-1], t.tensor_type.name) for t in experts} == {
        ("weight", "MXFP4"),
        ("bias", "F32"),
    }
    for tensor in experts:
        np.testing.assert_array_equal(
            dequantize(tensor.data, tensor.tensor_type), exact[tensor.name]
        )


def test_gemma4_as_newer_transformers_saves_it(tiny_model, tmp_path):
    checkpoint = tiny_models.checkpoint("gemma4", tmp_path / "checkpoint")
    edit_json(
        checkpoint / "config.json",
        global_head_dim=None,
        num_global_key_value_heads=None,
        per_layer_config={"2": {"head_dim": 64, "num_key_value_heads": 1}},
    )
    assert converted(checkpoint).read_bytes() == tiny_model("gemma4").read_bytes()


def test_the_unified_gemma4_is_a_dense_one(tiny_model, tmp_path):
    checkpoint = tiny_models.checkpoint("gemma4", tmp_path / "checkpoint")
    config = tiny_models.CONFIGS["gemma4"] | {"model_type": "gemma4_unified_text"}
    del config["hidden_size_per_layer_input"]
    (checkpoint / "config.json").write_text(json.dumps(config))
    assert converted(checkpoint).read_bytes() == tiny_model("gemma4").read_bytes()


def test_an_image_token_beyond_the_embedding_is_left_out(tiny_model, tmp_path):
    """As in the published Gemma 3 1B."""
    checkpoint = tiny_models.checkpoint("gemma3", tmp_path / "checkpoint")
    tokenizer = Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
    tokenizer.add_special_tokens(["<image_soft_token>"])
    tokenizer.save(str(checkpoint / "tokenizer.json"))
    assert converted(checkpoint).read_bytes() == tiny_model("gemma3").read_bytes()


def test_prediction_layers_that_only_the_configuration_has_are_passed_over(tiny_model, tmp_path):
    checkpoint = tiny_models.checkpoint("qwen35_mtp", tmp_path / "checkpoint")
    edit_tensors(checkpoint, lambda t: {name: t[name] for name in t if not name.startswith("mtp.")})
    assert converted(checkpoint).read_bytes() == tiny_model("qwen35").read_bytes()


def test_documents_as_windows_saves_them(checkpoint, tiny_model):
    for path in checkpoint.glob("*.json"):
        path.write_text(path.read_text("utf-8") + "\n", encoding="utf-8-sig", newline="\r\n")
    assert converted(checkpoint).read_bytes() == tiny_model("llama").read_bytes()


def test_the_tokenizer_and_generation_settings_are_carried(checkpoint):
    settings = {"eos_token_id": [285, 287], "temperature": 0.7, "top_k": 20, "min_p": None}
    edit_json(checkpoint / "generation_config.json", **settings)
    assets = open_assets(converted(checkpoint))
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    assert assets.recommended == {"temperature": 0.7, "top_k": 20}
    assert assets.metadata["edge0.end_token_ids"] == [287, 285]
    assert assets.metadata["tokenizer.chat_template"] == tiny_models.CHAT_TEMPLATE
    assert json.loads(assets.metadata["tokenizer.huggingface.json"]) == tokenizer


def test_end_tokens_beside_the_text_settings_count(checkpoint):
    config = {"eos_token_id": [287, 286], "text_config": tiny_models.CONFIGS["llama"]}
    (checkpoint / "config.json").write_text(json.dumps(config))
    assert open_assets(converted(checkpoint)).metadata["edge0.end_token_ids"] == [287, 286]


def test_suppressed_tokens_are_carried(checkpoint):
    edit_json(checkpoint / "generation_config.json", suppress_tokens=[286, 285, 1 << 40])
    metadata = open_assets(converted(checkpoint)).metadata
    assert metadata["tokenizer.ggml.suppress_tokens"] == [286, 285]


def test_a_template_that_only_the_processor_has(checkpoint, tiny_model):
    (checkpoint / "chat_template.jinja").unlink()
    edit_json(checkpoint / "chat_template.json", chat_template=tiny_models.CHAT_TEMPLATE)
    assert converted(checkpoint).read_bytes() == tiny_model("llama").read_bytes()


def test_a_model_that_does_not_sample_recommends_greedy(checkpoint):
    edit_json(checkpoint / "generation_config.json", do_sample=False, temperature=0.7)
    assert open_assets(converted(checkpoint)).recommended == {"temperature": 0}


def test_a_sentencepiece_tokenizer(checkpoint):
    vocabulary = {"<0x41>": 0, "▁": 1, "a": 2, "▁a": 3}
    edit_json(
        checkpoint / "tokenizer.json",
        model={"type": "BPE", "byte_fallback": True, "vocab": vocabulary, "merges": ["▁ a"]},
        post_processor={"single": [{"SpecialToken": {"id": "<|im_start|>"}}, {"Sequence": {}}]},
    )
    metadata = open_assets(converted(checkpoint)).metadata
    types = metadata["tokenizer.ggml.token_type"]
    assert metadata["tokenizer.ggml.model"] == "llama"
    assert metadata["tokenizer.ggml.add_bos_token"] is True
    assert (types[0], types[3], types[4]) == (TokenType.BYTE, TokenType.NORMAL, TokenType.UNUSED)


@pytest.mark.parametrize(
    ("family", "change", "named"),
    [
        ("llama", {"model_type": "gemma2"}, "gemma2"),
        ("llama", {"rope_scaling": {"type": "dynamic", "factor": 4.0}}, "dynamic"),
        ("llama", {"is_causal": False}, "is_causal"),
        ("llama", {"hidden_act": "gelu"}, "hidden_act = gelu"),
        ("llama", {"mlp_bias": True}, "mlp_bias"),
        ("llama", {"quantization_config": {"quant_method": "awq"}}, "quantization_config"),
        ("qwen2", {"use_sliding_window": True}, "use_sliding_window"),
        ("mistral", {"layer_types": ["full_attention", "sliding_attention"]}, "layer_types"),
        ("smollm3", {"no_rope_layers": [0, 1, 1, 1]}, "no_rope_layers"),
        ("qwen3moe", {"norm_topk_prob": False}, "norm_topk_prob"),
        ("qwen3moe", {"mlp_only_layers": [0]}, "mlp_only_layers"),
        ("qwen35", {"output_gate_type": "sigmoid"}, "output_gate_type = sigmoid"),
        ("gemma3", {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
        ("gemma3", {"hidden_activation": "gelu"}, "gelu"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma4", {"layer_types": ["chunked_attention"] * 3}, "chunked_attention"),
        ("gemma4", {"per_layer_config": {"0": {"head_dim": 16}}}, "per_layer_config"),
        ("gpt_oss", {"swiglu_limit": 10.0}, "swiglu_limit"),
        ("ministral3", {"quantization_config": {"quant_method": "fp8"}}, "fp8"),
        ("lfm2", {"conv_bias": True}, "conv_bias"),
        ("granitehybrid", {"time_step_limit": [0.0, 0.1]}, "time_step_limit"),
        ("glm4_moe_lite", {"rope_interleave": False}, "rope_interleave"),
        ("bailing_hybrid", {"kda_safe_gate": False}, "kda_safe_gate"),
        ("bailing_hybrid", {"architectures": ["BailingMoeV2_5ForCausalLM"]}, "BailingMoeV2_5"),
    ],
)
def test_a_feature_that_we_lack_is_named(tmp_path, family, change, named):
    checkpoint = tiny_models.checkpoint(family, tmp_path / "checkpoint")
    edit_json(checkpoint / "config.json", **change)
    with pytest.raises(IncompatibleError, match=named):
        converted(checkpoint)


@pytest.mark.parametrize(
    ("name", "values", "error"),
    [
        ("model.layers.0.self_attn.sinks", np.ones(4, np.float32), IncompatibleError),
        ("model.norm.weight", np.ones(64, np.int8), IncompatibleError),
        ("model.norm.weight", np.full(64, np.nan, np.float32), AssetInvalidError),
    ],
)
def test_a_tensor_that_cannot_be_converted_is_named(checkpoint, name, values, error):
    edit_tensors(checkpoint, lambda tensors: tensors | {name: values})
    with pytest.raises(error, match=name):
        converted(checkpoint)


@pytest.mark.parametrize(
    ("dropped", "named"),
    [("lm_head", "lm_head"), ("layers.1.", "num_hidden_layers"), ("experts.3.w1", "expert")],
)
def test_missing_tensors(tmp_path, dropped, named):
    checkpoint = tiny_models.checkpoint("mixtral", tmp_path / "checkpoint")
    edit_tensors(checkpoint, lambda t: {name: t[name] for name in t if dropped not in name})
    with pytest.raises(AssetInvalidError, match=named):
        converted(checkpoint)


@pytest.mark.parametrize("filename", ["config.json", "tokenizer.json", "model-2-of-2.safetensors"])
def test_a_cut_or_missing_file_is_named(checkpoint, filename):
    shard(checkpoint)
    path = checkpoint / filename
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(AssetInvalidError, match=filename):
        converted(checkpoint)
    path.unlink()
    with pytest.raises(AssetInvalidError, match=f"{filename} is missing"):
        converted(checkpoint)
