"""Checked access to the numbers in a GGUF's metadata."""

from collections.abc import Mapping

from edge0.errors import AssetInvalidError, IncompatibleError

_LARGEST_COUNT = 2**31 - 1
_LARGEST_REAL = 1e30

# Keys that change what a model computes, with the values at which they change nothing.
_MISSING_FEATURES: dict[str, tuple[object, ...]] = {
    "attention.causal": (True,),
    "attention.clamp_kqv": (0,),
    "attention.max_alibi_bias": (0,),
    "attention.rope_pattern": (),
    "attention.sliding_window_pattern": (),
    "attn_logit_softcapping": (0,),
    "deepstack_mapping": (),
    "expert_gating_func": (0, 1),
    "expert_weights_norm": (True,),
    "expert_weights_scale": (0, 1),
    "final_logit_softcapping": (0,),
    "hidden_activation": ("silu",),
    "rope.scaling.alpha": (0,),
    "rope.scaling.attn_factor": (1,),
    "rope.scaling.type": ("none", "linear"),
}


class Hyperparameters:
    """The metadata under the architecture's own prefix, such as `llama.block_count`."""

    def __init__(self, metadata: Mapping[str, object]) -> None:
        architecture = metadata.get("general.architecture")
        if not isinstance(architecture, str):
            raise AssetInvalidError("general.architecture is missing")
        self.architecture = architecture
        self._metadata = metadata

    def get(self, key: str, default: object = None) -> object:
        return self._metadata.get(f"{self.architecture}.{key}", default)

    def count(self, key: str, default: int | None = None, *, least: int = 1) -> int:
        value = self.get(key, default)
        if isinstance(value, list) and value:  # one for each layer
            if len(set(value)) > 1:
                raise IncompatibleError(f"{self.architecture}.{key} differs between layers")
            value = value[0]
        if not isinstance(value, int) or not least <= value <= _LARGEST_COUNT:
            raise self._invalid(key, value, f"a whole number of at least {least}")
        return value

    def real(self, key: str, default: float | None = None) -> float:
        """A positive number. As is usual in GGUF, a 0 stands for the default."""
        value = self.get(key) or default
        if not isinstance(value, int | float) or not 1 / _LARGEST_REAL < value < _LARGEST_REAL:
            raise self._invalid(key, value, "a positive number")
        return value

    def refuse_missing_features(self) -> None:
        for key, harmless in _MISSING_FEATURES.items():
            value = self.get(key)
            if value is not None and value not in harmless:
                raise IncompatibleError(
                    f"{self.architecture}.{key} = {value!r:.60} is not implemented"
                )

    def _invalid(self, key: str, value: object, wanted: str) -> AssetInvalidError:
        found = "missing" if value is None else f"{value!r:.60}"
        return AssetInvalidError(f"{self.architecture}.{key} is {found}, but must be {wanted}")
