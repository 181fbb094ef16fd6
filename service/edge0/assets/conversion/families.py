"""The families that can be converted, and the GGUF hyperparameters of each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from edge0.assets.conversion.checkpoint import Config
from edge0.errors import IncompatibleError

Parameters = dict[str, Any]  # GGUF keys, without the architecture's prefix


@dataclass(frozen=True)
class Family:
    architecture: str
    extras: tuple[Callable[[Config], Parameters], ...] = ()
    paired_rope: bool = False  # llama.cpp rotates neighbouring values, not a head's two halves
    hybrid: bool = False  # Qwen3.5's delta-rule layers and zero-centred norms
    defaults: Mapping[str, object] = field(default_factory=dict)  # as transformers has them


def describe(folder: Path) -> tuple[Family, Config, Parameters]:
    """Refuses a configuration that is malformed, or needs what we do not implement."""
    config = Config.read(folder)
    model_type = str(config.get("model_type")).removesuffix("_text")
    if model_type not in FAMILIES:
        raise IncompatibleError(
            f"{config.path} has the model type {model_type[:60]!r}; "
            f"edge0 converts {', '.join(FAMILIES)}"
        )
    family = FAMILIES[model_type]
    config = replace(config, values={**family.defaults, **config.values})
    parameters: Parameters = {}
    for read in (_transformer, _rope, *family.extras):
        parameters |= read(config)
    return family, config, parameters


def _transformer(config: Config) -> Parameters:
    config.require("quantization_config", None)
    config.require("hidden_act", "silu")
    config.require("mlp_bias", False)
    config.require("use_sliding_window", False)
    width, heads = config.count("hidden_size"), config.count("num_attention_heads")
    return {
        "block_count": config.count("num_hidden_layers"),
        "context_length": config.count("max_position_embeddings"),
        "vocab_size": config.count("vocab_size"),
        "embedding_length": width,
        "feed_forward_length": config.count(
            "intermediate_size", config.get("moe_intermediate_size")
        ),
        "attention.head_count": heads,
        "attention.head_count_kv": config.count("num_key_value_heads", heads),
        "attention.key_length": _head_size(config),
        "attention.value_length": _head_size(config),
        "attention.layer_norm_rms_epsilon": config.number("rms_norm_eps"),
    }


def _head_size(config: Config) -> int:
    even_share = config.count("hidden_size") // config.count("num_attention_heads")
    return config.count("head_dim", even_share)


def rope_type(config: Config) -> str:
    return str(config.get("rope_type", config.get("type", "default")))


def _rope(config: Config) -> Parameters:
    if rope_type(config) not in ("default", "linear", "llama3"):
        raise config.unsupported(f"rope scaling of type {rope_type(config)[:60]}")
    rotated_share = min(1.0, config.number("partial_rotary_factor", 1.0))
    parameters: Parameters = {
        "rope.freq_base": config.number("rope_theta", 10_000.0),
        "rope.dimension_count": int(_head_size(config) * rotated_share),
    }
    if rope_type(config) == "linear":
        parameters["rope.scaling.type"] = "linear"
        parameters["rope.scaling.factor"] = config.number("factor")
    return parameters


def _sliding_window(config: Config) -> Parameters:
    config.require("layer_types", None)
    if config.get("sliding_window") is None:
        return {}
    return {"attention.sliding_window": config.count("sliding_window")}


def _no_rope_layers(config: Config) -> Parameters:
    """A GGUF has no key for these: its readers leave the rope out of every fourth layer."""
    config.require("no_rope_layer_interval", 4)
    if any(
        rotates != (i % 4 != 3) for i, rotates in enumerate(config.items("no_rope_layers", int))
    ):
        raise config.unsupported("no_rope_layers other than every fourth")
    return {}


def _granite_scales(config: Config) -> Parameters:
    return {
        "attention.scale": config.number("attention_multiplier", 1.0),
        "embedding_scale": config.number("embedding_multiplier", 1.0),
        "residual_scale": config.number("residual_multiplier", 1.0),
        "logit_scale": config.number("logits_scaling", 1.0),
    }


def _experts(config: Config) -> Parameters:
    return {
        "expert_count": config.count("num_experts", config.get("num_local_experts")),
        "expert_used_count": config.count("num_experts_per_tok"),
    }


def _qwen_experts(config: Config) -> Parameters:
    config.require("norm_topk_prob", True)
    config.require("decoder_sparse_step", 1)
    config.require("mlp_only_layers", [])
    return _experts(config) | {"expert_feed_forward_length": config.count("moe_intermediate_size")}


def _shared_expert(config: Config) -> Parameters:
    return {"expert_shared_feed_forward_length": config.count("shared_expert_intermediate_size")}


def _delta_rule(config: Config) -> Parameters:
    config.require("attn_output_gate", True)
    config.require("linear_value_head_dim", config.count("linear_key_head_dim"))
    value_heads = config.count("linear_num_value_heads")
    parameters: Parameters = {
        "ssm.conv_kernel": config.count("linear_conv_kernel_dim"),
        "ssm.state_size": config.count("linear_key_head_dim"),
        "ssm.group_count": config.count("linear_num_key_heads"),
        "ssm.time_step_rank": value_heads,
        "ssm.inner_size": value_heads * config.count("linear_value_head_dim"),
        "full_attention_interval": config.count("full_attention_interval", 4),
        "rope.dimension_sections": [*config.items("mrope_section", int), 0][:4],
    }
    if kinds := config.items("layer_types", str):
        parameters["attention.recurrent_layers"] = [kind == "linear_attention" for kind in kinds]
    return parameters


_QWEN35_DEFAULTS = {"head_dim": 256, "partial_rotary_factor": 0.25, "mrope_section": [11, 11, 10]}

# By config.json's `model_type`.
FAMILIES = {
    "llama": Family("llama", paired_rope=True),
    "mistral": Family(
        "llama", (_sliding_window,), paired_rope=True, defaults={"sliding_window": 4096}
    ),
    "mixtral": Family(
        "llama", (_sliding_window, _experts), paired_rope=True, defaults={"rope_theta": 1e6}
    ),
    "smollm3": Family(
        "smollm3", (_no_rope_layers,), paired_rope=True, defaults={"rope_theta": 2e6}
    ),
    "granite": Family("granite", (_granite_scales,), paired_rope=True),
    "granitemoe": Family("granitemoe", (_granite_scales, _experts), paired_rope=True),
    "qwen2": Family("qwen2"),
    "qwen3": Family("qwen3", defaults={"head_dim": 128}),
    "qwen3_moe": Family("qwen3moe", (_qwen_experts,), defaults={"norm_topk_prob": False}),
    "qwen3_5": Family("qwen35", (_delta_rule,), hybrid=True, defaults=_QWEN35_DEFAULTS),
    "qwen3_5_moe": Family(
        "qwen35moe",
        (_delta_rule, _qwen_experts, _shared_expert),
        hybrid=True,
        defaults=_QWEN35_DEFAULTS,
    ),
}
