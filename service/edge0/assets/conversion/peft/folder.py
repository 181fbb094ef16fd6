"""Reading what PEFT saved: each adapted module's factors, with its scale multiplied in."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from edge0.assets.conversion.checkpoint import Config, StoredTensor, tensors_in
from edge0.assets.conversion.peft.factors import Factors
from edge0.assets.documents import read_object
from edge0.errors import AssetInvalidError, IncompatibleError

CONFIG = "adapter_config.json"
_WEIGHTS = "adapter_model.safetensors"
_PICKLE = "adapter_model.bin"

_FACTOR = re.compile(
    r"(?:base_model\.model\.)?(?P<module>.+)\.lora_(?:embedding_)?(?P<factor>[AB])(?:\.weight)?"
)
_WRAPPER = ".base_layer"
_STACKS = ("gate_up_proj", "down_proj")  # in the order in which PEFT wraps them
_OLDER_STACKS = ("block_sparse_moe.input_linear", "block_sparse_moe.output_linear")
_OFF: tuple[object, ...] = (None, False, [], {})
_MISSING_FEATURES = (
    "alora_invocation_tokens",
    "arrow_config",
    "ensure_weight_tying",
    "fan_in_fan_out",
    "kasa_config",
    "layer_replication",
    "lora_bias",
    "modules_to_save",
    "monteclora_config",
    "trainable_token_indices",
    "use_bdlora",
    "use_dora",
    "use_qalora",
)


def read_config(folder: Path) -> Config:
    config = Config(folder / CONFIG, read_object(folder / CONFIG))
    config.require("peft_type", "LORA")
    config.require("bias", "none")
    # The other ways, such as PiSSA, also change the model's own weights.
    config.require("init_lora_weights", True, False, "gaussian", "eva", "orthogonal")
    for feature in _MISSING_FEATURES:
        config.require(feature, *_OFF)
    return config


def read_factors(config: Config, experts: int, inputs_first: bool) -> Iterator[tuple[str, Factors]]:
    """By the name of the checkpoint's tensor. `inputs_first` is how that stores its experts."""
    pairs = _pairs(config.path.parent)
    for module, pair in pairs.items():
        factors = Factors(pair["A"].read(), pair["B"].read())
        if factors.a.ndim != 2 or factors.a.shape[:1] != factors.b.shape[1:]:
            raise AssetInvalidError(f"{pair['A'].path}: the factors of {module} do not match")
        name = _tensor_name(module, config)
        if not name.endswith(".weight") or module.endswith(_OLDER_STACKS):
            factors = _unfolded(factors, experts, name)
            if _confused_sides(config, inputs_first):
                factors = factors.transposed()
        if "embedding_A" in pair["A"].name:
            factors = factors.transposed()  # an embedding has a row for each input
        scale = _scale(name, factors.b.shape[-1], config)
        yield name, factors._replace(b=factors.b * scale)


def _pairs(folder: Path) -> dict[str, dict[str, StoredTensor]]:
    if (folder / _PICKLE).exists() and not (folder / _WEIGHTS).exists():
        raise IncompatibleError(f"{folder / _PICKLE} is a pickle; save the adapter as safetensors")
    pairs: dict[str, dict[str, StoredTensor]] = defaultdict(dict)
    for name, tensor in tensors_in([folder / _WEIGHTS]).items():
        if match := _FACTOR.fullmatch(name):
            pairs[match["module"]][match["factor"]] = tensor
        elif not name.endswith(f"{_WRAPPER}.weight"):  # the frozen copy of an adapted embedding
            raise IncompatibleError(
                f"{tensor.path} has the tensor {name!r}, which edge0 does not implement"
            )
    for module, pair in pairs.items():
        if len(pair) < 2:
            raise AssetInvalidError(f"{folder / _WEIGHTS} has only one factor for {module}")
    return pairs


def _tensor_name(module: str, config: Config) -> str:
    """A stack of experts is no module. PEFT wraps its owner once for each stack that it adapts."""
    owner = module.replace(_WRAPPER, "")
    if not owner.endswith(".experts"):
        return f"{module}.weight"
    targets = tuple(f".{target}" for target in config.items("target_parameters", str))
    adapted = [f"{owner}.{stack}" for stack in _STACKS if f".{owner}.{stack}".endswith(targets)]
    return adapted[-1 - module.count(_WRAPPER)]


def _unfolded(factors: Factors, experts: int, name: str) -> Factors:
    """PEFT folds the experts into the rank: as its outer part in `a`, and its inner in `b`."""
    if not experts or len(factors.a) % experts:
        raise IncompatibleError(f"the adapter's {name} does not fit a model of {experts} experts")
    a = factors.a.reshape(experts, -1, factors.a.shape[-1])
    return Factors(a, factors.b.reshape(len(factors.b), -1, experts).transpose(2, 0, 1))


def _confused_sides(config: Config, inputs_first: bool) -> bool:
    """PEFT once took every stack for (experts, inputs, outputs), and 0.19.0 had each one wrong."""
    release = [int(number) for number in re.findall(r"\d+", config.get("peft_version", "0"))]
    return release == [0, 19, 0] or (release < [0, 19, 0] and not inputs_first)


def _scale(name: str, rank: int, config: Config) -> float:
    alphas = config.section("alpha_pattern")
    keys = (name, name.removesuffix(".weight"))
    matching = (p for p in alphas.values if any(re.fullmatch(rf"(.*\.)?({p})", k) for k in keys))
    pattern = next(matching, None)
    alpha = config.number("lora_alpha", 8) if pattern is None else alphas.number(pattern)
    return alpha / (math.sqrt(rank) if config.get("use_rslora") else rank)
