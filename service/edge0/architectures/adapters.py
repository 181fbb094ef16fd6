"""LoRA adapters, in the form that llama.cpp gives them."""

from collections.abc import Mapping

from edge0 import native
from edge0.errors import AssetInvalidError, IncompatibleError

Tensors = Mapping[str, native.Tensor]
Adapter = tuple[Mapping[str, object], Tensors]  # its metadata and tensors

_EMBEDDING, _HEAD = "token_embd.weight", "output.weight"
_LARGEST_ALPHA = 1e30


def add_adapter(graph: native.Graph, base: Tensors, number: int, adapter: Adapter) -> None:
    """Sequences of that number then get a change of low rank to some of the base's matrices."""
    metadata, tensors = adapter
    alpha = metadata.get("adapter.lora.alpha", 0)
    if not isinstance(alpha, int | float) or not abs(alpha) < _LARGEST_ALPHA:
        raise AssetInvalidError(f"adapter.lora.alpha is {alpha!r:.60}, but must be a number")
    if others := [name for name in tensors if not name.endswith((".lora_a", ".lora_b"))]:
        raise IncompatibleError(f"the adapter's tensor {min(others)} is not implemented")
    for name in sorted({name.rpartition(".")[0] for name in tensors}):
        a, b = (_factor(tensors, f"{name}.{ending}") for ending in ("lora_a", "lora_b"))
        rank = (*a.shape, 1, 1)[1]
        graph.adapt(_target(base, name), number, a, b, alpha / rank if alpha and rank else 1.0)


def _factor(tensors: Tensors, name: str) -> native.Tensor:
    if name not in tensors:
        raise IncompatibleError(f"the adapter lacks tensor {name}")
    return tensors[name]


def _target(base: Tensors, name: str) -> native.Tensor:
    if name == _EMBEDDING:
        raise IncompatibleError(f"adapting tensor {name} is not implemented")
    if name == _HEAD:
        return base.get(_HEAD) or base[_EMBEDDING]  # where they are tied, only the head changes
    if name not in base:
        raise IncompatibleError(f"the adapter changes tensor {name}, which the model lacks")
    return base[name]
