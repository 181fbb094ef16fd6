"""What a checkpoint's files say about its tokenizer."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edge0.assets.conversion import checkpoint
from edge0.assets.conversion.families import Family
from edge0.assets.conversion.pooling import lowers_case
from edge0.assets.documents import read_object, read_text
from edge0.errors import IncompatibleError

_ROLES = ("bos", "eos", "unk", "pad", "mask")
# tokenizer_config.json's names for the settings of BERT's normalizer.
_BERT_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def read_tokenizer(family: Family, settings: Mapping[str, Any]) -> Any:
    """tokenizer.json, changed so that it says by itself what the model's other files add."""
    path, style = family.folder / checkpoint.TOKENIZER, family.vocabulary
    tokenizer = read_object(path)
    kind = "WordPiece" if style.model == "bert" else "BPE"
    if tokenizer["model"].setdefault("type", kind) != kind:
        raise IncompatibleError(f"{path}: only {kind} tokenizers convert for this family")
    size = family.config.count("vocab_size")
    tokenizer["added_tokens"] = [
        added
        for added in tokenizer["added_tokens"]
        if added["id"] < size or added["content"] not in style.placeholders
    ]
    lowered = lowers_case(family.folder)
    if kind == "WordPiece":
        _settle_normalizer(tokenizer["normalizer"], settings, lowered)
    elif lowered:
        raise family.config.unsupported("do_lower_case before a BPE tokenizer")
    return tokenizer


def _settle_normalizer(normalizer: Any, settings: Mapping[str, Any], lowered: bool) -> None:
    """In transformers, tokenizer_config.json has the last word."""
    for setting, key in _BERT_SETTINGS.items():
        normalizer[key] = settings.get(setting, normalizer[key])
    if normalizer["strip_accents"] is None:
        normalizer["strip_accents"] = normalizer["lowercase"]
    normalizer["lowercase"] |= lowered


def special_ids(settings: Mapping[str, Any], ids: dict[str, int]) -> dict[str, int]:
    entries = {role: settings.get(f"{role}_token") for role in _ROLES}
    texts = {role: e["content"] if isinstance(e, dict) else e for role, e in entries.items()}
    return {role: ids[text] for role, text in texts.items() if text in ids}


def framing_token(tokenizer: Any, place: int) -> str:
    """What the tokenizer adds as the first (0) or the last (-1) token of a text, if anything."""
    processor = tokenizer.get("post_processor") or {}
    for step in processor.get("processors", [processor]):
        if step.get("type") == "BertProcessing":
            return str(step["sep" if place else "cls"][0])
        if "single" in step and "SpecialToken" in step["single"][place]:
            return str(step["single"][place]["SpecialToken"]["id"])
    return ""


def chat_template(folder: Path, settings: Mapping[str, Any]) -> Any:
    path = folder / checkpoint.CHAT_TEMPLATE
    if path.exists():
        return read_text(path)
    processor = checkpoint.read_optional(folder / checkpoint.PROCESSOR_TEMPLATE)
    return settings.get("chat_template") or processor.get("chat_template")


def listed_ends(family: Family, generation: Mapping[str, Any]) -> list[Any]:
    """A multimodal configuration may list more end tokens than its text settings do."""
    documents = (family.config.values, read_object(family.config.path), generation)
    entries = [document.get("eos_token_id") for document in documents]
    return [end for entry in entries for end in (entry if isinstance(entry, list) else [entry])]
