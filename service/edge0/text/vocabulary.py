"""Reads a tokenizer from a GGUF file's metadata: a `tokenizers` pipeline, and native tables."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import tokenizers
from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers

from edge0 import native
from edge0.errors import AssetInvalidError, Edge0Error, IncompatibleError

SPACE_SYMBOL = "▁"  # SentencePiece's spelling of a space
_HTML_TAG = re.compile(r"</?[a-z]+>|</?h[1-6]>")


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
    starts: bool = False  # with a start token, if the file does not say


def _words(word: str, digits: str, symbols: str) -> str:
    return rf"{word}|{digits}| ?{symbols}|\s*[\r\n]+|\s+(?!\S)|\s+"


_LEAD = r"[^\r\n\p{L}\p{N}]?"
_CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_WORD = f"{_CONTRACTION}|{_LEAD}"
_SYMBOLS = r"[^\s\p{L}\p{N}]+[\r\n]*"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LLAMA3 = _words(_WORD + r"\p{L}+", r"\p{N}{1,3}", _SYMBOLS)
_QWEN2 = _words(_WORD + r"\p{L}+", r"\p{N}", _SYMBOLS)
_QWEN35 = _words(_WORD + r"[\p{L}\p{M}]+", r"\p{N}", r"[^\s\p{L}\p{M}\p{N}]+[\r\n]*")
_CASED_WORD = f"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*"
_PATH_SYMBOLS = r"[^\s\p{L}\p{N}]+[\r\n/]*"
_TEKKEN = _words(_CASED_WORD, r"\p{N}", _PATH_SYMBOLS)
_O200K = _words(f"(?:{_CASED_WORD}){_CONTRACTION}?", r"\p{N}{1,3}", _PATH_SYMBOLS)

# By the value of `tokenizer.ggml.pre`.
SPLITTINGS = {
    **dict.fromkeys(("gpt-2", "granite-docling"), Splitting((_GPT2,))),
    **dict.fromkeys(("refact", "smollm", "starcoder"), Splitting((r"\p{N}", _GPT2))),
    **dict.fromkeys(
        ("lfm2", "llama-bpe", "llama-v3", "llama3"),
        Splitting((_LLAMA3,), whole_words=True, starts=True),
    ),
    "glm4": Splitting((_LLAMA3,), whole_words=True),
    **dict.fromkeys(("dbrx", "smaug-bpe"), Splitting((_LLAMA3,))),
    **dict.fromkeys(("deepseek-r1-qwen", "qwen2"), Splitting((_QWEN2,), composes=True)),
    "qwen35": Splitting((_QWEN35,), composes=True),
    **dict.fromkeys(("bailingmoe", "bailingmoe2"), Splitting((_QWEN2,))),
    "tekken": Splitting((_TEKKEN,), whole_words=True, starts=True),
    "gpt-4o": Splitting((_O200K,), whole_words=True),
}


# What a tokenizer.json can say about its model, less `dropout`, which draws tokens at random.
_BPE_OPTIONS = (
    *("byte_fallback", "continuing_subword_prefix", "end_of_word_suffix", "fuse_unk"),
    *("ignore_merges", "unk_token"),
)


@dataclass(frozen=True)
class Vocabulary:
    pipeline: tokenizers.Tokenizer  # cuts text into words; it has no model and no added tokens yet
    model: native.Bpe  # makes tokens of the words
    added: dict[int, AddedToken]  # by token
    # SentencePiece puts a space before the text even if it has one; the pipeline would not.
    doubles_first_space: bool = False
    starts: bool = False  # with a start token, if the file does not say
    always_starts: bool = False  # even if it says not to

    @cached_property
    def html_tags(self) -> frozenset[int]:
        """Gemma's added tokens include HTML tags, which are text like any other."""
        if self.model.pieces.find("<start_of_turn>") is None:
            return frozenset()
        tags = ((token, entry.content) for token, entry in self.added.items() if not entry.special)
        return frozenset(token for token, text in tags if _HTML_TAG.fullmatch(text))


