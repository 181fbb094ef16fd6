"""Reads ahead the text that a grammar forces, and gives it its usual tokens.

Left to choose among all spellings of a key that it did not expect, a model picks odd ones, a step
for each. llguidance's own search for forced text has no bound, so this one follows the masks.
"""

from collections.abc import Collection, Iterator, Sequence

from llguidance import LLMatcher, LLTokenizer

_MOST_BYTES = 128
_CONTEXT_TOKENS = 2  # that come before the text, and decide where its first word begins


class Lookahead:
    """Each method leaves the matcher where it was."""

    def __init__(self, index: LLTokenizer, spellings: Sequence[bytes]) -> None:
        """`spellings` is by token."""
        self._index = index
        by_byte: dict[bytes, int] = {}
        for token, spelling in enumerate(spellings):
            if len(spelling) == 1 and not index.is_special_token(token):
                by_byte.setdefault(spelling, token)
        self._byte_bits = sum(1 << token for token in by_byte.values())
        self._byte_span = self._byte_bits.bit_length() // 8 + 1  # of a mask

    def only_byte(self, matcher: LLMatcher, mask: bytes, tags: Collection[int]) -> int | None:
        """The token of the byte that must come next, unless the end or one of the `tags` may."""
        bits = int.from_bytes(mask[: self._byte_span], "little") & self._byte_bits
        if bits.bit_count() != 1 or matcher.is_accepting():
            return None
        may_be_tag = any(mask[tag // 8] >> tag % 8 & 1 for tag in tags)
        return None if may_be_tag else bits.bit_length() - 1

    def tokens(
        self, matcher: LLMatcher, mask: bytes, tags: Collection[int], before: Sequence[int]
    ) -> list[int]:
        """`mask` is the matcher's present one, and `before` is what it has consumed."""
        text, is_last = self._forced_text(matcher, mask, tags)
        usual = self._tokenize(text, list(before[-_CONTEXT_TOKENS:]))
        tokens: list[int] = []
        for token in usual if is_last else usual[:-1]:  # which may merge with what follows
            spelling = self._index.decode_bytes([token])
            if not text.startswith(spelling) or self._has_rival(mask, spelling, text):
                break  # a tokenizer that normalizes may spell other bytes
            tokens.append(token)
            text = text.removeprefix(spelling)
            matcher.consume_token(token)
            mask = matcher.compute_bitmask()
        matcher.rollback(len(tokens))
        return tokens

    def _forced_text(
        self, matcher: LLMatcher, mask: bytes, tags: Collection[int]
    ) -> tuple[bytes, bool]:
        """Its first bytes, and whether nothing can follow them."""
        read: list[int] = []
        while len(read) < _MOST_BYTES and (byte := self.only_byte(matcher, mask, tags)) is not None:
            read.append(byte)
            matcher.consume_token(byte)
            mask = matcher.compute_bitmask()
        is_last = matcher.is_stopped()
        matcher.rollback(len(read))
        return self._index.decode_bytes(read), is_last

    def _tokenize(self, text: bytes, context: list[int]) -> list[int]:
        index = self._index
        if not any(map(index.is_special_token, context)):
            tokens = index.tokenize_bytes(index.decode_bytes(context) + text)
            if tokens[: len(context)] == context:
                return tokens[len(context) :]
        return index.tokenize_bytes(text)

    def _has_rival(self, mask: bytes, usual: bytes, text: bytes) -> bool:
        """A token is allowed that runs past the text, or is no shorter and no merges lead to."""
        for token in _tokens_of(int.from_bytes(mask, "little") & ~self._byte_bits):
            spelling = self._index.decode_bytes([token])
            if len(spelling) > len(text):
                return True
            if len(spelling) >= len(usual) and self._index.tokenize_bytes(spelling) != [token]:
                return True
        return False


def _tokens_of(bits: int) -> Iterator[int]:
    while bits:
        token = bits.bit_length() - 1
        bits ^= 1 << token
        yield token
