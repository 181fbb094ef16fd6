"""The names and shapes of the tensors that a checkpoint has, given its config.json."""

from collections.abc import Callable, Mapping
from typing import Any

Config = Mapping[str, Any]
Shapes = dict[str, tuple[int, ...]]


def tensor_shapes(config: Config) -> Shapes:
    return _encoder(config) if config["model_type"] == "bert" else _decoder(config)


def _encoder(config: Config) -> Shapes:
    width, inner = config["hidden_size"], config["intermediate_size"]
    layer: Shapes = {f"attention.self.{name}": (width, width) for name in ("query", "key", "value")}
    layer |= {
        "attention.output.dense": (width, width),
        "attention.output.LayerNorm": (width,),
        "intermediate.dense": (inner, width),
        "output.dense": (width, inner),
        "output.LayerNorm": (width,),
    }
    modules: Shapes = {"embeddings.LayerNorm": (width,), "pooler.dense": (width, width)}
    for index in range(config["num_hidden_layers"]):
        modules |= _under(f"encoder.layer.{index}", layer)
    tables = _matrices(
        word_embeddings=(config["vocab_size"], width),
        position_embeddings=(config["max_position_embeddings"], width),
        token_type_embeddings=(config["type_vocab_size"], width),
    )
    shapes = _under("embeddings", tables) | _matrices(**modules)
    shapes |= {f"{name}.bias": shape[:1] for name, shape in modules.items()}
    if "id2label" not in config:
        return shapes
    labels = len(config["id2label"])
    classifier = {"weight": (labels, width), "bias": (labels,)}
    return _under("bert", shapes) | _under("classifier", classifier)


def _decoder(config: Config) -> Shapes:
    width, model_type = config["hidden_size"], config["model_type"].removesuffix("_text")
    embedding = "word_embeddings" if model_type == "bailing_hybrid" else "embed_tokens"
    last_norm = "embedding_norm" if model_type.startswith("lfm2") else "norm"
    shapes = {f"{embedding}.weight": (config["vocab_size"], width)} | _norms(width, last_norm)
    if own := config.get("hidden_size_per_layer_input"):
        total = own * config["num_hidden_layers"]
        shapes["embed_tokens_per_layer.weight"] = (config["vocab_size"], total)
        shapes["per_layer_model_projection.weight"] = (total, width)
        shapes |= _norms(own, "per_layer_projection_norm")
    layer = _LAYERS.get(model_type, _usual_layer)
    for index in range(config["num_hidden_layers"]):
        shapes |= _under(f"layers.{index}", layer(config, index))
    shapes = _under("model", shapes)
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (config["vocab_size"], width)
    return shapes | (
        _under("mtp", _prediction(config)) if "mtp_num_hidden_layers" in config else {}
    )


def _under(prefix: str, shapes: Shapes) -> Shapes:
    return {f"{prefix}.{name}": shape for name, shape in shapes.items()}


def _norms(width: int, *names: str) -> Shapes:
    return {f"{name}.weight": (width,) for name in names}


def _matrices(**shapes: tuple[int, ...]) -> Shapes:
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def _block(config: Config, **modules: Shapes) -> Shapes:
    shapes = _norms(config["hidden_size"], "input_layernorm", "post_attention_layernorm")
    for name, module in modules.items():
        shapes |= _under(name, module)
    return shapes


