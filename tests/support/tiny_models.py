"""Tiny Hugging Face checkpoints with seeded weights, one for each family and variant.

The weights are large enough that attention is sharp and gates are far from one half, so that a
wrong rope, norm or gate changes the logits clearly. After a change here, run
`python -m tests.reference.make_expected tiny`.
"""

import json
import zlib

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
_MERGED = "th he in er an re on at en es or te ed is it al ar st to nt ng se ha as ou io le ve co"
VOCABULARY = 288  # 256 bytes, then 29 merges, then the special tokens
END_TOKEN = VOCABULARY - 1

_COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1000.0,
    "tie_word_embeddings": False,
    "bos_token_id": None,
    "eos_token_id": END_TOKEN,
    "pad_token_id": None,
}
_LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
_GRANITE = {
    "attention_multiplier": 0.125,
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.6,
    "logits_scaling": 2.0,
}
_EXPERTS = {"num_local_experts": 8, "num_experts_per_tok": 2}
_QWEN_EXPERTS = {"num_experts": 16, "num_experts_per_tok": 4, "moe_intermediate_size": 32}
_QWEN35 = {
    "num_hidden_layers": 4,
    "layer_types": ["linear_attention"] * 3 + ["full_attention"],
    "head_dim": 32,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1000.0,
        "partial_rotary_factor": 0.5,
        "mrope_section": [3, 3, 2],
        "mrope_interleaved": True,
    },
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}


def _config(model_type, class_name, *groups, **settings):
    config = {"model_type": model_type, "architectures": [f"{class_name}ForCausalLM"], **_COMMON}
    for group in (*groups, settings):
        config |= group
    return config


CONFIGS = {
    "llama": _config("llama", "Llama"),
    "llama3": _config("llama", "Llama", rope_scaling=_LLAMA3_ROPE, tie_word_embeddings=True),
    "llama_biased": _config(
        "llama", "Llama", attention_bias=True, rope_scaling={"rope_type": "linear", "factor": 2.0}
    ),
    "mistral": _config("mistral", "Mistral", sliding_window=24, head_dim=32),
    "mixtral": _config("mixtral", "Mixtral", _EXPERTS, sliding_window=None),
    "smollm3": _config("smollm3", "SmolLM3", num_hidden_layers=4, no_rope_layers=[1, 1, 1, 0]),
    "granite": _config("granite", "Granite", _GRANITE),
    "granitemoe": _config(
        "granitemoe", "GraniteMoe", _GRANITE, _EXPERTS, intermediate_size=32, num_local_experts=16
    ),
    # As in the published model, the embedding has rows that no token uses.
    "qwen2": _config("qwen2", "Qwen2", vocab_size=VOCABULARY + 32),
    "qwen3": _config("qwen3", "Qwen3", head_dim=32),
    "qwen3moe": _config("qwen3_moe", "Qwen3Moe", _QWEN_EXPERTS, head_dim=32, norm_topk_prob=True),
    "qwen35": _config("qwen3_5_text", "Qwen3_5", _QWEN35),
    "qwen35moe": _config(
        "qwen3_5_moe_text",
        "Qwen3_5Moe",
        _QWEN35,
        _QWEN_EXPERTS,
        linear_num_value_heads=6,
        shared_expert_intermediate_size=64,
    ),
}
FAMILIES = tuple(CONFIGS)


