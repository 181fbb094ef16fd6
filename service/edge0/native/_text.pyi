"""Vocabularies."""

from collections import abc
from typing import final

from typing_extensions import Buffer

from edge0.native._bound import Bound

@final
class Strings(Bound):
    """A list of texts in one block of memory."""

    def __init__(self, texts: list[str]) -> None: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> str: ...

@final
class Pieces(Bound):
    """The text of each token, and the token of each text."""

    def __init__(self, texts: Strings, unused: abc.Sequence[int]) -> None:
        """The `unused` tokens lose their texts."""
    @property
    def distinct(self) -> int: ...  # how many texts `find` knows
    def __len__(self) -> int: ...
    def __getitem__(self, token: int) -> str: ...
    def find(self, text: str) -> int | None:
        """The first token that has this text."""

@final
class BpeOptions(Bound):
    """All but the first are named as in a tokenizer.json."""

    def __init__(
        self,
        *,
        byte_level: bool = False,  # pieces spell each byte of a word as one printing character
        byte_fallback: bool = False,
        fuse_unk: bool = False,
        ignore_merges: bool = False,
        unk_token: str | None = None,
        continuing_subword_prefix: str = "",
        end_of_word_suffix: str = "",
    ) -> None: ...

@final
class Bpe(Bound):
    """Byte-pair encoding of single words. Safe to use from several threads."""

    @property
    def pieces(self) -> Pieces: ...
    @property
    def memory_bytes(self) -> int: ...  # with the pieces
    @staticmethod
    def from_merges(pieces: Pieces, merges: Strings, options: BpeOptions) -> Bpe:
        """A merge is two pieces with a space between; the first merge is made first."""
    @staticmethod
    def from_scores(
        pieces: Pieces,
        scores: abc.Sequence[float],
        reserved: abc.Sequence[int],
        options: BpeOptions,
    ) -> Bpe:
        """As SentencePiece, makes the best-scored piece first, but never a `reserved` one."""
    def encode(self, words: abc.Sequence[str | int]) -> bytes:
        """The tokens, as uint32. An int is a token already. Releases the GIL."""

@final
class TokenizerJson(Bound):
    """A tokenizer.json, whose vocabulary and merges never become Python objects."""

    def __init__(self, text: bytes) -> None: ...
    def outline(self) -> str:
        """The document with null for the model's "vocab" and "merges"."""
    def bpe(self, options: BpeOptions) -> Bpe: ...

def token_list(tokens: Buffer) -> list[int]:
    """From uint32. Equal tokens mostly share one int, which takes 32 bytes."""
