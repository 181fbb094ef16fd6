"""Builds a `tokenizers` pipeline from the metadata of a GGUF file."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import tokenizers
from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers

from edge0.errors import IncompatibleError

SPACE_SYMBOL = "▁"  # SentencePiece's spelling of a space


class TokenType(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5


@dataclass(frozen=True)
class Splitting:
    """How a byte-level vocabulary cuts text into words, before it merges bytes within each."""

    patterns: tuple[str, ...]
    whole_words: bool = False  # a word found in the vocabulary skips the merges


def _words(word: str, digits: str, symbols: str) -> str:
    return rf"{word}|{digits}| ?{symbols}|\s*[\r\n]+|\s+(?!\S)|\s+"


_LEAD = r"[^\r\n\p{L}\p{N}]?"
_WORD = rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|{_LEAD}"
_SYMBOLS = r"[^\s\p{L}\p{N}]+[\r\n]*"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LLAMA3 = _words(_WORD + r"\p{L}+", r"\p{N}{1,3}", _SYMBOLS)
_QWEN2 = _words(_WORD + r"\p{L}+", r"\p{N}", _SYMBOLS)
_QWEN35 = _words(_WORD + r"[\p{L}\p{M}]+", r"\p{N}", r"[^\s\p{L}\p{M}\p{N}]+[\r\n]*")
_TEKKEN = _words(
    f"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*", r"\p{N}", r"[^\s\p{L}\p{N}]+[\r\n/]*"
)

# By the value of `tokenizer.ggml.pre`.
SPLITTINGS = {
    "gpt-2": Splitting((_GPT2,)),
    **dict.fromkeys(("refact", "smollm", "starcoder"), Splitting((r"\p{N}", _GPT2))),
    **dict.fromkeys(("llama-bpe", "llama-v3", "llama3"), Splitting((_LLAMA3,), whole_words=True)),
    **dict.fromkeys(("dbrx", "smaug-bpe"), Splitting((_LLAMA3,))),
    **dict.fromkeys(("deepseek-r1-qwen", "qwen2"), Splitting((_QWEN2,))),
    "qwen35": Splitting((_QWEN35,)),
    "tekken": Splitting((_TEKKEN,), whole_words=True),
}


def build_pipeline(metadata: Mapping[str, Any]) -> tuple[tokenizers.Tokenizer, dict[int, str]]:
    """The pipeline, and the pieces of the ids that it cannot hold: repeats and padding."""
    if embedded := metadata.get("tokenizer.huggingface.json"):
        return tokenizers.Tokenizer.from_str(embedded), {}

    kind = metadata["tokenizer.ggml.model"]
    if kind not in ("gpt2", "llama"):
        raise IncompatibleError(f"tokenizers of the kind {kind!r:.60} are not supported")
    pieces = metadata["tokenizer.ggml.tokens"]
    types = metadata.get("tokenizer.ggml.token_type") or [TokenType.NORMAL] * len(pieces)
    ids: dict[str, int] = {}
    others: dict[int, str] = {}
    added = []
    for token, (piece, type_) in enumerate(zip(pieces, types, strict=True)):
        if type_ == TokenType.UNUSED:
            others[token] = ""
        elif ids.setdefault(piece, token) != token:
            others[token] = piece
        elif TokenType.UNKNOWN <= type_ <= TokenType.USER_DEFINED:
            special = type_ != TokenType.USER_DEFINED
            added.append(AddedToken(piece, special=special, normalized=False))
    pipeline = _byte_level(metadata, ids) if kind == "gpt2" else _sentencepiece(metadata, ids)
    pipeline.add_tokens(added)
    return pipeline, others


def _byte_level(metadata: Mapping[str, Any], ids: dict[str, int]) -> tokenizers.Tokenizer:
    name = metadata.get("tokenizer.ggml.pre")
    if name not in SPLITTINGS:
        known = ", ".join(sorted(SPLITTINGS))
        raise IncompatibleError(f"the pre-tokenizer {name!r:.60} is not one of {known}")
    splitting = SPLITTINGS[name]
    merges = [tuple(merge.split(" ")) for merge in metadata.get("tokenizer.ggml.merges", ())]
    pipeline = tokenizers.Tokenizer(models.BPE(ids, merges, ignore_merges=splitting.whole_words))
    pipeline.pre_tokenizer = pre_tokenizers.Sequence(
        [
            *(pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in splitting.patterns),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    pipeline.decoder = decoders.ByteLevel()
    return pipeline


def _sentencepiece(metadata: Mapping[str, Any], ids: dict[str, int]) -> tokenizers.Tokenizer:
    # SentencePiece joins the neighbours that make the best-scored piece, which a list of every
    # way to make each piece, best first, expresses as ordinary merges.
    scores = metadata["tokenizer.ggml.scores"]
    merges = [
        (piece[:cut], piece[cut:])
        for piece in sorted(ids, key=lambda piece: (-scores[ids[piece]], -len(piece)))
        for cut in range(len(piece) - 1, 0, -1)
        if piece[:cut] in ids and piece[cut:] in ids
    ]
    pipeline = tokenizers.Tokenizer(models.BPE(ids, merges, byte_fallback=True))
    prefixed = metadata.get("tokenizer.ggml.add_space_prefix", True)
    prefix = [normalizers.Prepend(SPACE_SYMBOL)] if prefixed else []
    pipeline.normalizer = normalizers.Sequence([*prefix, normalizers.Replace(" ", SPACE_SYMBOL)])
    return pipeline