@contextmanager
def reporting_damage() -> Iterator[None]:
    """Around the reading of a tokenizer, whose file may hold anything."""
    try:
        yield
    except (Edge0Error, KeyboardInterrupt, SystemExit):
        raise
    except KeyError as error:
        raise AssetInvalidError(f"the tokenizer lacks {error}") from error
    except BaseException as error:  # the library's panics are not Exceptions
        raise AssetInvalidError(f"the tokenizer is damaged: {error!s:.200}") from error


def embedded_document(metadata: Mapping[str, Any]) -> bytes:
    """The published tokenizer.json; empty if the file has none."""
    document = metadata.get("tokenizer.huggingface.json", b"")
    return document.encode() if isinstance(document, str) else document


def read_vocabulary(metadata: Mapping[str, Any]) -> Vocabulary:
    """Large values may come packed: text as UTF-8, and lists of it as `native.Strings`."""
    if document := embedded_document(metadata):
        return _published(document)

    kind = metadata["tokenizer.ggml.model"]
    readers = {"gpt2": _byte_level, "llama": _sentencepiece, "gemma4": _merged_pieces}
    if kind not in readers:
        raise IncompatibleError(f"tokenizers of the kind {kind!r:.60} are not supported")
    pieces, added = _listed_pieces(metadata)
    return readers[kind](metadata, pieces, added)


def _listed_pieces(metadata: Mapping[str, Any]) -> tuple[native.Pieces, dict[int, AddedToken]]:
    texts = _packed(metadata["tokenizer.ggml.tokens"])
    types = metadata.get("tokenizer.ggml.token_type") or [TokenType.NORMAL] * len(texts)
    if len(types) != len(texts):
        raise ValueError(f"it has {len(texts)} tokens, but {len(types)} types")
    unusual = {token: type_ for token, type_ in enumerate(types) if type_ > TokenType.NORMAL}
    unused = [token for token, type_ in unusual.items() if type_ == TokenType.UNUSED]
    pieces = native.Pieces(texts, unused)
    added = {
        token: AddedToken(text, special=type_ != TokenType.USER_DEFINED, normalized=False)
        for token, type_ in unusual.items()
        if type_ <= TokenType.USER_DEFINED and (text := texts[token]) and pieces.find(text) == token
    }
    return pieces, added


def _packed(texts: native.Strings | list[str]) -> native.Strings:
    return texts if isinstance(texts, native.Strings) else native.Strings(texts)


