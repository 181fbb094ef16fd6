"""Compares logits with those of our CPU kernels, which other tests hold against transformers."""

import numpy as np

from tests.support.tiny_models import CONFIGS, MIXTURES, VOCABULARY

TOKENS = np.random.RandomState(1).randint(VOCABULARY, size=300).tolist()
# Relative to the size of a row of logits. GGML's attention sums in float16 on the CPU, and a GPU
# multiplies float32 matrices with 10 bits of mantissa.
TOLERANCE = 0.02
# Quantized products round their inputs to 8 bits, each kernel in its own way. The tiny models are
# so sharp that this alone moves our own kernels up to 0.08 from the exact result.
QUANTIZED_TOLERANCE = 0.2


def errors(found, expected):
    return np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)


def assert_close(found, expected, tolerance=TOLERANCE, routed=False):
    """With a router, one row in twenty may differ more: rounding can tip a close choice."""
    assert np.isfinite(found).all()
    assert np.quantile(errors(found, expected), 0.95 if routed else 1) < tolerance


def untippable(family):
    """Settings with which every token takes every expert."""
    if family not in MIXTURES:
        return {}
    config = CONFIGS[family]
    used = "top_k_experts" if "top_k_experts" in config else "num_experts_per_tok"
    groups = {"topk_group": config["n_group"]} if "n_group" in config else {}
    return {used: config.get("num_local_experts", 16)} | groups


def step(model, *segments):
    """The logits of a step of (state, tokens, outputs) segments."""
    assert model.step([(*segment, None) for segment in segments])
    return [np.array(model.logits(row)) for row in range(sum(each[2] for each in segments))]
