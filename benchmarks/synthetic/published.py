"""Of published models' config.json, what their shape and maths depend on."""

from collections.abc import Collection
from typing import Any

Config = dict[str, Any]


def _decoder(
    model_type: str, *, vocabulary: int, width: int, mlp: int, layers: int, heads: tuple[int, int]
) -> Config:
    return {
        "model_type": model_type,
        "vocab_size": vocabulary,
        "hidden_size": width,
        "intermediate_size": mlp,
        "num_hidden_layers": layers,
        "num_attention_heads": heads[0],
        "num_key_value_heads": heads[1],
        "max_position_embeddings": 131_072,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
    }


def _kinds(layers: int, usual: str, others: Collection[int], other: str) -> list[str]:
    return [other if layer in others else usual for layer in range(layers)]


def _periodic(layers: int, usual: str, period: int) -> list[str]:
    return _kinds(layers, usual, range(period - 1, layers, period), "full_attention")


_GEMMA4 = {
    "head_dim": 256,
    "global_head_dim": 512,
    "rms_norm_eps": 1e-6,
    "final_logit_softcapping": 30.0,
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
        "full_attention": {
            "rope_type": "proportional",
            "rope_theta": 1e6,
            "partial_rotary_factor": 0.25,
        },
    },
}
_DELTA_RULE = {
    "head_dim": 256,
    "partial_rotary_factor": 0.25,
    "rope_theta": 1e7,
    "rms_norm_eps": 1e-6,
    "max_position_embeddings": 262_144,
    "tie_word_embeddings": False,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
    "moe_intermediate_size": 512,
    "shared_expert_intermediate_size": 512,
}
_LFM2 = {"conv_L_cache": 3, "max_position_embeddings": 128_000, "rope_theta": 1e6}
_MAMBA = {
    "position_embedding_type": "nope",
    "embedding_multiplier": 12,
    "mamba_expand": 2,
    "mamba_n_heads": 48,
    "mamba_n_groups": 1,
    "mamba_d_state": 128,
    "mamba_d_conv": 4,
}
_LATENT = {
    "tie_word_embeddings": False,
    "kv_lora_rank": 512,
    "qk_rope_head_dim": 64,
    "first_k_dense_replace": 1,
}

