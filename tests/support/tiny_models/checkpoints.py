"""Writes a tiny checkpoint.

The weights are large enough that attention is sharp and gates are far from one half, so that a
wrong rope, norm or gate changes the logits clearly.
"""

import json
import zlib

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from benchmarks.synthetic.checkpoints import tensor_shapes
from tests.support.tiny_models.configs import CONFIGS, PASSAGE_CONFIGS
from tests.support.tiny_models.vocabularies import write_tokenizer, write_word_pieces

LONGEST_INPUT = 96  # of the models that embed
_E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)
# gpt-oss's experts, and the lesser of their two scales: some gates pass the limit of 7.
_MXFP4_EXPONENTS = {"gate_up_proj": -3, "down_proj": -9}


def checkpoint(family, folder, **settings):
    """Writes the checkpoint into `folder`; `settings` replace those of its config.json."""
    config = (CONFIGS | PASSAGE_CONFIGS)[family] | settings
    folder.mkdir(parents=True, exist_ok=True)
    weights = {}
    for name, shape in tensor_shapes(config).items():
        if config["model_type"] == "gpt_oss" and name.endswith(tuple(_MXFP4_EXPONENTS)):
            weights |= _mxfp4(name, shape, packed="quantization_config" in config)
        else:
            values = _values(name, shape, config["model_type"])
            weights[name] = values.astype(np.float32).astype(ml_dtypes.bfloat16)
    if pooling := config.pop("pooling", None):
        weights = {name.removeprefix("model."): values for name, values in weights.items()}
        _write_modules(folder, pooling, config.pop("normalize"), config["hidden_size"])
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    if config["model_type"] == "bert":
        write_word_pieces(folder)
    else:
        write_tokenizer(config["model_type"], folder, pooled=bool(pooling))
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def _write_modules(folder, pooling, normalize, width):
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    modules = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (kind, path) in enumerate(paths.items())
    ]
    mode = {"pooling_mode_mean_tokens": False} | {f"pooling_mode_{pooling}": True}
    documents = {
        "modules.json": modules if normalize else modules[:2],
        "1_Pooling/config.json": {"word_embedding_dimension": width, **mode},
        "sentence_bert_config.json": {"max_seq_length": LONGEST_INPUT, "do_lower_case": False},
    }
    (folder / "1_Pooling").mkdir(exist_ok=True)
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document))


def _random(name):
    # RandomState's stream is frozen across numpy versions, which the stored logits rely on.
    return np.random.RandomState(zlib.crc32(name.encode()))


def _values(name, shape, model_type):
    noise = _random(name).standard_normal(shape)
    if "norm" in name or name.endswith(("Norm.weight", "per_expert_scale", "mamba.D")):
        return _norm(name, model_type, 0.3 * noise)
    if name.endswith("layer_scalar"):
        return 0.8 + 0.1 * noise
    if name.endswith("router.scale"):
        return np.sqrt(shape[0]) * (1 + 0.3 * noise)  # the router divides by that root
    if name.endswith("A_log"):
        return 0.5 * noise - (0 if model_type == "bailing_hybrid" else 2)  # the state remembers
    if name.endswith("attention.dt_bias"):
        return noise - 4  # likewise
    if name.endswith("sinks"):
        return noise + 3  # enough to matter beside many keys
    if name.endswith(("expert_bias", "correction_bias")):
        return 0.2 * noise
    if len(shape) == 1 or name.endswith("_bias"):
        return 0.5 * noise
    gain = 2 if name.endswith(("lm_head.weight", "embed_tokens.weight")) else 1
    gain *= 1.4 if any(part in name for part in ("q_proj", "k_proj", ".query", ".key")) else 1
    return gain * noise / np.sqrt(shape[-1])


def _norm(name, model_type, deviations):
    if model_type.startswith(("gemma3", "qwen3_5", "qwen3_next")) and "linear_attn" not in name:
        return deviations  # from one
    if model_type.startswith("gemma4") and "k_norm" in name:
        return (deviations + 1) / 5  # in place of a scale of attention, as in the real models
    return deviations + 1


def _mxfp4(name, shape, packed):
    """Values that MXFP4 holds exactly, either packed as published or spelled out."""
    experts, width, rows = shape
    random = _random(name)
    codes = random.randint(16, size=(experts, rows, width // 32, 32)).astype(np.uint8)
    exponents = _MXFP4_EXPONENTS[name.split(".")[-1]] + random.randint(2, size=codes.shape[:-1])
    if packed:
        pairs = codes[..., ::2] | codes[..., 1::2] << 4
        return {f"{name}_blocks": pairs, f"{name}_scales": (exponents + 127).astype(np.uint8)}
    values = (_E2M1[codes] * 2.0 ** exponents[..., np.newaxis]).reshape(experts, rows, width)
    return {name: np.ascontiguousarray(values.swapaxes(1, 2)).astype(ml_dtypes.bfloat16)}
