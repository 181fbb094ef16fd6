"""The special tokens that an embedding or reranking model expects around its texts."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import tokenizers

from edge0 import native
from edge0.text.vocabulary import embedded_document
from edge0.text.wordpiece import named_token


class Frame(NamedTuple):
    before: Sequence[int]
    between: Sequence[int]  # the texts of a pair
    after: Sequence[int]


def read_frame(metadata: Mapping[str, Any]) -> Frame:
    if document := embedded_document(metadata):
        return _published(json.loads(native.TokenizerJson(document).outline()))
    if metadata["tokenizer.ggml.model"] == "bert":
        separator = [named_token(metadata, "seperator")]
        return Frame([named_token(metadata, "bos")], separator, separator)

    def added(name: str) -> list[int]:
        is_added = metadata.get(f"tokenizer.ggml.add_{name}_token")
        return [metadata[f"tokenizer.ggml.{name}_token_id"]] if is_added else []

    return Frame(added("bos"), [], added("eos"))


def _published(outline: Mapping[str, Any]) -> Frame:
    """Sees what the post-processor puts around texts of one token."""
    model = {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "a"}
    document = {"model": model, "post_processor": outline.get("post_processor")}
    probe = tokenizers.Tokenizer.from_str(json.dumps(document))
    single, pair = probe.encode("a"), probe.encode("a", "a")
    text = single.special_tokens_mask.index(0)
    first, second = (at for at, special in enumerate(pair.special_tokens_mask) if not special)
    return Frame(single.ids[:text], pair.ids[first + 1 : second], single.ids[text + 1 :])
