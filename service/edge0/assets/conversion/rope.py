"""A rope's keys and tensors, for each way of stretching it."""

import math

import numpy as np

from edge0.assets.conversion.checkpoint import Config, Parameters, Values
from edge0.errors import AssetInvalidError


def rope_type(config: Config) -> str:
    name = str(config.get("rope_type", config.get("type", "default")))
    return "longrope" if name == "su" else name


def rope_parameters(config: Config, rotated: int) -> Parameters:
    """`rotated` is the number of a head's values that turn."""
    parameters = {
        "rope.freq_base": config.number("rope_theta", 10_000.0),
        "rope.dimension_count": rotated,
    }
    match kind := rope_type(config):
        case "default" | "llama3" | "proportional":
            return parameters
        case "linear":
            scaling = {"factor": config.number("factor")}
        case "yarn":
            scaling = _yarn(config)
        case "longrope":
            scaling = _longrope(config)
        case _:
            raise config.unsupported(f"rope scaling of type {kind[:60]}")
    named = {f"rope.scaling.{key}": value for key, value in scaling.items()}
    return parameters | {"rope.scaling.type": kind} | named


def rope_tensors(config: Config, rotated: int) -> dict[str, Values]:
    """What each pair's frequency is divided by, where the keys do not say it."""
    match rope_type(config):
        case "llama3":
            return {"rope_freqs": _llama3_divisors(config, rotated)}
        case "proportional":
            return {"rope_freqs": _proportional_divisors(config, rotated)}
        case "longrope":
            return {
                f"rope_factors_{length}": _listed_divisors(config, f"{length}_factor", rotated)
                for length in ("long", "short")
            }
    return {}


def _original_context(config: Config) -> int:
    return config.count("original_max_position_embeddings", config.get("max_position_embeddings"))


def _stretch(config: Config) -> float:
    longest = config.count("max_position_embeddings")
    return config.number("factor", longest / _original_context(config))


def _yarn(config: Config) -> Parameters:
    config.require("extrapolation_factor", 1)
    config.require("attn_factor", 1)
    factor = _stretch(config)
    scaling: Parameters = {"factor": factor, "original_context_length": _original_context(config)}
    scaling["yarn_truncate"] = bool(config.get("truncate", True))  # our own key
    for bound in ("beta_fast", "beta_slow"):
        if config.get(bound):
            scaling[f"yarn_{bound}"] = config.number(bound)

    def magnitude(key: str) -> float:
        return 1 + 0.1 * config.number(key) * math.log(max(factor, 1))

    if config.get("attention_factor") is not None:
        scaling["yarn_attn_factor"] = config.number("attention_factor")
    elif config.get("mscale") and config.get("mscale_all_dim"):
        scaling["yarn_attn_factor"] = magnitude("mscale") / magnitude("mscale_all_dim")
    return scaling


def _longrope(config: Config) -> Parameters:
    config.require("long_mscale", None)
    original = _original_context(config)
    magnitude = math.sqrt(1 + math.log(max(_stretch(config), 1)) / math.log(original))
    return {
        "original_context_length": original,
        "attn_factor": config.number("attention_factor", magnitude),
    }


def _listed_divisors(config: Config, key: str, rotated: int) -> Values:
    divisors = np.asarray(config.get(key, []), np.float32)
    if divisors.shape != (rotated // 2,) or not (np.isfinite(divisors) & (divisors > 0)).all():
        raise AssetInvalidError(f"{config.path}: '{key}' must list {rotated // 2} positive numbers")
    return divisors


def _llama3_divisors(config: Config, rotated: int) -> Values:
    """Slow rotations are slowed by `factor`, fast ones are kept, and those between are blended."""
    frequencies = config.number("rope_theta", 10_000.0) ** -(np.arange(0, rotated, 2) / rotated)
    turns = frequencies * config.count("original_max_position_embeddings") / (2 * np.pi)
    bounds = config.number("low_freq_factor"), config.number("high_freq_factor")
    kept = np.interp(turns, bounds, (1 / config.number("factor"), 1))
    return np.asarray(1 / kept, np.float32)


def _proportional_divisors(config: Config, rotated: int) -> Values:
    """Only the fastest pairs turn. A huge divisor stops the others, and leaves them in place."""
    turning = int(rotated * config.number("partial_rotary_factor", 1.0)) // 2
    divisors = np.where(np.arange(rotated // 2) < turning, config.number("factor", 1.0), 1e30)
    return np.asarray(divisors, np.float32)
