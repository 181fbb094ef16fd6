"""A low-rank change to a matrix, or to each matrix of a stack."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from edge0.assets.conversion.checkpoint import Values


class Factors(NamedTuple):
    """The change is `b @ a`."""

    a: Values  # ([experts,] rank, inputs)
    b: Values  # ([experts,] outputs, rank)

    @classmethod
    def stacked(cls, experts: Mapping[int, "Factors"], count: int) -> Self:
        """Zeros stand for the experts that are not adapted, and fill up lower ranks."""
        first = experts[min(experts)]
        rank = max(len(factors.a) for factors in experts.values())
        a = np.zeros((count, rank, first.a.shape[1]), np.float32)
        b = np.zeros((count, len(first.b), rank), np.float32)
        for index, factors in experts.items():
            own = len(factors.a)
            a[index, :own], b[index, :, :own] = factors
        return cls(a, b)

    @classmethod
    def joined(cls, parts: Sequence["Factors"]) -> Self:
        """For matrices that lie one above the other. Each keeps its own share of the rank."""
        rows = [
            [part.b if other is part else _zeros_beside(part.b, other.b) for other in parts]
            for part in parts
        ]
        return cls(np.concatenate([part.a for part in parts], axis=-2), np.block(rows))

    def transposed(self) -> "Factors":
        return Factors(self.b.swapaxes(-1, -2), self.a.swapaxes(-1, -2))

    def balanced(self) -> "Factors":
        """The same product from factors of like size, which float16 then holds equally well."""
        _, (high_a, high_b) = np.frexp([np.abs(factor).max() for factor in self])
        shift = (high_b - high_a) // 2
        return Factors(np.ldexp(self.a, shift), np.ldexp(self.b, -shift))


def _zeros_beside(rows_of: Values, columns_of: Values) -> Values:
    return np.zeros((*rows_of.shape[:-1], columns_of.shape[-1]), np.float32)
