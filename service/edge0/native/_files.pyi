"""GGUF files and their tensors."""

from collections import abc
from os import PathLike
from typing import final

from typing_extensions import Buffer

from edge0.native._bound import Bound

@final
class Tensor(Bound):
    """Where a tensor lies in a GGUF file. It keeps that file open."""

    @property
    def name(self) -> str: ...
    @property
    def type(self) -> str: ...  # GGML's name: "f32", "q8_0", "q4_K"
    @property
    def shape(
        self,
    ) -> list[int]: ...  # GGML's order, the row length first; trailing ones are dropped
    @property
    def size(self) -> int: ...
    @property
    def file_stamp(self) -> str: ...  # differs between two files, and between two versions of one
    @property
    def fits_strips(self) -> bool: ...
    def in_strips(self) -> Tensor:
        """The same matrix, read as 16-bit integers, for products on our CPU kernels alone."""
    def halves(self) -> tuple[Tensor, Tensor]:
        """The upper and the lower rows of each matrix."""
    def split(self, rows: abc.Sequence[int]) -> list[Tensor]:
        """A matrix's rows, in parts of these lengths."""

@final
class Gguf(Bound):
    """The header of one GGUF file, whose tensors are checked to lie inside the file."""

    def __init__(self, path: str | PathLike[str]) -> None: ...
    def keys(self) -> list[str]: ...
    def value(self, key: str) -> object:
        """A bool, int, float or str, or a list of them, converted on each call. Else KeyError."""
    def packed_value(self, key: str) -> object:
        """The same, but a str comes as UTF-8 bytes, and a list of them as `Strings`."""
    def tensors(self) -> list[Tensor]: ...

def quantize(values: Buffer, row_length: int, type: str) -> bytes:
    """Encodes contiguous float32 rows as a GGML type. Releases the GIL."""
