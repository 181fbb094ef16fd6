"""How a checkpoint's tensor becomes GGUF tensors: the words in which families list theirs.

Shapes are numpy's: the row length comes last.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from gguf import GGMLQuantizationType

from edge0.assets.conversion.checkpoint import Bytes, Index, StoredTensor, Values

BLOCK_VALUES = 1 << 22  # read at a time from a large matrix
MLP_NAMES = ("gate_proj", "up_proj", "down_proj")


@dataclass(frozen=True)
class Part:
    name: str
    shape: tuple[int, ...]
    blocks: Sequence[Callable[[], Values | Bytes]]  # whole rows, read only when they are written
    packed_as: GGMLQuantizationType | None = None  # if the blocks are quantized already


Change = Callable[[Values], Values]
Rule = Callable[[StoredTensor], Iterator[Part]]
# By the checkpoint's name, without ".weight" or ".bias", which the GGUF's name then takes over.
# A plain name means a copy, and "*" stands for the number of an expert.
Rules = dict[str, str | Rule]


def copied(name: str) -> Rule:
    def rule(tensor: StoredTensor) -> Iterator[Part]:
        spans = _spans(0, tensor.shape[0], math.prod(tensor.shape[1:]))
        yield Part(name, tensor.shape, [partial(tensor.read, span) for span in spans])

    return rule


def changed(name: str, change: Change = np.asarray, shape: tuple[int, ...] | None = None) -> Rule:
    """Reads the tensor whole. It takes `shape`, where one size may be -1, before the change."""

    def rule(tensor: StoredTensor) -> Iterator[Part]:
        sizes = np.broadcast_to(0, tensor.shape).reshape(shape or tensor.shape).shape
        yield Part(name, sizes, [lambda: change(tensor.read().reshape(sizes))])

    return rule


def convolution(name: str, change: Change = np.asarray) -> Rule:
    """(channels, 1, taps) loses its middle. A bias stays as it is."""

    def rule(tensor: StoredTensor) -> Iterator[Part]:
        return changed(name, change, tensor.shape[::2])(tensor)

    return rule


def halves(first: str, second: str) -> Rule:
    """Two matrices, one above the other; or such a pair for each expert."""

    def rule(tensor: StoredTensor) -> Iterator[Part]:
        *experts, both, width = tensor.shape
        rows = both // 2
        for name, start in ((first, 0), (second, rows)):
            spans = _spans(start, start + rows, width)
            indices: list[Index]
            if experts:
                indices = [(slice(e, e + 1), span) for e in range(experts[0]) for span in spans]
            else:
                indices = [(span,) for span in spans]
            yield Part(name, (*experts, rows, width), [partial(tensor.read, i) for i in indices])

    return rule


def dropped(tensor: StoredTensor) -> Iterator[Part]:
    yield from ()


def plus_one(name: str) -> Rule:
    """For a norm whose checkpoint holds the difference from one."""
    return changed(name, lambda values: values + np.float32(1))


def exp(logs: Values) -> Values:
    """NumPy's float32 `exp` differs between processors."""
    return np.asarray(np.exp(logs, dtype=np.float64), np.float32)


def gated_mlp(module: str, suffix: str = "", names: Sequence[str] = MLP_NAMES) -> Rules:
    return {
        f"{module}.{name}": f"ffn_{role}{suffix}"
        for name, role in zip(names, ("gate", "up", "down"), strict=True)
    }


def _spans(start: int, end: int, row_values: int) -> list[slice]:
    step = max(1, BLOCK_VALUES // row_values)
    return [slice(first, min(first + step, end)) for first in range(start, end, step)]
