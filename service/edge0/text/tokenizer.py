"""Text to tokens and back, with callers' text kept apart from control tokens.

A control token is recognised only in *markup*. `escape` turns text into markup by putting a mark
after every character that could begin one, so no cutting or joining by a template can make one of
it. The pipeline drops the marks after it has looked for control tokens.
"""

import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Self

from tokenizers import decoders

from edge0 import native
from edge0.errors import CapacityExceededError, Edge0Error, InvalidArgumentError
from edge0.text.turn_end import find_other_ends, find_turn_end
from edge0.text.vocabulary import SPACE_SYMBOL, read_vocabulary, reporting_damage
from edge0.text.window_cache import WindowCache
from edge0.text.words import MARK, WordSplitter

_TAG = re.compile(r"<.+>|\[.+\]")
_BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")
# llama.cpp's converter records a single end id, though chat models end turns with these too.
_END_PIECES = (
    *("<|im_end|>", "<|eot_id|>", "<|eom_id|>"),
    *("<|end_of_text|>", "<|endoftext|>", "<eos>"),
)

# Text is encoded in windows, which are cached and bound the length of a word. They end where a
# word does, which changes no token; only 64 Ki characters without a word's end are cut by force.
_WINDOW = re.compile(
    r".{2048,65536}?(?<=[^\W_])(?=[ \n\uff0c\u3002])|.{1,65536}\Z|.{65000,65536}(?=[<\[])|.{65536}",
    re.DOTALL,
)
_LONGEST_CACHED = 4096
COUNTED_EXACTLY = 1 << 18  # characters; a longer input is refused on an estimate
_MOST_SHRINKAGE = 2  # templates trim text, and write JSON without its indentation
MOST_TOKENS = 1 << 20  # where no context bounds them; their list is outside the ledger
MOST_MARKUP_BYTES = 6 << 20  # as Python holds it; a template makes about five copies
_TOKEN_BYTES = 4
_BEYOND_16_BITS = re.compile("[\U00010000-\U0010ffff]")

# Bytes, as measured.
_INDEX_BYTES = 200  # for each token, in the index that the first constrained turn builds
_ADDED_BYTES = 1000  # for each added token, in the pipeline and here
_PIPELINE_BYTES = 1 << 18

_CACHE = WindowCache()  # one for all models, so that it is a fixed cost of the process

# Byte-level vocabularies spell the bytes that do not print as U+0100 and onward.
_PRINTING = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_TO_BYTES = dict(enumerate(sorted(set(range(256)) - _PRINTING), start=0x100))


