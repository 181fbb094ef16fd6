"""Follows a grammar token by token, with llguidance."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper

from edge0.errors import InvalidArgumentError, UnsupportedError
from edge0.heap import map_large_blocks, return_freed_heap
from edge0.text.constraints.grammar import Source
from edge0.text.constraints.growth import Growth
from edge0.text.constraints.lookahead import Lookahead
from edge0.text.deep_stack import on_deep_stack
from edge0.text.tokenizer import Tokenizer

_MAX_LEXER_STATES = 50_000
_MAX_ITEMS_IN_ROW = 20_000  # an object offers all its keys at once
_MAX_SYMBOLS = 30_000
# A unit of fuel makes up to 80 bytes, in a caller's terminals that double each other.
_FUEL, _CALLERS_FUEL = 400_000, 200_000
# What following a grammar may add to it. The mask that passes this adds up to 4 MiB more.
_ROOM_BYTES, _LEAST_ROOM_BYTES = 11 << 20, 4 << 20
_LARGE_BYTES = 1 << 20
# Tokens that fit in any string are allowed at once. Each slice takes 60 bytes a token, and this
# one alone is as quick as llguidance's four, also in strings of limited length.
_SLICES = [r'[^"\\\x00-\x1F\x7F]{1,30}']
# Processor time for a turn's masks. An ambiguous grammar gets slower with every token.
_FIRST_SECONDS, _SECONDS_PER_TOKEN = 3.0, 0.05


class _Vocabulary:
    """A tokenizer in the shape that llguidance reads."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokens = [tokenizer.token_bytes(token) for token in range(tokenizer.size)]
        self.special_token_ids = sorted({*tokenizer.control_tokens, *tokenizer.end_tokens})
        self.eos_token_id = min(tokenizer.end_tokens)
        self.bos_token_id = None
        self._tokenizer = tokenizer

    def __call__(self, text: bytes) -> list[int]:
        return list(self._tokenizer.encode_continuation(self._tokenizer.escape(text.decode())))


class Index:
    """A model's vocabulary, indexed for masks."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        if not tokenizer.end_tokens:
            raise UnsupportedError("constraints need an end token, and this model names none")
        map_large_blocks()
        vocabulary = _Vocabulary(tokenizer)
        self._index = LLTokenizer(
            TokenizerWrapper(vocabulary), eos_token=sorted(tokenizer.end_tokens), slices=_SLICES
        )
        self._lookahead = Lookahead(self._index, vocabulary.tokens)
        vocabulary.tokens.clear()  # the index has its own copy
        return_freed_heap()

    def spell(self, text: str) -> list[int]:
        """Plain tokens for just these characters."""
        return self._index.greedy_tokenize(text)

    def compile(self, source: Source) -> "Matcher":
        return Matcher(self._index, self._lookahead, source)


class Matcher:
    def __init__(self, index: LLTokenizer, lookahead: Lookahead, source: Source) -> None:
        self.tokens: list[int] = []  # consumed so far
        self._index = index
        self._lookahead = lookahead
        self._source = source
        self._matcher = _compile(index, source)
        self._growth = Growth()
        self._room = _room(source)
        self._seconds_left = _FIRST_SECONDS

    @property
    def complete(self) -> bool:
        return self._matcher.is_accepting()

    @property
    def error(self) -> str:
        return self._matcher.get_error()

    def can_begin(self) -> bool:
        """The first mask shows up a grammar that nothing can match."""
        with self._growth.counting():
            return not self.error and any(self._matcher.compute_bitmask()) and not self.error

    def consume(self, tokens: Sequence[int]) -> bool:
        """False if they do not fit."""
        self.tokens += tokens
        # Quick tokens save up no more than a turn begins with.
        self._seconds_left = min(self._seconds_left + _SECONDS_PER_TOKEN, _FIRST_SECONDS)
        with self._growth.counting():
            return self._matcher.try_consume_tokens(list(tokens)) == len(tokens) and not self.error

    def reset(self) -> None:
        self.tokens.clear()
        self._matcher.reset()

    def mask(self) -> bytes:
        with self._timed():
            if self._growth.bytes > self._room:
                self._start_afresh()
            with self._growth.counting():
                return self._matcher.compute_bitmask()

    def usual_tokens(self, mask: bytes) -> list[int]:
        """Those of the text that must come next, given the present mask."""
        lookahead, tags = self._lookahead, self._source.tags
        if not self._source.can_roll_back or lookahead.only_byte(self._matcher, mask, tags) is None:
            return []
        with self._timed(), self._growth.counting():
            return lookahead.tokens(self._matcher, mask, tags, self.tokens)

    @contextmanager
    def _timed(self) -> Iterator[None]:
        started, seconds = time.thread_time(), self._seconds_left
        yield
        self._seconds_left = seconds - (time.thread_time() - started)
        if self.error or self._seconds_left < 0:
            raise _too_complex()

    def _start_afresh(self) -> None:
        """Drops the lexer's states for all the tokens that were allowed and not chosen."""
        tokens, self.tokens = self.tokens, []
        del self._matcher
        return_freed_heap()
        self._matcher, self._growth = _compile(self._index, self._source), Growth()
        for token in tokens:
            # With little room left, it would start afresh for every token.
            if not self.consume([token]) or self._growth.bytes > self._room * 3 // 4:
                raise _too_complex()


def _room(source: Source) -> int:
    """A grammar keeps most of what compiling it took, and that counts against its room."""
    if not source.has_callers_lark:  # but an object of thousands of keys needs all of it
        return _ROOM_BYTES
    return max(_ROOM_BYTES - source.compiling_bytes * 3 // 4, _LEAST_ROOM_BYTES)


def _compile(index: LLTokenizer, source: Source) -> LLMatcher:
    limits = LLParserLimits(
        verbose_errors=False,
        max_lexer_states=_MAX_LEXER_STATES,
        max_items_in_row=_MAX_ITEMS_IN_ROW,
        max_grammar_size=_MAX_SYMBOLS,
        initial_lexer_fuel=_CALLERS_FUEL if source.has_callers_lark else _FUEL,
    )
    is_large = source.compiling_bytes > _LARGE_BYTES
    if is_large:
        return_freed_heap()
    matcher = on_deep_stack(lambda: LLMatcher(index, source.text, log_level=0, limits=limits))
    if is_large:
        return_freed_heap()
    return matcher


def _too_complex() -> InvalidArgumentError:
    return InvalidArgumentError("the constraint grew too complex to follow; simplify it")
