"""Token lists in the form that the core reads without a copy."""

from array import array
from collections.abc import Iterable
from typing import TypeAlias

Tokens: TypeAlias = "array[int]"
TOKEN_BYTES = array("i").itemsize


def as_tokens(tokens: Iterable[int] | bytes) -> Tokens:
    return array("i", tokens)