class Tokenizer:
    """Safe to use from several threads."""

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, object], template: str | None = None) -> Self:
        """A `template` replaces the file's own in saying which token ends a turn."""
        with reporting_damage():
            return cls(metadata, template or metadata.get("tokenizer.chat_template"))

    def __init__(self, metadata: Mapping[str, Any], template: object) -> None:
        vocabulary = read_vocabulary(metadata)
        self._model, self._added = vocabulary.model, vocabulary.added
        self._pieces = self._model.pieces
        self._piece_count = len(self._pieces)
        self._byte_level = isinstance(vocabulary.pipeline.decoder, decoders.ByteLevel)
        self.size: int = max(self._piece_count, max(self._added, default=0) + 1)
        pipeline_bytes = _PIPELINE_BYTES + len(self._added) * _ADDED_BYTES
        self.table_bytes = self._model.memory_bytes + pipeline_bytes
        self.memory_bytes = self.table_bytes + self.size * _INDEX_BYTES

        # Special tokens are no part of an answer. Tags such as <think> are control tokens too.
        self.special_tokens = frozenset(id_ for id_, added in self._added.items() if added.special)
        self.control_tokens: dict[int, str] = {
            token: added.content
            for token, added in self._added.items()
            if added.special
            or (_TAG.fullmatch(added.content) and token not in vocabulary.html_tags)
        }
        self.control_ids = {piece: token for token, piece in self.control_tokens.items()}
        self._openers = {"<", *(piece[0] for piece in self.control_tokens.values())} - {MARK}
        self._splitter = WordSplitter(vocabulary, self.control_tokens, self._openers)
        self._cache_owner = object()  # not `self`, which the cache would keep in memory
        self.adds_space = self.join_bytes(array("I", self._encode("0", continues=False))) == b" 0"

        self.bos_token = self._named_token(metadata, "bos")
        self.eos_token = self._named_token(metadata, "eos")
        self.named_tokens = {  # as templates know them
            name: self.token_bytes(token).decode(errors="replace")
            for name, token in (("bos_token", self.bos_token), ("eos_token", self.eos_token))
            if token is not None
        }
        asks_for_start = metadata.get("tokenizer.ggml.add_bos_token", vocabulary.starts)
        self.adds_bos = vocabulary.always_starts or bool(asks_for_start)
        self.start = self.named_tokens.get("bos_token", "") if self.adds_bos else ""  # as markup
        self.end_tokens = self._find_end_tokens(metadata, template)
        # Never to be drawn: Gemma 4 12B would write the ends of images and sounds in its text.
        self.suppressed_tokens = self._existing(metadata.get("tokenizer.ggml.suppress_tokens", ()))

    def escape(self, text: str) -> str:
        """Markup that reads as `text` and holds no control token."""
        for opener in self._openers:
            text = text.replace(opener, opener + MARK)
        return text

    def unescape(self, markup: str) -> str:
        for opener in self._openers:
            markup = markup.replace(opener + MARK, opener)
        return markup

    def to_markup(self, text: str, parse_special: bool, capacity: int | None = None) -> str:
        """Refuses text that is far too long before it is copied."""
        if len(text) > MOST_TOKENS:
            self.refuse_far_too_long([text], capacity)
        if not parse_special:
            return self.escape(text)
        for opener in self._openers:  # keeps the marks that the text itself holds
            text = text.replace(opener + MARK, opener + MARK * 2)
        return text

    def encode(self, text: str, parse_special: bool = False) -> list[int]:
        return self.encode_markup(self.to_markup(text, parse_special))

    def encode_markup(
        self, markup: str, capacity: int | None = None, preceding: int = 0, continues: bool = False
    ) -> list[int]:
        """Refuses more than `capacity` tokens, without reading all of a huge input.

        That counts the `preceding` ones too. `continues` says that text comes before the markup.
        """
        tokens = array("I")
        for window in _WINDOW.finditer(markup):
            tokens.frombytes(self._encode_cached(window[0], continues or window.start() > 0))
            if preceding + len(tokens) > (MOST_TOKENS if capacity is None else capacity):
                if window.end() == len(markup):
                    raise too_long(str(preceding + len(tokens)), capacity)
                if len(markup) > COUNTED_EXACTLY:
                    estimate = preceding + len(tokens) * len(markup) // window.end()
                    raise too_long(f"about {estimate}", capacity)
        return native.token_list(tokens)

    def encode_in_parts(self, text: str) -> Iterator[tuple[Sequence[int], int]]:
        """The tokens of each part of plain text, and where that part ends."""
        for window in _WINDOW.finditer(text):
            tokens = self._encode(self.escape(window[0]), continues=window.start() > 0)
            yield array("I", tokens), window.end()

    def refuse_far_too_long(self, texts: Sequence[str], capacity: int | None) -> None:
        """Refuses texts that no template could fit into `capacity`, and copies none of them."""
        most = MOST_TOKENS if capacity is None else capacity * _MOST_SHRINKAGE
        length = sum(map(len, texts))
        count = read = 0
        for window in chain.from_iterable(map(_WINDOW.finditer, texts)):
            count += len(self._encode(self.escape(window[0]), window.start() > 0)) // _TOKEN_BYTES
            read += len(window[0])
            if count > most:
                raise too_long(f"about {count * length // read}", capacity)
        self._refuse_too_large(texts)

    def _refuse_too_large(self, texts: Sequence[str]) -> None:
        """One wide character makes Python widen all the others, and escaping adds characters."""
        marks = sum(text.count(opener) for text in texts for opener in self._openers)
        width = 1 if not marks and all(map(str.isascii, texts)) else 2
        if any(map(_BEYOND_16_BITS.search, texts)):
            width = 4
        characters = sum(map(len, texts)) + marks
        if characters * width > MOST_MARKUP_BYTES:
            raise InvalidArgumentError(
                f"the input has about {characters} characters, and the limit for text of its "
                f"kind is {MOST_MARKUP_BYTES // width}; send less",
                "input",
            )

    def encode_continuation(self, markup: str) -> Sequence[int]:
        """The tokens of short markup that follows other text."""
        return array("I", self._encode(markup, continues=True))

    def decode(self, tokens: Iterable[int]) -> str:
        text = self.join_bytes(tokens).decode(errors="replace")
        return text.removeprefix(" ") if self.adds_space else text

    def join_bytes(self, tokens: Iterable[int]) -> bytes:
        return b"".join(map(self.token_bytes, tokens))

    def token_bytes(self, token: int) -> bytes:
        """Empty for the ids that pad a model's logits beyond its tokenizer."""
        if added := self._added.get(token):
            is_piece = not self._byte_level and token not in self.control_tokens
            return str(
                added.content.replace(SPACE_SYMBOL, " ") if is_piece else added.content
            ).encode()
        piece = self._pieces[token] if token < self._piece_count else ""
        if self._byte_level:
            return piece.translate(_TO_BYTES).encode("latin-1", errors="replace")
        if byte := _BYTE_PIECE.fullmatch(piece):
            return bytes.fromhex(byte[1])
        return piece.replace(SPACE_SYMBOL, " ").encode()

    def _encode_cached(self, markup: str, continues: bool) -> bytes:
        if len(markup) > _LONGEST_CACHED:
            return self._encode(markup, continues)
        key = to_utf8(markup), continues, self._cache_owner
        tokens = _CACHE.get(key)
        if tokens is None:
            tokens = self._encode(markup, continues)
            _CACHE.put(key, tokens)
        return tokens

    def _encode(self, markup: str, continues: bool) -> bytes:
        """The tokens, as uint32."""
        to_utf8(markup)
        return b"".join(map(self._model.encode, self._splitter.split(markup, continues)))

    def _named_token(self, metadata: Mapping[str, Any], name: str) -> int | None:
        token: int | None = metadata.get(f"tokenizer.ggml.{name}_token_id")
        return token if isinstance(token, int) and 0 <= token < self.size else None

    def _existing(self, listed: Iterable[object]) -> frozenset[int]:
        ids = (token for token in listed if isinstance(token, int))
        return frozenset(token for token in ids if 0 <= token < self.size)

    def _find_end_tokens(self, metadata: Mapping[str, Any], template: object) -> frozenset[int]:
        listed = metadata.get("edge0.end_token_ids") or (
            token for token, piece in self.control_tokens.items() if piece in _END_PIECES
        )
        named = (self._named_token(metadata, name) for name in ("eos", "eot", "eom"))
        ends = self._existing(chain(listed, named))
        turn_end = find_turn_end(template, self.named_tokens, self.control_tokens, ends)
        ends |= find_other_ends(template, self.control_ids)
        return ends if turn_end is None else ends | {turn_end}


def too_long(count: str, capacity: int | None) -> Edge0Error:
    if capacity is None:
        return InvalidArgumentError(
            f"the text has more than {MOST_TOKENS} tokens; send it in parts"
        )
    return CapacityExceededError(
        f"the input has {count} tokens but the context holds {capacity}; "
        "shorten it, or load the model with a larger context",
        "input",
    )


def to_utf8(markup: str) -> bytes:
    try:
        return markup.encode()
    except UnicodeEncodeError:
        raise InvalidArgumentError("the text holds a lone surrogate; send valid Unicode") from None
