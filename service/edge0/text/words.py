"""Cuts markup into words with the `tokenizers` library, a little at a time.

The library finds added tokens, normalizes and pre-tokenizes. It needs some 200 bytes for each byte
that it is given, so it never sees more than `_MOST_AT_ONCE` characters.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import tokenizers
from tokenizers import AddedToken, Regex, models, normalizers

from edge0.text.vocabulary import SPACE_SYMBOL, Vocabulary

MARK = "¤"  # printable, so that it passes through a template's `string` and `tojson` as it is

_LATEST_CUT = 2048
_MOST_AT_ONCE = _LATEST_CUT + 256  # what follows a cut shows that it breaks no word or added token
_LONGEST_WORD = 1 << 16  # merging takes some 25 bytes a byte, and NFC can triple a word
_INSIDE_WORD = 16  # characters from a word's end, where a pattern may read them another way

_nfc = partial(unicodedata.normalize, "NFC")

Word = str | int  # normalized text, or an added token


class _Span(NamedTuple):
    word: Word
    start: int
    end: int


class _Reading(NamedTuple):
    """Words, and where they are in the markup. That is looked up for few of them."""

    words: list[Word]
    encoding: tokenizers.Encoding
    dropped_words: int  # of the prefix
    prefix_length: int

    def span(self, index: int) -> _Span:
        start, end = self.encoding.token_to_chars(self.dropped_words + index) or (0, 0)
        return _Span(self.words[index], start - self.prefix_length, end - self.prefix_length)


class _Head(NamedTuple):
    """The words of the first `length` characters."""

    length: int
    words: list[Word]
    unfinished: str = ""  # the start of one more, which goes on


class WordSplitter:
    def __init__(self, vocabulary: Vocabulary, controls: Iterable[int], openers: Iterable[str]):
        """Takes over the vocabulary's pipeline. It drops the marks that follow `openers`."""
        self._pipeline = pipeline = vocabulary.pipeline
        self._doubles_first_space = vocabulary.doubles_first_space
        pipeline.model = _keeper_of_words()
        pipeline.post_processor = None
        pipeline.no_truncation()
        pipeline.no_padding()

        # Tokens that are not "normalized" are looked for before the normalizer drops the marks.
        added = vocabulary.added | {token: _raw(vocabulary.added[token]) for token in controls}
        added |= {token: AddedToken(added[token].content) for token in vocabulary.html_tags}
        pipeline.add_tokens(list(added.values()))
        self._added = {pipeline.token_to_id(entry.content): token for token, entry in added.items()}
        after_opener = f"(?<=[{''.join(map(re.escape, openers))}])"
        steps = [normalizers.Replace(Regex(after_opener + MARK), "")]
        if pipeline.normalizer is not None:
            steps.append(pipeline.normalizer)
        pipeline.normalizer = normalizers.Sequence(steps)

        # SentencePiece puts a space before the text. Text that continues other text is therefore
        # read behind a digit, which is then dropped with that space.
        spelled = "".join(pipeline.encode("0").tokens)
        self._lead, self._lead_length = ("0", len(spelled)) if len(spelled) > 1 else ("", 0)

    def split(self, markup: str, continues: bool) -> Iterator[list[Word]]:
        """The words, in batches. `continues` says that other text comes before."""
        start, unfinished = 0, ""
        while len(markup) - start > _MOST_AT_ONCE:
            head = self._head(markup[start : start + _MOST_AT_ONCE], continues)
            if head.words or len(unfinished) > _LONGEST_WORD:
                yield _completed(unfinished, head.words)
                unfinished = ""
            unfinished += head.unfinished
            start, continues = start + head.length, True
        yield _completed(unfinished, self._read(markup[start:], continues).words)

    def _head(self, markup: str, continues: bool) -> _Head:
        """Ends between two words if it can, since a pattern starts afresh there."""
        reading = self._read(markup, continues)
        words, span = reading.words, reading.span
        early = bisect_right(range(len(words)), _LATEST_CUT, key=lambda index: span(index).start)
        # The very last word is cut short, and the whole of it might join the one before.
        for index in reversed(range(1, min(early, len(words) - 1))):
            if _can_part(markup, span(index - 1), span(index)):
                return _Head(span(index).start, words[:index])
        if not early:
            return _Head(_LATEST_CUT, [])

        word, start, end = span(early - 1)
        # A word's own end leaves out the accents that NFC joined to its last letter.
        next_start = span(early).start if early < len(words) else len(markup)
        inside = range(min(end, _LATEST_CUT) - _INSIDE_WORD, max(start, 0), -1)
        if isinstance(word, int) or not inside:
            return _Head(next_start, self._read(markup[:next_start], continues).words)
        cut = next((at for at in inside if _can_cut(markup, at)), inside[0])
        rest = self._read(markup[cut:next_start], continues=True).words
        rest_length = sum(len(part) for part in rest if isinstance(part, str))
        return _Head(cut, words[: early - 1], word[: len(word) - rest_length])

    def _read(self, markup: str, continues: bool) -> _Reading:
        prefix = self._prefix(markup, continues)
        encoding = self._pipeline.encode(prefix + markup)
        texts = encoding.tokens
        dropped = _drop_characters(texts, self._lead_length if continues else 0)
        ids = encoding.ids[dropped:]  # zero for all but added tokens
        words: list[Word] = [*map(self._added.get, ids, texts)] if any(ids) else [*texts]
        return _Reading(words, encoding, dropped, len(prefix))

    def _prefix(self, markup: str, continues: bool) -> str:
        if continues:
            return self._lead
        return " " if self._doubles_first_space and markup.startswith((" ", SPACE_SYMBOL)) else ""


def _keeper_of_words() -> models.Model:
    """A Unigram model that knows nothing gives each word whole, as the text of one token."""
    model = models.Unigram([("", 0.0)], unk_id=0, byte_fallback=False)
    model._resize_cache(0)  # it would keep callers' words
    return model


def _raw(added: AddedToken) -> AddedToken:
    if not added.normalized:
        return added
    return AddedToken(added.content, lstrip=added.lstrip, rstrip=added.rstrip, normalized=False)


def _drop_characters(texts: list[str], count: int) -> int:
    """Takes them off the front, and returns how many whole texts went."""
    dropped = 0
    while texts and len(texts[0]) <= count:
        count -= len(texts.pop(0))
        dropped += 1
    if texts:
        texts[0] = texts[0][count:]
    return dropped


def _completed(unfinished: str, words: list[Word]) -> list[Word]:
    if words and isinstance(words[0], str):
        return [unfinished + words[0], *words[1:]]
    return [unfinished, *words]


def _can_part(markup: str, before: _Span, after: _Span) -> bool:
    # A word that follows an added token may get a space, which text that continues does not.
    begins_text = isinstance(before.word, int) and isinstance(after.word, str)
    return not begins_text and 0 < before.end <= after.start and _can_cut(markup, after.start)


def _can_cut(markup: str, at: int) -> bool:
    """Whether the two sides are normalized apart as they would be together."""
    before, after = markup[max(at - 2, 0) : at], markup[at]
    if after == MARK:
        return before.endswith(MARK)
    composes = _nfc(before + after) != _nfc(before) + _nfc(after)
    return not composes and not unicodedata.combining(after)