GRANITE_1B = {
    **_decoder("granitemoe", vocabulary=49_155, width=1024, mlp=512, layers=24, heads=(16, 8)),
    "rope_theta": 1.5e6,
    "rms_norm_eps": 1e-6,
    "num_local_experts": 32,
    "num_experts_per_tok": 8,
    "attention_multiplier": 0.015625,
    "embedding_multiplier": 12,
    "residual_multiplier": 0.22,
    "logits_scaling": 6,
}
# SmolLM3-3B, as a plain Llama.
DENSE_3B = {
    **_decoder("llama", vocabulary=128_256, width=2048, mlp=11_008, layers=36, heads=(16, 4)),
    "rope_theta": 5e6,
}
QWEN35_35B = {
    **_decoder("qwen3_5_moe", vocabulary=248_320, width=2048, mlp=512, layers=40, heads=(16, 2)),
    **_DELTA_RULE,
    "layer_types": _periodic(40, "linear_attention", 4),
    "num_experts": 256,
    "num_experts_per_tok": 8,
}
QWEN3_NEXT_80B = {
    **_decoder("qwen3_next", vocabulary=151_936, width=2048, mlp=5120, layers=48, heads=(16, 2)),
    **_DELTA_RULE,
    "layer_types": _periodic(48, "linear_attention", 4),
    "num_experts": 512,
    "num_experts_per_tok": 10,
}
GEMMA3_1B = {
    **_decoder("gemma3", vocabulary=262_144, width=1152, mlp=6912, layers=26, heads=(4, 1)),
    "head_dim": 256,
    "query_pre_attn_scalar": 256,
    "sliding_window": 512,
    "max_position_embeddings": 32_768,
    "rms_norm_eps": 1e-6,
}
GEMMA4_E2B = {
    **_decoder("gemma4", vocabulary=262_144, width=1536, mlp=6144, layers=35, heads=(8, 1)),
    **_GEMMA4,
    "layer_types": _periodic(35, "sliding_attention", 5),
    "sliding_window": 512,
    "attention_k_eq_v": False,
    "hidden_size_per_layer_input": 256,
    "num_kv_shared_layers": 20,
    "use_double_wide_mlp": True,
}
GEMMA4_26B = {
    **_decoder("gemma4", vocabulary=262_144, width=2816, mlp=2112, layers=30, heads=(16, 8)),
    **_GEMMA4,
    "layer_types": _periodic(30, "sliding_attention", 6),
    "sliding_window": 1024,
    "max_position_embeddings": 262_144,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 2,
    "hidden_size_per_layer_input": 0,
    "num_kv_shared_layers": 0,
    "enable_moe_block": True,
    "num_experts": 128,
    "top_k_experts": 8,
    "moe_intermediate_size": 704,
}
GEMMA4_31B = {
    **GEMMA4_26B,
    **_decoder("gemma4", vocabulary=262_144, width=5376, mlp=21_504, layers=60, heads=(32, 16)),
    "layer_types": _periodic(60, "sliding_attention", 6),
    "max_position_embeddings": 262_144,
    "rms_norm_eps": 1e-6,
    "num_global_key_value_heads": 4,
    "enable_moe_block": False,
}
GPT_OSS_20B = {
    **_decoder("gpt_oss", vocabulary=201_088, width=2880, mlp=2880, layers=24, heads=(64, 8)),
    "head_dim": 64,
    "attention_bias": True,
    "sliding_window": 128,
    "tie_word_embeddings": False,
    "num_local_experts": 32,
    "num_experts_per_tok": 4,
    "quantization_config": {"quant_method": "mxfp4"},
    "rope_parameters": {
        "rope_type": "yarn",
        "rope_theta": 150_000,
        "factor": 32,
        "original_max_position_embeddings": 4096,
        "truncate": False,
    },
}
PHI3_MINI = {
    **_decoder("phi3", vocabulary=32_064, width=3072, mlp=8192, layers=32, heads=(32, 32)),
    "max_position_embeddings": 4096,
    "sliding_window": 2047,
    "tie_word_embeddings": False,
}
PHI4_MINI = {
    **_decoder("phi3", vocabulary=200_064, width=3072, mlp=8192, layers=32, heads=(24, 8)),
    "partial_rotary_factor": 0.75,
    "sliding_window": 262_144,
    "original_max_position_embeddings": 4096,
    # The long factors stand in for the published ones, which rise in the same way.
    "rope_scaling": {
        "type": "longrope",
        "short_factor": [1.0] * 48,
        "long_factor": [1.0 + pair for pair in range(48)],
    },
}
MINISTRAL3_3B = {
    **_decoder("ministral3", vocabulary=131_072, width=3072, mlp=9216, layers=26, heads=(32, 8)),
    "head_dim": 128,
    "max_position_embeddings": 262_144,
    "rope_parameters": {
        "rope_type": "yarn",
        "rope_theta": 1e6,
        "factor": 16,
        "original_max_position_embeddings": 16_384,
        "mscale": 1,
        "mscale_all_dim": 1,
        "llama_4_scaling_beta": 0.1,
    },
}
LFM2_350M = {
    **_decoder("lfm2", vocabulary=65_536, width=1024, mlp=4608, layers=16, heads=(16, 8)),
    **_LFM2,
    "block_auto_adjust_ff_dim": False,  # the size above is adjusted already
    "layer_types": _kinds(16, "conv", (2, 5, 8, 10, 12, 14), "full_attention"),
}
LFM2_8B = {
    **_decoder("lfm2_moe", vocabulary=65_536, width=2048, mlp=7168, layers=24, heads=(32, 8)),
    **_LFM2,
    "layer_types": _kinds(24, "conv", (2, 6, 10, 14, 18, 21), "full_attention"),
    "num_dense_layers": 2,
    "num_experts": 32,
    "num_experts_per_tok": 4,
    "moe_intermediate_size": 1792,
}
_GRANITE4 = "granitemoehybrid"
GRANITE4_H_350M = {
    **_decoder(_GRANITE4, vocabulary=100_352, width=768, mlp=2048, layers=32, heads=(12, 4)),
    **_MAMBA,
    "layer_types": _kinds(32, "mamba", (10, 13, 17, 27), "attention"),
    "shared_intermediate_size": 2048,
    "num_local_experts": 0,
    "attention_multiplier": 0.015625,
    "residual_multiplier": 0.246,
    "logits_scaling": 3,
}
GRANITE4_H_TINY = {
    **_decoder(_GRANITE4, vocabulary=100_352, width=1536, mlp=512, layers=40, heads=(12, 4)),
    **_MAMBA,
    "layer_types": _kinds(40, "mamba", (5, 15, 25, 35), "attention"),
    "shared_intermediate_size": 1024,
    "num_local_experts": 64,
    "num_experts_per_tok": 6,
    "attention_multiplier": 0.0078125,
    "residual_multiplier": 0.22,
    "logits_scaling": 6,
}
GLM47_FLASH = {
    **_decoder(
        "glm4_moe_lite", vocabulary=154_880, width=2048, mlp=10_240, layers=47, heads=(20, 20)
    ),
    **_LATENT,
    "max_position_embeddings": 202_752,
    "rope_theta": 1e6,
    "q_lora_rank": 768,
    "qk_nope_head_dim": 192,
    "v_head_dim": 256,
    "n_routed_experts": 64,
    "num_experts_per_tok": 4,
    "moe_intermediate_size": 1536,
    "routed_scaling_factor": 1.8,
}
LING3_TINY = {
    **_decoder(
        "bailing_hybrid", vocabulary=157_184, width=1536, mlp=4608, layers=24, heads=(16, 16)
    ),
    **_LATENT,
    "rms_norm_eps": 1e-6,
    "layer_group_size": 4,
    "head_dim": 128,
    "short_conv_kernel_size": 4,
    "q_lora_rank": 256,
    "qk_nope_head_dim": 128,
    "v_head_dim": 128,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 512,
    "routed_scaling_factor": 2.5,
}
