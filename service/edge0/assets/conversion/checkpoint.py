"""Reading a checkpoint folder: its configuration, and its tensors a slice at a time."""

import re
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import ml_dtypes  # noqa: F401 (teaches numpy bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from edge0.assets.documents import read_object
from edge0.errors import AssetInvalidError, IncompatibleError

Values = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Index = slice | tuple[slice, ...]
Settings = Mapping[str, Any]  # config.json's keys
Parameters = dict[str, Any]  # GGUF keys, without the architecture's prefix

CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
CHAT_TEMPLATE = "chat_template.jinja"
PROCESSOR_TEMPLATE = "chat_template.json"  # where older multimodal checkpoints have it
WEIGHTS = "model.safetensors"
WEIGHTS_INDEX = "model.safetensors.index.json"
DOCUMENTS = (
    GENERATION_CONFIG,
    TOKENIZER,
    TOKENIZER_CONFIG,
    CHAT_TEMPLATE,
    PROCESSOR_TEMPLATE,
    WEIGHTS_INDEX,
)
MAX_COUNT = 1 << 26  # well above the longest contexts, which are the largest counts
# From documents of the wrong structure, and tensors that cannot take the configured shape.
_MALFORMED = (
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
    *(re.error, struct.error),
)


@dataclass(frozen=True)
class Config:
    """config.json, with a multimodal model's text settings and the rope's brought to the top.

    Where each kind of layer has a rope of its own, that is the rope of full attention.
    """

    path: Path
    values: Settings

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.of(folder / CONFIG, read_object(folder / CONFIG))

    @classmethod
    def of(cls, path: Path, document: Settings) -> Self:
        values = dict(document)
        for section in ("text_config", "rope_scaling", "rope_parameters", "full_attention"):
            if isinstance(values.get(section), dict):
                values |= values[section]
        return cls(path, values)

    def get(self, key: str, default: Any = None) -> Any:
        value = self.values.get(key)
        return default if value is None else value

    def section(self, key: str) -> "Config":
        return Config(self.path, dict(self.get(key, {})))

    def count(self, key: str, default: int | None = None, *, least: int = 1) -> int:
        value = self.get(key, default)
        if type(value) is not int or not least <= value <= MAX_COUNT:
            raise AssetInvalidError(
                f"{self.path}: '{key}' must be an integer from {least} to {MAX_COUNT}"
            )
        return value

    def number(self, key: str, default: float | None = None) -> float:
        value = self.get(key, default)
        if type(value) not in (int, float) or not 0 < value < 1e38:
            raise AssetInvalidError(f"{self.path}: '{key}' must be a positive number")
        return float(value)

    def items(self, key: str, kind: type) -> list[Any]:
        values = self.get(key, [])
        if not isinstance(values, list) or any(type(value) is not kind for value in values):
            raise AssetInvalidError(f"{self.path}: '{key}' must be a list of {kind.__name__}")
        return values

    def layer_types(self, *known: str, key: str = "layer_types") -> list[str]:
        """One of the `known` kinds for each layer, or nothing if the key is left out."""
        kinds = self.items(key, str)
        if unknown := set(kinds) - set(known):
            raise self.unsupported(f"{key} = {min(unknown)[:60]}")
        if kinds and len(kinds) != self.count("num_hidden_layers"):
            raise AssetInvalidError(f"{self.path}: '{key}' does not fit 'num_hidden_layers'")
        return kinds

    def require(self, key: str, *supported: object) -> None:
        """Refuses a feature that we do not implement. Leaving the key out is always fine."""
        if self.get(key, supported[0]) not in supported:
            raise self.unsupported(f"{key} = {str(self.get(key))[:60]}")

    def unsupported(self, feature: str) -> IncompatibleError:
        return IncompatibleError(f"{self.path} needs {feature}, which edge0 does not implement")


@dataclass(frozen=True)
class StoredTensor:
    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: str  # as safetensors names it
    siblings: Mapping[str, "StoredTensor"] = field(repr=False, compare=False)

    def read(self, index: Index = slice(None)) -> Values:
        values: Values = self._read(index, "BF16", "F16", "F32").astype(np.float32)
        if not np.isfinite(values).all():
            raise AssetInvalidError(f"{self.path}: {self.name} has values that are not finite")
        return values

    def read_bytes(self, index: Index) -> Bytes:
        return self._read(index, "U8")

    def _read(self, index: Index, *dtypes: str) -> NDArray[Any]:
        if self.dtype not in dtypes:
            raise IncompatibleError(
                f"{self.path}: {self.name} is stored as {self.dtype}; use an unquantized checkpoint"
            )
        # Opening for each read unmaps the pages again, so that memory stays bounded.
        with _open(self.path) as file:
            return np.asarray(file.get_slice(self.name)[index])


def read_optional(path: Path) -> dict[str, Any]:
    return read_object(path) if path.exists() else {}


def shard_names(folder: Path) -> list[str]:
    index = folder / WEIGHTS_INDEX
    if not index.exists():
        return [WEIGHTS]
    places = read_object(index).get("weight_map")
    if not isinstance(places, dict) or any(n != Path(str(n)).name for n in places.values()):
        raise AssetInvalidError(f"{index}: 'weight_map' must name files in the same folder")
    return sorted(set(places.values()))


def stored_tensors(folder: Path) -> Mapping[str, StoredTensor]:
    return tensors_in(folder / name for name in shard_names(folder))


def tensors_in(paths: Iterable[Path]) -> Mapping[str, StoredTensor]:
    tensors: dict[str, StoredTensor] = {}
    for path in paths:
        with _open(path) as file:
            views = {name: file.get_slice(name) for name in file.offset_keys()}
        for name, view in views.items():
            shape = tuple(view.get_shape())
            tensors[name] = StoredTensor(path, name, shape, view.get_dtype(), tensors)
    return tensors


@contextmanager
def plain_errors(complaint: str) -> Iterator[None]:
    try:
        yield
    except _MALFORMED as error:
        raise AssetInvalidError(f"{complaint} ({str(error)[:120]})") from error


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    if not path.is_file():
        raise AssetInvalidError(f"{path} is missing; edge0 converts safetensors checkpoints")
    try:
        with safe_open(path, framework="numpy") as file:
            yield file
    except (SafetensorError, OSError) as error:
        raise AssetInvalidError(f"cannot read {path} ({error}); download it again") from error