def _head_size(config: Config) -> int:
    return int(config.get("head_dim", config["hidden_size"] // config["num_attention_heads"]))


def _attention(config: Config, *norms: str, gated: bool = False, output: str = "o_proj") -> Shapes:
    width, head = config["hidden_size"], _head_size(config)
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    rows = {"q_proj": 2 * queries if gated else queries, "k_proj": keys, "v_proj": keys}
    shapes: Shapes = {f"{name}.weight": (count, width) for name, count in rows.items()}
    shapes[f"{output}.weight"] = (width, queries)
    if config["model_type"] == "qwen2" or config.get("attention_bias"):
        shapes |= {f"{name}.bias": (count,) for name, count in rows.items()}
    if config.get("attention_bias"):
        shapes["o_proj.bias"] = (width,)
    return shapes | _norms(head, *norms)


def _mlp(config: Config, size: int = 0, names: str = "gate_proj up_proj down_proj") -> Shapes:
    width, size = config["hidden_size"], size or config["intermediate_size"]
    gate, up, down = names.split()
    return _matrices(**{gate: (size, width), up: (size, width), down: (width, size)})


def _separate_experts(config: Config, count: int, expert: Shapes) -> Shapes:
    shapes = _matrices(gate=(count, config["hidden_size"]))
    for index in range(count):
        shapes |= _under(f"experts.{index}", expert)
    return shapes


def _fused_experts(config: Config) -> Shapes:
    count, width, size = (
        config[k] for k in ("num_experts", "hidden_size", "moe_intermediate_size")
    )
    return {"gate_up_proj": (count, 2 * size, width), "down_proj": (count, width, size)}


def _usual_layer(config: Config, index: int) -> Shapes:
    return _block(config, self_attn=_attention(config), mlp=_mlp(config))


def _mixtral_layer(config: Config, index: int) -> Shapes:
    experts = _separate_experts(config, config["num_local_experts"], _mlp(config, names="w1 w3 w2"))
    return _block(config, self_attn=_attention(config), block_sparse_moe=experts)


def _phi_layer(config: Config, index: int) -> Shapes:
    width, size = config["hidden_size"], config["intermediate_size"]
    rows = width + 2 * config["num_key_value_heads"] * _head_size(config)
    return _block(
        config,
        self_attn=_matrices(qkv_proj=(rows, width), o_proj=(width, width)),
        mlp=_matrices(gate_up_proj=(2 * size, width), down_proj=(width, size)),
    )


def _qwen_mlp(config: Config, fused: bool) -> Shapes:
    if "num_experts" not in config:
        return _mlp(config)
    count, width = config["num_experts"], config["hidden_size"]
    if fused:
        shapes = _matrices(gate=(count, width)) | _under("experts", _fused_experts(config))
    else:
        shapes = _separate_experts(config, count, _mlp(config, config["moe_intermediate_size"]))
    if shared := config.get("shared_expert_intermediate_size"):
        shapes |= _under("shared_expert", _mlp(config, shared))
        shapes |= _matrices(shared_expert_gate=(1, width))
    return shapes


def _qwen3_layer(config: Config, index: int) -> Shapes:
    attention = _attention(config, "q_norm", "k_norm")
    return _block(config, self_attn=attention, mlp=_qwen_mlp(config, fused=False))


def _qwen35_layer(config: Config, index: int) -> Shapes:
    is_next = config["model_type"] == "qwen3_next"
    mlp = _qwen_mlp(config, fused=not is_next)
    if config["layer_types"][index] == "full_attention":
        return _block(config, self_attn=_attention(config, "q_norm", "k_norm", gated=True), mlp=mlp)
    width, heads = config["hidden_size"], config["linear_num_value_heads"]
    values = heads * config["linear_value_head_dim"]
    channels = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + values
    if is_next:
        rows = {"qkvz": channels + values, "ba": 2 * heads}
    else:
        rows = {"qkv": channels, "z": values, "a": heads, "b": heads}
    mixer: Shapes = {f"in_proj_{name}.weight": (count, width) for name, count in rows.items()}
    mixer |= {"A_log": (heads,), "dt_bias": (heads,)} | _matrices(
        conv1d=(channels, 1, config["linear_conv_kernel_dim"]),
        norm=(config["linear_value_head_dim"],),
        out_proj=(width, values),
    )
    return _block(config, linear_attn=mixer, mlp=mlp)


def _prediction(config: Config) -> Shapes:
    width = config["hidden_size"]
    attention = _attention(config, "q_norm", "k_norm", gated=True)
    layer = _block(config, self_attn=attention, mlp=_qwen_mlp(config, fused=False))
    norms = _norms(width, "pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm")
    return _matrices(fc=(width, 2 * width)) | norms | _under("layers.0", layer)


def _granite_layer(config: Config, index: int) -> Shapes:
    width, size = config["hidden_size"], config["intermediate_size"]
    modules = {}
    if "layer_types" in config and config["layer_types"][index] == "mamba":
        modules["mamba"] = _mamba(config)
    else:
        modules["self_attn"] = _attention(config)
    if count := config["num_local_experts"]:
        modules["block_sparse_moe"] = _under("router", _matrices(layer=(count, width))) | _matrices(
            input_linear=(count, 2 * size, width), output_linear=(count, width, size)
        )
    if shared := config.get("shared_intermediate_size"):
        modules["shared_mlp"] = _matrices(
            input_linear=(2 * shared, width), output_linear=(width, shared)
        )
    return _block(config, **modules)


def _mamba(config: Config) -> Shapes:
    width, heads = config["hidden_size"], config["mamba_n_heads"]
    inner = config["mamba_expand"] * width
    channels = inner + 2 * config["mamba_n_groups"] * config["mamba_d_state"]
    vectors: Shapes = dict.fromkeys(("dt_bias", "A_log", "D"), (heads,))
    vectors["conv1d.bias"] = (channels,)
    return vectors | _matrices(
        in_proj=(inner + channels + heads, width),
        conv1d=(channels, 1, config["mamba_d_conv"]),
        norm=(inner,),
        out_proj=(width, inner),
    )


def _gemma3_layer(config: Config, index: int) -> Shapes:
    norms = _norms(config["hidden_size"], "pre_feedforward_layernorm", "post_feedforward_layernorm")
    return norms | _block(
        config, self_attn=_attention(config, "q_norm", "k_norm"), mlp=_mlp(config)
    )


def _gemma4_layer(config: Config, index: int) -> Shapes:
    width, sizes = config["hidden_size"], dict(config)
    left_out: tuple[str, ...] = ()
    if config["layer_types"][index] == "full_attention":
        sizes["head_dim"] = config["global_head_dim"]
        if config["attention_k_eq_v"]:
            sizes["num_key_value_heads"] = config["num_global_key_value_heads"]
            left_out = ("self_attn.v_",)
    if index >= config["num_hidden_layers"] - config["num_kv_shared_layers"]:
        sizes["intermediate_size"] *= 2 if config.get("use_double_wide_mlp") else 1
        left_out = ("self_attn.k_", "self_attn.v_")
    shapes = {n: s for n, s in _gemma3_layer(sizes, index).items() if not n.startswith(left_out)}
    shapes["layer_scalar"] = (1,)
    if own := config["hidden_size_per_layer_input"]:
        shapes |= _matrices(per_layer_input_gate=(own, width), per_layer_projection=(width, own))
        shapes |= _norms(width, "post_per_layer_input_norm")
    if config.get("enable_moe_block"):
        count = config["num_experts"]
        router = {"proj.weight": (count, width), "scale": (width,), "per_expert_scale": (count,)}
        shapes |= _under("router", router) | _under("experts", _fused_experts(config))
        shapes |= _norms(width, "pre_feedforward_layernorm_2")
        shapes |= _norms(width, "post_feedforward_layernorm_1", "post_feedforward_layernorm_2")
    return shapes


def _gpt_oss_layer(config: Config, index: int) -> Shapes:
    width, size = config["hidden_size"], config["intermediate_size"]
    count = config["num_local_experts"]
    mlp = {
        "router.weight": (count, width),
        "router.bias": (count,),
        "experts.gate_up_proj": (count, width, 2 * size),
        "experts.gate_up_proj_bias": (count, 2 * size),
        "experts.down_proj": (count, size, width),
        "experts.down_proj_bias": (count, width),
    }
    sinks: Shapes = {"sinks": (config["num_attention_heads"],)}
    return _block(config, self_attn=_attention(config) | sinks, mlp=mlp)


def _lfm2_layer(config: Config, index: int) -> Shapes:
    width = config["hidden_size"]
    shapes = _norms(width, "operator_norm", "ffn_norm")
    if config["layer_types"][index] == "conv":
        taps = (width, 1, config["conv_L_cache"])
        mixer = _matrices(in_proj=(3 * width, width), conv=taps, out_proj=(width, width))
        shapes |= _under("conv", mixer)
    else:
        mixer = _attention(config, "q_layernorm", "k_layernorm", output="out_proj")
        shapes |= _under("self_attn", mixer)
    if index < config.get("num_dense_layers", index + 1):
        return shapes | _under("feed_forward", _mlp(config, names="w1 w3 w2"))
    count, expert = config["num_experts"], _mlp(config, config["moe_intermediate_size"], "w1 w3 w2")
    experts = _separate_experts(config, count, expert) | {"expert_bias": (count,)}
    return shapes | _under("feed_forward", experts)


def _latent_attention(config: Config, output: str) -> Shapes:
    width, heads = config["hidden_size"], config["num_attention_heads"]
    latent, value = config["kv_lora_rank"], config["v_head_dim"]
    plain, rotated = config["qk_nope_head_dim"], config["qk_rope_head_dim"]
    queries = heads * (plain + rotated)
    if rank := config["q_lora_rank"]:
        shapes = _matrices(q_a_proj=(rank, width), q_a_layernorm=(rank,), q_b_proj=(queries, rank))
    else:
        shapes = _matrices(q_proj=(queries, width))
    return shapes | _matrices(
        kv_a_proj_with_mqa=(latent + rotated, width),
        kv_a_layernorm=(latent,),
        kv_b_proj=(heads * (plain + value), latent),
        **{output: (width, heads * value)},
    )


def _deepseek_mlp(config: Config, index: int, count: int, bias: str) -> Shapes:
    if index < config["first_k_dense_replace"]:
        return _mlp(config)
    expert = _mlp(config, config["moe_intermediate_size"])
    shared = _under("shared_experts", expert)
    return _separate_experts(config, count, expert) | shared | {f"gate.{bias}": (count,)}


def _glm_layer(config: Config, index: int) -> Shapes:
    mlp = _deepseek_mlp(config, index, config["n_routed_experts"], "e_score_correction_bias")
    return _block(config, self_attn=_latent_attention(config, "o_proj"), mlp=mlp)


def _ling_layer(config: Config, index: int) -> Shapes:
    width, heads, head = config["hidden_size"], config["num_attention_heads"], config["head_dim"]
    if (index + 1) % config["layer_group_size"] == 0:
        mixer = _latent_attention(config, "dense") | _matrices(g_proj=(heads, width))
    else:
        inner, taps = heads * head, config["short_conv_kernel_size"]
        mixer = {f"{stream}_proj.weight": (inner, width) for stream in "qkvfg"}
        mixer |= {f"{stream}_conv1d.weight": (inner, 1, taps) for stream in "qkv"}
        mixer |= {"A_log": (heads,), "dt_bias": (inner,)}
        mixer |= _matrices(b_proj=(heads, width), o_norm=(head,), o_proj=(width, inner))
    mlp = _deepseek_mlp(config, index, config["num_experts"], "expert_bias")
    return _block(config, attention=mixer, mlp=mlp)


_LAYERS: dict[str, Callable[[Config, int], Shapes]] = {
    "bailing_hybrid": _ling_layer,
    "gemma3": _gemma3_layer,
    "gemma4": _gemma4_layer,
    "glm4_moe_lite": _glm_layer,
    "gpt_oss": _gpt_oss_layer,
    "granitemoe": _granite_layer,
    "granitemoehybrid": _granite_layer,
    "lfm2": _lfm2_layer,
    "lfm2_moe": _lfm2_layer,
    "mixtral": _mixtral_layer,
    "phi3": _phi_layer,
    "qwen3": _qwen3_layer,
    "qwen3_5": _qwen35_layer,
    "qwen3_5_moe": _qwen35_layer,
    "qwen3_moe": _qwen3_layer,
    "qwen3_next": _qwen35_layer,
}
