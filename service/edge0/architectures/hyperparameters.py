"""Checked access to the numbers in a GGUF's metadata."""

from collections.abc import Mapping
from copy import copy

from edge0.errors import AssetInvalidError, IncompatibleError

_LARGEST_COUNT = 2**31 - 1
_LARGEST_REAL = 1e30

# Keys that change what a model computes, with the values at which they change nothing. Any other
# value is refused, unless the family has read it.
_FEATURES: dict[str, tuple[object, ...]] = {
    "attention.causal": (True,),
    "attention.clamp_kqv": (0,),
    "attention.max_alibi_bias": (0,),
    "attention.rope_pattern": (),
    "attention.shared_kv_layers": (0,),
    "attention.sliding_window_pattern": (),
    "attention.temperature_scale": (0,),
    "attn_logit_softcapping": (0,),
    "deepstack_mapping": (),
    "final_logit_softcapping": (0,),
    "hidden_activation": ("silu",),
    "kda.safe_gate": (True,),
    "rope.global.freq_base": (),
    "rope.scaling.alpha": (0,),
    "rope.scaling.yarn_ext_factor": (-1, 1),
    "swiglu_clamp_exp": (0,),
    "swiglu_clamp_shexp": (0,),
}


class Hyperparameters:
    """The metadata under the architecture's own prefix, such as `llama.block_count`.

    All views of one file share a record of the keys that were read.
    """

    def __init__(self, metadata: Mapping[str, object]) -> None:
        architecture = metadata.get("general.architecture")
        if not isinstance(architecture, str):
            raise AssetInvalidError("general.architecture is missing")
        self.architecture = architecture
        self._metadata = metadata
        self._read: set[str] = set()
        self._replaced: dict[str, object] = {}
        self._layer: int | None = None

    def of_layer(self, index: int) -> "Hyperparameters":
        """A view in which a list gives that layer's entry."""
        view = copy(self)
        view._layer = index
        return view

    def replace(self, key: str, value: object) -> None:
        self._replaced[key] = value

    def get(self, key: str, default: object = None) -> object:
        self._read.add(key)
        value = self._replaced.get(key, self._metadata.get(f"{self.architecture}.{key}", default))
        if not isinstance(value, list) or self._layer is None:
            return value
        if self._layer >= len(value):
            raise self.invalid(key, "a list with an entry for each layer")
        return value[self._layer]

    def count(self, key: str, default: int | None = None, *, least: int = 1) -> int:
        value = self.get(key, default)
        if isinstance(value, list) and value:  # one for each layer
            if len(set(value)) > 1:
                raise IncompatibleError(f"{self.architecture}.{key} differs between layers")
            value = value[0]
        if not isinstance(value, int) or not least <= value <= _LARGEST_COUNT:
            raise self.invalid(key, f"a whole number of at least {least}")
        return value

    def real(self, key: str, default: float | None = None) -> float:
        """A positive number, or the default. As is usual in GGUF, a 0 stands for that too."""
        value = self.get(key)
        if not value and default is not None:
            return default
        if not isinstance(value, int | float) or not 1 / _LARGEST_REAL < value < _LARGEST_REAL:
            raise self.invalid(key, "a positive number")
        return value

    def negative(self, key: str) -> float:
        value = self.get(key)
        if not isinstance(value, int | float) or not -_LARGEST_REAL < value < 0:
            raise self.invalid(key, "a negative number")
        return value

    def flag(self, key: str, default: bool) -> bool:
        value = self.get(key, default)
        if value not in (False, True):
            raise self.invalid(key, "true or false")
        return bool(value)

    def refuse_missing_features(self) -> None:
        """Call this once the family has read all that it implements."""
        for key, harmless in _FEATURES.items():
            if key not in self._read and self.get(key) not in (None, *harmless):
                raise self.not_implemented(key)

    def not_implemented(self, key: str) -> IncompatibleError:
        value = self.get(key)
        return IncompatibleError(f"{self.architecture}.{key} = {value!r:.60} is not implemented")

    def contradiction(self, key: str) -> AssetInvalidError:
        return AssetInvalidError(f"the tensors' shapes contradict {self.architecture}.{key}")

    def invalid(self, key: str, wanted: str) -> AssetInvalidError:
        value = self._metadata.get(f"{self.architecture}.{key}")
        found = "missing" if value is None else f"{value!r:.60}"
        return AssetInvalidError(f"{self.architecture}.{key} is {found}, but must be {wanted}")
