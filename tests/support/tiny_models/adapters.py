"""Seeded LoRA adapters, saved as PEFT saves them.

After a change here, run `python -m tests.reference.make_adapted`.
"""

import json
import re
import zlib

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from benchmarks.synthetic.checkpoints import tensor_shapes
from tests.support.tiny_models.configs import CONFIGS

ATTENTION = ("q_proj", "k_proj", "v_proj", "o_proj")
MLP = ("gate_proj", "up_proj", "down_proj")
STACKS = ("experts.gate_up_proj", "experts.down_proj")
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_SMOL_CONFIG = CONFIGS["llama"] | {
    "vocab_size": 49_152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}
_DELTA_RULE = ("in_proj_qkv", "in_proj_z", "in_proj_a", "in_proj_b", "out_proj")
_PATTERNS = {"rank_pattern": {"v_proj": 2}, "alpha_pattern": {r"layers\.1\..*": 1.5}}

# Those with stored logits. Each names its model, and what it adapts.
ADAPTERS = {
    "llama": ("llama", ATTENTION + MLP, {}),
    "llama_patterns": (
        "llama",
        (*ATTENTION, "lm_head"),
        _PATTERNS | {"use_rslora": True, "lora_alpha": 1},
    ),
    "llama_embedding": ("llama", ("embed_tokens",), {}),
    "phi3": ("phi3", ("qkv_proj", "o_proj", "gate_up_proj", "down_proj"), {}),
    "qwen35": ("qwen35", ATTENTION + MLP + _DELTA_RULE, {}),
    "qwen3moe_attention": ("qwen3moe", ATTENTION, {}),
    "qwen3moe": ("qwen3moe", ATTENTION + MLP, {}),  # each expert has its own
    "gemma4_moe": ("gemma4_moe", ATTENTION + STACKS, {}),
    "gpt_oss": ("gpt_oss", ATTENTION + STACKS, {}),
    "smol": (SMOL, ATTENTION + MLP, {"r": 16, "lora_alpha": 2}),
}


def adapter(name, folder):
    """Writes one of `ADAPTERS` into `folder`."""
    model, targets, settings = ADAPTERS[name]
    write_adapter(_SMOL_CONFIG if model == SMOL else CONFIGS[model], targets, folder, **settings)
    return folder


def write_adapter(config, targets, folder, **settings):
    """Returns the factors `(a, b)` by the name of the checkpoint's tensor, before any scale."""
    settings = {
        "peft_type": "LORA",
        "peft_version": "0.22.0",
        "r": 4,
        "lora_alpha": 2,
        "target_modules": [target for target in targets if target not in STACKS],
        "target_parameters": [target for target in targets if target in STACKS] or None,
    } | settings
    factors, saved = {}, {}
    for name, shape in tensor_shapes(config).items():
        module = name.removesuffix(".weight")
        if len(shape) > 1 and module.endswith(
            tuple(f".{t}" if "." in module else t for t in targets)
        ):
            ranks = settings.get("rank_pattern", {}).items()
            rank = next((r for pattern, r in ranks if module.endswith(pattern)), settings["r"])
            *experts, outputs, inputs = shape
            if module.endswith("embed_tokens") or (experts and config["model_type"] == "gpt_oss"):
                outputs, inputs = inputs, outputs
            factors[name] = _factors(name, experts, outputs, rank, inputs)
            saved |= _as_saved(module, *factors[name], both_stacks=set(STACKS) <= set(targets))
    folder.mkdir(parents=True, exist_ok=True)
    save_file(saved, folder / "adapter_model.safetensors", metadata={"format": "pt"})
    (folder / "adapter_config.json").write_text(json.dumps(settings))
    return factors


def _factors(name, experts, outputs, rank, inputs):
    random = np.random.RandomState(zlib.crc32(name.encode()))
    a = random.standard_normal((*experts, rank, inputs)) / np.sqrt(inputs)
    b = random.standard_normal((*experts, outputs, rank)) / np.sqrt(rank)
    return [factor.astype(np.float32).astype(ml_dtypes.bfloat16) for factor in (a, b)]


def _as_saved(module, a, b, both_stacks):
    names = "lora_A.weight", "lora_B.weight"
    if module.endswith("embed_tokens"):
        names = "lora_embedding_A", "lora_embedding_B"
    if a.ndim == 3:
        inner = both_stacks and module.endswith("gate_up_proj")
        module = re.sub(r"\.(gate_up|down)_proj$", ".base_layer" if inner else "", module)
        a, b = a.reshape(-1, a.shape[-1]), b.transpose(1, 2, 0).reshape(b.shape[1], -1)
    return {
        f"base_model.model.{module}.{name}": np.ascontiguousarray(factor)
        for name, factor in zip(names, (a, b), strict=True)
    }
