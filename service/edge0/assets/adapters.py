"""LoRA adapters, in llama.cpp's form: `NAME.lora_a` and `NAME.lora_b` for a model's tensor NAME.

The adapted weight is the model's plus `lora_b @ lora_a`, times `adapter.lora.alpha` over the rank.
An alpha of 0 stands for the rank.
"""

import hashlib
import math
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from edge0 import native
from edge0.assets.model_assets import GgufMetadata, ModelAssets
from edge0.errors import AssetInvalidError, IncompatibleError

ALPHA_KEY = "adapter.lora.alpha"
FACTORS = (".lora_a", ".lora_b")
EMBEDDING = "token_embd.weight"  # its `lora_a` is transposed, to have a row for each token


@dataclass(frozen=True)
class AdapterAssets:
    metadata: Mapping[str, object]
    tensors: Mapping[str, native.Tensor]
    fingerprint: str  # of its content


def open_adapter(path: str | PathLike[str], base: ModelAssets) -> AdapterAssets:
    """Opens a GGUF file or a PEFT folder, and refuses one that does not fit `base`."""
    path = Path(path).absolute()
    try:
        adapter = _convert(path, base) if path.is_dir() else _read(path)
    except OSError as error:
        raise AssetInvalidError(
            f"cannot open the adapter {path}: {error.strerror} ({error.filename})"
        ) from error
    _check_kind(adapter.metadata, path)
    if misfit := _misfit(adapter, base):
        raise IncompatibleError(f"the adapter {path} does not fit {base.name}: {misfit}")
    return adapter


def _convert(folder: Path, base: ModelAssets) -> AdapterAssets:
    from edge0.assets.conversion.peft import convert_adapter

    with tempfile.TemporaryDirectory() as scratch:  # the tensors keep the file open
        path = Path(scratch, "adapter.gguf")
        convert_adapter(folder, base, path)
        return _read(path)


def _read(path: Path) -> AdapterAssets:
    header = native.Gguf(path)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return AdapterAssets(GgufMetadata(header), {t.name: t for t in header.tensors()}, digest)


def _check_kind(metadata: Mapping[str, object], path: Path) -> None:
    if (metadata.get("general.type"), metadata.get("adapter.type")) != ("adapter", "lora"):
        raise IncompatibleError(f"{path} is not a LoRA adapter")
    if "adapter.alora.invocation_tokens" in metadata:
        raise IncompatibleError(f"{path} needs activated LoRA, which edge0 does not implement")
    alpha = metadata.get(ALPHA_KEY)
    if not isinstance(alpha, float) or not math.isfinite(alpha):
        raise AssetInvalidError(f"{path}: {ALPHA_KEY} must be a number")


def _misfit(adapter: AdapterAssets, base: ModelAssets) -> str | None:
    theirs, ours = (assets.metadata.get("general.architecture") for assets in (adapter, base))
    if theirs != ours:
        return f"it is for the architecture {theirs!s:.60}, not {ours}"
    if not adapter.tensors:
        return "it adapts nothing"
    if others := [name for name in adapter.tensors if not name.endswith(FACTORS)]:
        return f"it replaces {others[0]}, which edge0 does not implement"
    names = dict.fromkeys(name.rpartition(".")[0] for name in adapter.tensors)
    return next(filter(None, (_pair_misfit(name, adapter, base) for name in names)), None)


def _pair_misfit(name: str, adapter: AdapterAssets, base: ModelAssets) -> str | None:
    tied = name == "output.weight" and name not in base.tensors
    weight = base.tensors.get(EMBEDDING if tied else name)
    if weight is None:
        return f"it adapts {name}, which the model does not have"
    if any(name + factor not in adapter.tensors for factor in FACTORS):
        return f"it has only one factor for {name}"
    a, b = (_sizes(adapter.tensors[name + factor]) for factor in FACTORS)
    (inputs, outputs, *stack), rank = _sizes(weight), b[0]
    if name == EMBEDDING:
        wanted = [rank, outputs, *stack], [rank, inputs, *stack]
    else:
        wanted = [inputs, rank, *stack], [rank, outputs, *stack]
    return None if (a, b) == wanted else f"its factors are not of the shape of {name}"


def _sizes(tensor: native.Tensor) -> list[int]:
    return [*tensor.shape, 1, 1, 1][:4]
