"""The config.json of each tiny checkpoint. Windows and original ropes end well before 300."""

from tests.support.tiny_models.vocabularies import END_TOKEN, GLM_TOKENS, VOCABULARY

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
_QWEN35_EXPERTS = _QWEN_EXPERTS | {
    "linear_num_value_heads": 6,
    "shared_expert_intermediate_size": 64,
}
_YARN = {"rope_type": "yarn", "factor": 16.0, "original_max_position_embeddings": 256}
_GEMMA = {
    "hidden_activation": "gelu_pytorch_tanh",
    "head_dim": 32,
    "sliding_window": 24,
    "tie_word_embeddings": True,
}
_GEMMA4 = _GEMMA | {
    "num_hidden_layers": 3,
    "layer_types": ["sliding_attention"] * 2 + ["full_attention"],
    "global_head_dim": 64,
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
        "full_attention": {
            "rope_type": "proportional",
            "partial_rotary_factor": 0.25,
            "rope_theta": 1000.0,
        },
    },
    "final_logit_softcapping": 6.0,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
    "hidden_size_per_layer_input": 0,
    "vocab_size_per_layer_input": VOCABULARY,
    "num_kv_shared_layers": 0,
}
_GPT_OSS = _EXPERTS | {
    "head_dim": 32,
    "intermediate_size": 64,
    "attention_bias": True,
    "sliding_window": 24,
    "layer_types": ["sliding_attention", "full_attention"],
    "rope_scaling": _YARN | {"beta_fast": 32.0, "beta_slow": 1.0, "truncate": False},
    "swiglu_limit": 7.0,
}
_LFM2 = {
    "num_hidden_layers": 3,
    "layer_types": ["conv", "full_attention", "conv"],
    "conv_L_cache": 3,
    "conv_bias": False,
    "norm_eps": 1e-5,
    "tie_word_embeddings": True,
}
_GRANITE4 = _GRANITE | {
    "num_hidden_layers": 3,
    "layer_types": ["mamba", "attention", "mamba"],
    "position_embedding_type": "nope",
    "shared_intermediate_size": 96,
    "num_local_experts": 0,
    "num_experts_per_tok": 0,
    "mamba_expand": 2,
    "mamba_n_heads": 4,
    "mamba_d_head": 32,
    "mamba_n_groups": 1,
    "mamba_d_state": 128,
    "mamba_d_conv": 4,
}
_LATENT = {
    "num_key_value_heads": 4,
    "kv_lora_rank": 64,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 16,
    "first_k_dense_replace": 1,
    "moe_intermediate_size": 32,
    "num_experts_per_tok": 4,
    "norm_topk_prob": True,
    "routed_scaling_factor": 1.8,
    "num_nextn_predict_layers": 0,
    "rms_norm_eps": 1e-6,
}


