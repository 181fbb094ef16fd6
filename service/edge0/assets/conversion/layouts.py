"""Where llama.cpp stores a family's values otherwise than its checkpoint does."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from edge0.assets.conversion.checkpoint import Config, Values
from edge0.assets.conversion.families import Family, Parameters, rope_type

Change = Callable[[Values], Values]


@dataclass
class Layout:
    """Each mapping is by the kind of tensor, as in "attn_q"."""

    renamed: dict[str, str] = field(default_factory=dict)
    changes: dict[str, Change] = field(default_factory=dict)
    derived: dict[str, Values] = field(default_factory=dict)  # computed from the configuration


def layout_of(family: Family, config: Config, parameters: Parameters) -> Layout:
    layout = Layout()
    if family.paired_rope:
        config.require("partial_rotary_factor", 1)
        layout.changes |= _paired_rope(parameters["attention.key_length"])
    if family.hybrid:
        layout.renamed["ffn_norm"] = "post_attention_norm"
        layout.changes |= _zero_centred_norms() | _delta_rule(parameters)
    if rope_type(config) == "llama3":
        layout.derived["rope_freqs"] = _llama3_divisors(config, parameters)
    return layout


def _paired_rope(head_size: int) -> dict[str, Change]:
    def pair(values: Values) -> Values:
        halves = values.reshape(-1, 2, head_size // 2, *values.shape[1:])
        return halves.swapaxes(1, 2).reshape(values.shape)

    return {"attn_q": pair, "attn_k": pair}


def _zero_centred_norms() -> dict[str, Change]:
    norms = ("attn_norm", "post_attention_norm", "attn_q_norm", "attn_k_norm", "output_norm")
    return dict.fromkeys(norms, lambda values: values + np.float32(1))


def _delta_rule(parameters: Parameters) -> dict[str, Change]:
    """Value heads go from grouped by key head (0 0 1 1) to tiled (0 1 0 1), as GGML broadcasts."""
    key_heads, value_heads = parameters["ssm.group_count"], parameters["ssm.time_step_rank"]
    queries_and_keys = 2 * key_heads * parameters["ssm.state_size"]

    def tile(values: Values) -> Values:
        grouped = values.reshape(key_heads, value_heads // key_heads, -1)
        return grouped.swapaxes(0, 1).reshape(values.shape)

    def tile_after_keys(values: Values) -> Values:
        values[queries_and_keys:] = tile(values[queries_and_keys:])
        return values

    return {
        **dict.fromkeys(("attn_gate", "ssm_alpha", "ssm_beta", "ssm_dt"), tile),
        **dict.fromkeys(("attn_qkv", "ssm_conv1d"), tile_after_keys),
        # NumPy's float32 `exp` differs between processors.
        "ssm_a": lambda logs: -np.exp(tile(logs), dtype=np.float64).astype(np.float32),
        "ssm_out": lambda values: tile(values.T).T,
    }


def _llama3_divisors(config: Config, parameters: Parameters) -> Values:
    """Slow rotations are slowed by `factor`, fast ones are kept, and those between are blended."""
    size = parameters["rope.dimension_count"]
    frequencies = parameters["rope.freq_base"] ** -(np.arange(0, size, 2) / size)
    turns = frequencies * config.count("original_max_position_embeddings") / (2 * np.pi)
    bounds = config.number("low_freq_factor"), config.number("high_freq_factor")
    kept = np.interp(turns, bounds, (1 / config.number("factor"), 1))
    return np.asarray(1 / kept, np.float32)
