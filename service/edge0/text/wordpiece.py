"""The tokenizer of BERT-style encoders, which the `tokenizers` library runs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers

from edge0.text.tokenizer import MOST_TOKENS, to_utf8, too_long
from edge0.text.vocabulary import SPACE_SYMBOL, TokenType, embedded_document

# The library needs some 200 bytes for each byte that it is given. A part ends before a space, or
# else before a sign or an ideograph, which are words of their own. That changes no token.
_PART = re.compile(
    r".{1,4096}\Z|.{1,4096}(?=[ \n])|.{1,4096}(?=[\t!-/:-@\[-`{-~\u3002\u4e00-\u9fff])|.{4096}",
    re.DOTALL,
)
_TOKEN_BYTES = 320  # as measured: the library holds each piece twice, in hash tables
_USUAL_IDS = {"unknown": 100, "bos": 101, "seperator": 102}  # GGUF's spelling


class WordPiece:
    """Safe to use from several threads."""

    def __init__(self, metadata: Mapping[str, Any]) -> None:
        document = embedded_document(metadata)
        pipeline = tokenizers.Tokenizer.from_buffer(document) if document else _listed(metadata)
        pipeline.no_truncation()
        pipeline.no_padding()
        pipeline.encode_special_tokens = True  # as text, that is
        pipeline.encode("\U0010fffda")  # fails here if there is no token for the unknown
        self._pipeline = pipeline
        added = pipeline.get_added_tokens_decoder()
        self._special = {entry.content: token for token, entry in added.items() if entry.special}
        self.size: int = max(pipeline.get_vocab().values()) + 1
        self.table_bytes = self.size * _TOKEN_BYTES

    def encode(self, text: str, parse_special: bool = False) -> list[int]:
        special = self._special if parse_special else {}
        tokens: list[int] = []
        for piece in (
            re.split(f"({'|'.join(map(re.escape, special))})", text) if special else [text]
        ):
            parts = [([special[piece]], 0)] if piece in special else self.encode_in_parts(piece)
            for part, _ in parts:
                tokens += part
                if len(tokens) > MOST_TOKENS:
                    raise too_long(str(len(tokens)), None)
        return tokens

    def encode_in_parts(self, text: str) -> Iterator[tuple[Sequence[int], int]]:
        """The tokens of each part of plain text, and where that part ends."""
        for part in _PART.finditer(text):
            to_utf8(part[0])
            yield self._pipeline.encode(part[0], add_special_tokens=False).ids, part.end()

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._pipeline.decode(list(tokens), skip_special_tokens=False))


def named_token(metadata: Mapping[str, Any], name: str) -> int:
    return int(metadata.get(f"tokenizer.ggml.{name}_token_id", _USUAL_IDS[name]))


def _listed(metadata: Mapping[str, Any]) -> tokenizers.Tokenizer:
    texts, types = metadata["tokenizer.ggml.tokens"], metadata["tokenizer.ggml.token_type"]
    pieces = [_published_piece(text, type_) for text, type_ in zip(texts, types, strict=True)]
    ids = {piece: token for token, piece in enumerate(pieces)}
    unknown = pieces[named_token(metadata, "unknown")]
    pipeline = tokenizers.Tokenizer(models.WordPiece(ids, unk_token=unknown))
    # Older files do not say. A vocabulary that tells the cases apart has capitals.
    lowercase = metadata.get("tokenizer.ggml.normalizer.lowercase", "A" not in ids)
    strip_accents = metadata.get("tokenizer.ggml.normalizer.strip_accents", lowercase)
    pipeline.normalizer = normalizers.BertNormalizer(
        lowercase=lowercase, strip_accents=strip_accents
    )
    pipeline.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    pipeline.decoder = decoders.WordPiece()
    pipeline.add_special_tokens(
        [piece for piece, type_ in zip(pieces, types, strict=True) if type_ == TokenType.CONTROL]
    )
    return pipeline


def _published_piece(text: str, type_: int) -> str:
    """llama.cpp marks the pieces that begin a word, and BERT those that do not."""
    if text.startswith(SPACE_SYMBOL):
        return text.removeprefix(SPACE_SYMBOL)
    is_bracketed = text.startswith("[") and text.endswith("]")  # older files give these no type
    return text if type_ != TokenType.NORMAL or is_bracketed else f"##{text}"