def _longrope(pairs):
    scaling = {
        "type": "longrope",
        "short_factor": [1 + pair / 8 for pair in range(pairs)],
        "long_factor": [1.5**pair for pair in range(pairs)],
        "original_max_position_embeddings": 128,
    }
    return {"rope_scaling": scaling, "original_max_position_embeddings": 128}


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
    "qwen35moe": _config("qwen3_5_moe_text", "Qwen3_5Moe", _QWEN35, _QWEN35_EXPERTS),
    "qwen35_mtp": _config("qwen3_5_text", "Qwen3_5", _QWEN35, mtp_num_hidden_layers=1),
    "qwen35moe_mtp": _config(
        "qwen3_5_moe_text", "Qwen3_5Moe", _QWEN35, _QWEN35_EXPERTS, mtp_num_hidden_layers=1
    ),
    "gemma3": _config(
        "gemma3_text",
        "Gemma3",
        _GEMMA,
        num_hidden_layers=6,
        query_pre_attn_scalar=32,
        rope_local_base_freq=100.0,
        rope_scaling={"rope_type": "linear", "factor": 8.0},
    ),
    "gemma4": _config("gemma4_text", "Gemma4", _GEMMA4),
    "gemma4_small": _config(
        "gemma4_text",
        "Gemma4",
        _GEMMA4,
        num_hidden_layers=5,
        layer_types=["sliding_attention", *["sliding_attention", "full_attention"] * 2],
        attention_k_eq_v=False,
        num_global_key_value_heads=None,
        hidden_size_per_layer_input=32,
        num_kv_shared_layers=2,
        use_double_wide_mlp=True,
    ),
    "gemma4_moe": _config(
        "gemma4_text",
        "Gemma4",
        _GEMMA4,
        enable_moe_block=True,
        num_experts=16,
        top_k_experts=4,
        moe_intermediate_size=32,
    ),
    "gpt_oss": _config("gpt_oss", "GptOss", _GPT_OSS),
    # The same values, with the experts packed.
    "gpt_oss_mxfp4": _config(
        "gpt_oss", "GptOss", _GPT_OSS, quantization_config={"quant_method": "mxfp4"}
    ),
    "qwen3_yarn": _config("qwen3", "Qwen3", head_dim=32, rope_scaling=_YARN),
    "llama_longrope": _config("llama", "Llama", _longrope(8)),
    "phi3": _config("phi3", "Phi3", sliding_window=24, original_max_position_embeddings=4096),
    "phi4": _config(
        "phi3", "Phi3", _longrope(6), partial_rotary_factor=0.75, tie_word_embeddings=True
    ),
    "ministral3": _config(
        "ministral3",
        "Ministral3",
        head_dim=32,
        max_position_embeddings=1024,
        rope_parameters=_YARN
        | {
            "rope_theta": 1000.0,
            "original_max_position_embeddings": 64,
            "beta_fast": 32.0,
            "beta_slow": 1.0,
            "mscale": 1.0,
            "mscale_all_dim": 1.0,
            "llama_4_scaling_beta": 0.2,
        },
    ),
    "qwen3next": _config(
        "qwen3_next",
        "Qwen3Next",
        _QWEN35,
        _QWEN35_EXPERTS,
        rope_parameters={
            "rope_type": "default",
            "rope_theta": 1000.0,
            "partial_rotary_factor": 0.5,
        },
    ),
    "lfm2": _config("lfm2", "Lfm2", _LFM2, block_auto_adjust_ff_dim=False),
    "lfm2moe": _config(
        "lfm2_moe", "Lfm2Moe", _LFM2, _QWEN_EXPERTS, num_dense_layers=1, use_expert_bias=True
    ),
    "granitehybrid": _config("granitemoehybrid", "GraniteMoeHybrid", _GRANITE4),
    "granitehybrid_moe": _config(
        "granitemoehybrid",
        "GraniteMoeHybrid",
        _GRANITE4,
        _EXPERTS,
        intermediate_size=32,
        mamba_n_groups=2,
    ),
    # Like granite-4.0-micro, which has neither Mamba-2 nor experts.
    "granite4": _config(
        "granitemoehybrid",
        "GraniteMoeHybrid",
        _GRANITE4,
        layer_types=["attention"] * 3,
        position_embedding_type="rope",
    ),
    "glm4_moe_lite": _config(
        "glm4_moe_lite",
        "Glm4MoeLite",
        _LATENT,
        vocab_size=VOCABULARY + len(GLM_TOKENS),
        num_hidden_layers=3,
        q_lora_rank=32,
        v_head_dim=64,
        n_routed_experts=16,
        n_shared_experts=1,
        n_group=1,
        topk_group=1,
        scoring_func="sigmoid",
        rope_scaling=_YARN | {"mscale": 0.7, "mscale_all_dim": 0.7},
    ),
    "bailing_hybrid": _config(
        "bailing_hybrid",
        "BailingMoeV3",
        _LATENT,
        num_hidden_layers=4,
        layer_group_size=2,
        head_dim=16,
        v_head_dim=32,
        q_lora_rank=None,
        num_experts=16,
        num_shared_experts=1,
        moe_shared_expert_intermediate_size=32,
        n_group=4,
        topk_group=2,
        score_function="sigmoid",
        short_conv_kernel_size=4,
        no_kda_lora=True,
        kda_safe_gate=True,
        kda_lower_bound=-5.0,
        gated_attention_proj_granularity_type="head_wise",
        expert_swiglu_limit_list=[0, 0, 1, 0.5],
        share_expert_swiglu_limit_list=[0, 0, 0, 1],
    ),
}

_BERT = {
    "model_type": "bert",
    "architectures": ["BertModel"],
    "vocab_size": 192,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 128,
    "type_vocab_size": 2,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-12,
}
# Models that embed or rerank. `pooling` and `normalize` go into sentence-transformers' files.
PASSAGE_CONFIGS = {
    "bert": _BERT | {"pooling": "mean_tokens", "normalize": True},
    "bert_cls": _BERT | {"pooling": "cls_token", "normalize": False},
    "bert_reranker": _BERT
    | {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "LABEL_0"}},
    "qwen3_embedding": CONFIGS["qwen3"]
    | {"tie_word_embeddings": True, "pooling": "lasttoken", "normalize": True},
}