def checkpoint(family, folder, **settings):
    """Writes the checkpoint into `folder`; `settings` replace those of its config.json."""
    config = CONFIGS[family] | settings
    folder.mkdir(parents=True, exist_ok=True)
    weights = {name: _values(name, shape, config) for name, shape in _shapes(config).items()}
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    _tokenizer().save(str(folder / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>"})
    )
    return folder


def _tokenizer():
    pieces = sorted(pre_tokenizers.ByteLevel.alphabet()) + _MERGED.split()
    vocabulary = {piece: id_ for id_, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [tuple(pair) for pair in _MERGED.split()]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    return tokenizer


def _values(name, shape, config):
    # RandomState's stream is frozen across numpy versions, which the stored logits rely on.
    noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    if "norm" in name:
        zero_centred = "layer_types" in config and "linear_attn" not in name
        values = 0.3 * noise + (0 if zero_centred else 1)
    elif name.endswith("A_log"):
        values = 0.5 * noise - 2  # slow decay, so that the state remembers
    elif len(shape) == 1:
        values = 0.5 * noise
    else:
        gain = 2 if name.endswith(("lm_head.weight", "embed_tokens.weight")) else 1
        gain *= 1.4 if "q_proj" in name or "k_proj" in name else 1
        values = gain * noise / np.sqrt(shape[-1])
    return values.astype(np.float32).astype(ml_dtypes.bfloat16)


def _shapes(config):
    width = config["hidden_size"]
    embedding = (config["vocab_size"], width)
    shapes = {"model.embed_tokens.weight": embedding, "model.norm.weight": (width,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = embedding
    kinds = config.get("layer_types", ["full_attention"] * config["num_hidden_layers"])
    for index, kind in enumerate(kinds):
        layer = {"input_layernorm.weight": (width,), "post_attention_layernorm.weight": (width,)}
        layer |= _attention(config) if kind == "full_attention" else _delta_rule(config)
        layer |= _feed_forward(config)
        shapes |= _under(f"model.layers.{index}", layer)
    return shapes


def _under(prefix, shapes):
    return {f"{prefix}.{name}": shape for name, shape in shapes.items()}


def _attention(config):
    width, heads, kind = config["hidden_size"], config["num_attention_heads"], config["model_type"]
    head = config.get("head_dim", width // heads)
    keys = config["num_key_value_heads"] * head
    queries = heads * head * (2 if kind.startswith("qwen3_5") else 1)  # with the output's gates
    rows = {"q_proj": queries, "k_proj": keys, "v_proj": keys}
    shapes = {f"{name}.weight": (count, width) for name, count in rows.items()}
    shapes["o_proj.weight"] = (width, heads * head)
    if kind == "qwen2" or config.get("attention_bias"):
        shapes |= {f"{name}.bias": (count,) for name, count in rows.items()}
    if config.get("attention_bias"):
        shapes["o_proj.bias"] = (width,)
    if kind.startswith("qwen3"):
        shapes |= {"q_norm.weight": (head,), "k_norm.weight": (head,)}
    return _under("self_attn", shapes)


def _delta_rule(config):
    width, head = config["hidden_size"], config["linear_value_head_dim"]
    heads = config["linear_num_value_heads"]
    channels = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + heads * head
    shapes = {
        "in_proj_qkv.weight": (channels, width),
        "in_proj_z.weight": (heads * head, width),
        "in_proj_a.weight": (heads, width),
        "in_proj_b.weight": (heads, width),
        "conv1d.weight": (channels, 1, config["linear_conv_kernel_dim"]),
        "A_log": (heads,),
        "dt_bias": (heads,),
        "norm.weight": (head,),
        "out_proj.weight": (width, heads * head),
    }
    return _under("linear_attn", shapes)


def _feed_forward(config):
    width, kind = config["hidden_size"], config["model_type"]
    inner = config.get("moe_intermediate_size", config["intermediate_size"])
    experts = config.get("num_experts", config.get("num_local_experts"))
    if not experts:
        return _under("mlp", _gated(width, inner))
    if kind == "granitemoe":
        return {
            "block_sparse_moe.router.layer.weight": (experts, width),
            "block_sparse_moe.input_linear.weight": (experts, 2 * inner, width),
            "block_sparse_moe.output_linear.weight": (experts, width, inner),
        }
    shapes = {"gate.weight": (experts, width)}
    if shared := config.get("shared_expert_intermediate_size"):
        shapes["experts.gate_up_proj"] = (experts, 2 * inner, width)
        shapes["experts.down_proj"] = (experts, width, inner)
        shapes["shared_expert_gate.weight"] = (1, width)
        return _under("mlp", shapes | _under("shared_expert", _gated(width, shared)))
    expert = _gated(width, inner, ("w1", "w3", "w2")) if kind == "mixtral" else _gated(width, inner)
    for index in range(experts):
        shapes |= _under(f"experts.{index}", expert)
    return _under("block_sparse_moe" if kind == "mixtral" else "mlp", shapes)


def _gated(width, inner, names=("gate_proj", "up_proj", "down_proj")):
    shapes = (inner, width), (inner, width), (width, inner)
    return {f"{name}.weight": shape for name, shape in zip(names, shapes, strict=True)}
