"""Follows a grammar token by token, with llguidance."""

import time
from collections.abc import Sequence

from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper

from edge0.errors import InvalidArgumentError, UnsupportedError
from edge0.text.deep_stack import on_deep_stack
from edge0.text.tokenizer import Tokenizer

_LIMITS = LLParserLimits(
    verbose_errors=False,
    max_lexer_states=50_000,  # each takes 1 to 2 kB
    max_items_in_row=20_000,  # an object offers all its keys at once
)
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
        vocabulary = _Vocabulary(tokenizer)
        self._index = LLTokenizer(
            TokenizerWrapper(vocabulary), eos_token=sorted(tokenizer.end_tokens)
        )
        vocabulary.tokens.clear()  # the index has its own copy

    def spell(self, text: str) -> list[int]:
        """Plain tokens for just these characters."""
        return self._index.greedy_tokenize(text)

    def compile(self, source: str) -> "Matcher":
        return Matcher(
            on_deep_stack(lambda: LLMatcher(self._index, source, log_level=0, limits=_LIMITS))
        )


class Matcher:
    def __init__(self, matcher: LLMatcher) -> None:
        self.tokens: list[int] = []  # consumed so far
        self._matcher = matcher
        self._seconds_left = _FIRST_SECONDS

    @property
    def complete(self) -> bool:
        return self._matcher.is_accepting()

    @property
    def error(self) -> str:
        return self._matcher.get_error()

    def can_begin(self) -> bool:
        """The first mask shows up a grammar that nothing can match."""
        return not self.error and any(self._matcher.compute_bitmask()) and not self.error

    def consume(self, tokens: Sequence[int]) -> bool:
        """False if they do not fit."""
        self.tokens += tokens
        return self._matcher.try_consume_tokens(list(tokens)) == len(tokens) and not self.error

    def reset(self) -> None:
        self.tokens.clear()
        self._matcher.reset()

    def mask(self) -> bytes:
        started = time.thread_time()
        mask = self._matcher.compute_bitmask()
        self._seconds_left += _SECONDS_PER_TOKEN - (time.thread_time() - started)
        if self.error or self._seconds_left < 0:
            raise InvalidArgumentError("the constraint grew too complex to follow; simplify it")
        return mask
