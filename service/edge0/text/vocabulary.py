"""Builds a `tokenizers` pipeline from the metadata of a GGUF file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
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
    composes: bool = False  # the text is put in NFC first, which GGUF files do not record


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
    **dict.fromkeys(("deepseek-r1-qwen", "qwen2"), Splitting((_QWEN2,), composes=True)),
    "qwen35": Splitting((_QWEN35,), composes=True),
    "tekken": Splitting((_TEKKEN,), whole_words=True),
}


# What a tokenizer.json can say about its model, less `dropout`, which draws tokens at random.
_BPE_OPTIONS = (
    *("byte_fallback", "continuing_subword_prefix", "end_of_word_suffix", "fuse_unk"),
    *("ignore_merges", "unk_token"),
)

# Bytes, as measured. The library has two hash tables of pieces and one of merges.
_PIECE_SLOT, _MERGE_SLOT = 33, 17
_PIECE_TEXT = 48
# Reading the merges leaves gaps in Python's heap, which it cannot give back.
_MERGE_GAP, _MOST_GAPS = 64, 8 << 20

Merge = str | Sequence[str]  # two pieces; in a string, a space parts them


@dataclass(frozen=True)
class Vocabulary:
    pipeline: tokenizers.Tokenizer
    merge_count: int
    other_pieces: Mapping[int, str] = field(default_factory=dict)  # repeats and padding, by id
    # SentencePiece puts a space before the text even if it has one; the pipeline would not.
    doubles_first_space: bool = False

    @property
    def memory_bytes(self) -> int:
        pieces = self.pipeline.get_vocab_size(with_added_tokens=False)
        one_way = _slots(pieces) * _PIECE_SLOT + pieces * _PIECE_TEXT
        gaps = min(self.merge_count * _MERGE_GAP, _MOST_GAPS)
        return int(2 * one_way + _slots(self.merge_count) * _MERGE_SLOT + gaps)


def _slots(entries: int) -> int:
    """A hash table doubles when it is seven eighths full."""
    return 1 << (entries * 8 // 7).bit_length()


def read_vocabulary(metadata: Mapping[str, Any]) -> Vocabulary:
    if embedded := metadata.get("tokenizer.huggingface.json"):
        return _published(json.loads(embedded))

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
    if kind == "gpt2":
        vocabulary = _byte_level(metadata, ids)
    else:
        vocabulary = _sentencepiece(metadata, ids, {token.content for token in added})
    vocabulary.pipeline.add_tokens(added)
    return replace(vocabulary, other_pieces=others)


def _published(document: dict[str, Any]) -> Vocabulary:
    """The model is built apart, since the library's reader makes several copies of it."""
    model, added = document["model"], document.get("added_tokens", ())
    if model.get("type", "BPE") != "BPE":
        raise IncompatibleError("only byte-level and SentencePiece BPE tokenizers work")
    frame = document | {"model": {"type": "BPE", "vocab": {}, "merges": []}, "added_tokens": []}
    pipeline = tokenizers.Tokenizer.from_str(json.dumps(frame))
    options = {name: model[name] for name in _BPE_OPTIONS if model.get(name) is not None}
    pipeline.model = _model(model["vocab"], model["merges"], **options)
    pipeline.add_tokens(
        [AddedToken(**{key: token[key] for key in token.keys() - {"id"}}) for token in added]
    )
    return Vocabulary(pipeline, len(model["merges"]))


def _byte_level(metadata: Mapping[str, Any], ids: dict[str, int]) -> Vocabulary:
    name = metadata.get("tokenizer.ggml.pre")
    if name not in SPLITTINGS:
        known = ", ".join(sorted(SPLITTINGS))
        raise IncompatibleError(f"the pre-tokenizer {name!r:.60} is not one of {known}")
    splitting = SPLITTINGS[name]
    merges = metadata.get("tokenizer.ggml.merges", ())
    pipeline = tokenizers.Tokenizer(_model(ids, merges, ignore_merges=splitting.whole_words))
    if splitting.composes:
        pipeline.normalizer = normalizers.NFC()
    pipeline.pre_tokenizer = pre_tokenizers.Sequence(
        [
            *(pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in splitting.patterns),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    pipeline.decoder = decoders.ByteLevel()
    return Vocabulary(pipeline, len(merges))


def _sentencepiece(metadata: Mapping[str, Any], ids: dict[str, int], added: set[str]) -> Vocabulary:
    # SentencePiece joins the neighbours that make the best-scored piece, which a list of every
    # way to make each piece, best first, expresses as ordinary merges.
    scores = metadata["tokenizer.ggml.scores"]
    merges = [
        (piece[:cut], piece[cut:])
        for piece in sorted(ids, key=lambda piece: (-scores[ids[piece]], -len(piece)))
        if piece not in added  # or callers' text could merge into a control token
        for cut in range(len(piece) - 1, 0, -1)
        if piece[:cut] in ids and piece[cut:] in ids
    ]
    pipeline = tokenizers.Tokenizer(_model(ids, merges, byte_fallback=True))
    prefixed = bool(metadata.get("tokenizer.ggml.add_space_prefix", True))
    # A GGUF does not say whether text after a control token gets a space too, if it has none.
    # Models from before Mistral made a token of [INST] were trained with one.
    scheme = "never" if not prefixed else "first" if "[INST]" in added else "always"
    pipeline.pre_tokenizer = pre_tokenizers.Metaspace(SPACE_SYMBOL, scheme, split=False)
    return Vocabulary(pipeline, len(merges), doubles_first_space=prefixed)


def _model(ids: dict[str, int], merges: Sequence[Merge], **options: Any) -> models.BPE:
    # The library's cache of words saves no time, and can take 70 MiB on every thread.
    pairs: Any = _Pairs(merges)
    return models.BPE(ids, pairs, cache_capacity=0, **options)


class _Pairs:
    """Merges as the sequence of tuples that the library reads, made one at a time."""

    def __init__(self, merges: Sequence[Merge]) -> None:
        self._merges = merges

    def __getitem__(self, index: int) -> tuple[str, ...]:
        merge = self._merges[index]
        return tuple(merge.split(" ") if isinstance(merge, str) else merge)

    def __len__(self) -> int:
        return len(self._merges)