def _published(text: bytes) -> Vocabulary:
    document = native.TokenizerJson(text)
    outline = json.loads(document.outline())
    settings = outline["model"]
    if settings.get("type", "BPE") != "BPE":
        raise IncompatibleError("only byte-level and SentencePiece BPE tokenizers work")
    frame = outline | {"model": {"type": "BPE", "vocab": {}, "merges": []}, "added_tokens": []}
    steps, byte_level = _less_byte_spelling(outline.get("pre_tokenizer"))
    frame["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    pipeline = tokenizers.Tokenizer.from_str(json.dumps(frame))
    options = {name: settings[name] for name in _BPE_OPTIONS if settings.get(name) is not None}
    model = document.bpe(native.BpeOptions(byte_level=byte_level, **options))
    return Vocabulary(pipeline, model, _numbered(outline.get("added_tokens", ()), model.pieces))


def _less_byte_spelling(pre_tokenizer: dict[str, Any] | None) -> tuple[list[Any], bool]:
    """Its steps, and whether they leave it to the model to spell bytes, which it does faster."""
    steps = pre_tokenizer.get("pretokenizers", [pre_tokenizer]) if pre_tokenizer else []
    if not steps or steps[-1]["type"] != "ByteLevel" or steps[-1]["add_prefix_space"]:
        return steps, False
    *others, last = steps
    split = {"type": "Split", "pattern": {"Regex": _GPT2}, "behavior": "Isolated", "invert": False}
    return [*others, split] if last.get("use_regex", True) else others, True


def _numbered(entries: Iterable[dict[str, Any]], pieces: native.Pieces) -> dict[int, AddedToken]:
    """Like the library, it ignores the ids in the file: a new text gets the next one."""
    by_text = {entry["content"]: entry for entry in entries if entry["content"]}
    added = {}
    next_token = pieces.distinct
    for text, entry in by_text.items():
        known = pieces.find(text)
        token = next_token if known is None else known
        added[token] = AddedToken(**{key: entry[key] for key in entry.keys() - {"id"}})
        next_token = max(next_token, token + 1)
    return added


def _byte_level(
    metadata: Mapping[str, Any], pieces: native.Pieces, added: dict[int, AddedToken]
) -> Vocabulary:
    name = metadata.get("tokenizer.ggml.pre")
    if name not in SPLITTINGS:
        known = ", ".join(sorted(SPLITTINGS))
        raise IncompatibleError(f"the pre-tokenizer {name!r:.60} is not one of {known}")
    splitting = SPLITTINGS[name]
    merges = _packed(metadata.get("tokenizer.ggml.merges", []))
    options = native.BpeOptions(byte_level=True, ignore_merges=splitting.whole_words)
    pipeline = tokenizers.Tokenizer(models.BPE())
    if splitting.composes:
        pipeline.normalizer = normalizers.NFC()
    pipeline.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in splitting.patterns]
    )
    pipeline.decoder = decoders.ByteLevel()
    model = native.Bpe.from_merges(pieces, merges, options)
    return Vocabulary(pipeline, model, added, starts=splitting.starts)


def _merged_pieces(
    metadata: Mapping[str, Any], pieces: native.Pieces, added: dict[int, AddedToken]
) -> Vocabulary:
    """Gemma 4 has SentencePiece's pieces, with a list of merges in place of their scores."""
    merges = _packed(metadata["tokenizer.ggml.merges"])
    model = native.Bpe.from_merges(pieces, merges, native.BpeOptions(byte_fallback=True))
    pipeline = tokenizers.Tokenizer(models.BPE())
    pipeline.normalizer = normalizers.Replace(" ", SPACE_SYMBOL)
    # Published files have two mistakes, which llama.cpp also mends: <eos> as an ordinary piece,
    # and no start token.
    if (end := pieces.find("<eos>")) is not None:
        added = added | {end: AddedToken("<eos>", special=True, normalized=False)}
    return Vocabulary(pipeline, model, added, always_starts=True)


def _sentencepiece(
    metadata: Mapping[str, Any], pieces: native.Pieces, added: dict[int, AddedToken]
) -> Vocabulary:
    scores, options = metadata["tokenizer.ggml.scores"], native.BpeOptions(byte_fallback=True)
    reserved = list(added)  # or callers' text could merge into a control token
    model = native.Bpe.from_scores(pieces, scores, reserved, options)
    prefixed = bool(metadata.get("tokenizer.ggml.add_space_prefix", True))
    # A GGUF does not say whether text after a control token gets a space too, if it has none.
    # Models from before Mistral made a token of [INST] were trained with one.
    scheme = "never" if not prefixed else "first" if pieces.find("[INST]") in added else "always"
    pipeline = tokenizers.Tokenizer(models.BPE())
    pipeline.pre_tokenizer = pre_tokenizers.Metaspace(SPACE_SYMBOL, scheme, split=False)
    if metadata.get("general.architecture") == "phi3":  # nor that Phi-3's tags take the space after
        added = {token: _as_in_phi_3(entry) for token, entry in added.items()}
    return Vocabulary(pipeline, model, added, doubles_first_space=prefixed, starts=True)


def _as_in_phi_3(entry: AddedToken) -> AddedToken:
    strips = entry.content not in ("<unk>", "<s>", "<|endoftext|>")
    return AddedToken(entry.content, rstrip=strips, special=entry.special, normalized=False)
