"""Texts as the tokens that an embedding or reranking model reads."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from edge0 import native
from edge0.errors import (
    AssetInvalidError,
    CapacityExceededError,
    InvalidArgumentError,
    UnsupportedError,
)
from edge0.text.frame import read_frame
from edge0.text.rules import check_limit
from edge0.text.tokenizer import COUNTED_EXACTLY, MOST_TOKENS, Tokenizer
from edge0.text.vocabulary import reporting_damage
from edge0.text.wordpiece import WordPiece

MAX_TEXTS = 1 << 14
_LONGEST_COMPARED = 1 << 16  # tokens of a query, to tell which text of a pair is the longer


@dataclass(frozen=True, slots=True)
class Passage:
    tokens: list[int]  # with the special ones
    second_from: int  # where a pair's second text begins; else the number of tokens


class Passages:
    """Callers' text never becomes a special token. Safe to use from several threads."""

    def __init__(self, metadata: Mapping[str, object]) -> None:
        is_wordpiece = metadata.get("tokenizer.ggml.model") == "bert"
        with reporting_damage():
            self.tokenizer = WordPiece(metadata) if is_wordpiece else Tokenizer(metadata, None)
            self._frame = read_frame(metadata)
        self.size = self.tokenizer.size
        self.memory_bytes = self.tokenizer.table_bytes
        if any(token not in range(self.size) for tokens in self._frame for token in tokens):
            raise AssetInvalidError("the tokenizer is damaged: it lacks one of its special tokens")

    def encode(self, texts: Sequence[str], longest: int, truncate: bool) -> list[Passage]:
        """`longest` counts the special tokens, which truncating keeps."""
        _check_texts(texts, "texts")
        return _gather(self._singles(texts, longest, truncate), "texts")

    def encode_pairs(
        self, query: str, documents: Sequence[str], longest: int, truncate: bool
    ) -> list[Passage]:
        """Truncating shortens the longer text of a pair first."""
        if not self._frame.between:
            raise UnsupportedError("this model's tokenizer has no form for a pair of texts")
        if not isinstance(query, str):
            raise InvalidArgumentError("query must be a string", "query")
        _check_texts(documents, "documents")
        return _gather(self._pairs(query, documents, longest, truncate), "documents")

    def _singles(self, texts: Sequence[str], longest: int, truncate: bool) -> Iterator[Passage]:
        before, _, after = self._frame
        room = _room(longest, len(before) + len(after))
        for index, text in enumerate(texts):
            tokens = self._head(text, room + 1)
            if len(tokens) > room and not truncate:
                size = self._size([text], longest - room)
                raise _too_long(f"texts[{index}]", f"has {size} tokens", longest)
            tokens = [*before, *tokens[:room], *after]
            if not tokens:
                raise InvalidArgumentError(f"texts[{index}] has no tokens", f"texts[{index}]")
            yield Passage(tokens, len(tokens))

    def _pairs(
        self, query: str, documents: Sequence[str], longest: int, truncate: bool
    ) -> Iterator[Passage]:
        before, between, after = self._frame
        room = _room(longest, sum(map(len, self._frame)))
        first = self._head(query, max(room + 1, _LONGEST_COMPARED))
        for index, document in enumerate(documents):
            second = self._head(document, max(room, len(first)) + 1)
            if len(first) + len(second) > room and not truncate:
                size = self._size([query, document], longest - room)
                raise _too_long(f"documents[{index}]", f"and the query have {size} tokens", longest)
            share = _first_share(len(first), len(second), room)
            start = [*before, *first[:share], *between]
            yield Passage([*start, *second[: room - share], *after], len(start))

    def _head(self, text: str, count: int) -> list[int]:
        """The first `count` tokens. The rest of the text is not read."""
        tokens: list[int] = []
        for part, _ in self.tokenizer.encode_in_parts(text):
            tokens += part
            if len(tokens) >= count:
                break
        return tokens[:count]

    def _size(self, texts: Iterable[str], special_tokens: int) -> str:
        total, qualifier = special_tokens, ""
        for text in texts:
            count = 0
            for part, end in self.tokenizer.encode_in_parts(text):
                count += len(part)
                if COUNTED_EXACTLY < end < len(text):
                    count, qualifier = count * len(text) // end, "about "
                    break
            total += count
        return f"{qualifier}{total}"


def _check_texts(texts: Sequence[str], field: str) -> None:
    is_list = isinstance(texts, Sequence) and not isinstance(texts, str)
    if not is_list or not all(isinstance(text, str) for text in texts):
        raise InvalidArgumentError(f"{field} must be a list of strings", field)
    check_limit(len(texts), MAX_TEXTS, "texts", field)


def _room(longest: int, special_tokens: int) -> int:
    if longest <= special_tokens:
        raise CapacityExceededError(f"a context of {longest} tokens leaves no room for text")
    return longest - special_tokens


def _first_share(first: int, second: int, room: int) -> int:
    """How many tokens the first text keeps. As in `transformers`, the longer gets an odd one."""
    half = (room + (first > second)) // 2
    return min(first, max(half, room - second))


def _gather(passages: Iterable[Passage], field: str) -> list[Passage]:
    """Equal tokens come to share one int, which makes the lists a fifth of the size."""
    packed = array("I")
    places = []
    for passage in passages:
        places.append((len(packed), len(passage.tokens), passage.second_from))
        packed.extend(passage.tokens)
        check_limit(len(packed), MOST_TOKENS, "or more tokens", field)
    tokens = native.token_list(packed)
    return [Passage(tokens[start : start + size], second) for start, size, second in places]


def _too_long(field: str, size: str, longest: int) -> CapacityExceededError:
    return CapacityExceededError(
        f"{field} {size} but the model takes {longest}; shorten it, or set truncate", field
    )
