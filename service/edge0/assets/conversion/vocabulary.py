"""The tokenizer's part of a GGUF.

edge0 reads the embedded tokenizer.json. The `tokenizer.ggml` keys say the same for llama.cpp.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from gguf import GGUFWriter, TokenType

from edge0.assets.conversion import checkpoint, tokenizer_files
from edge0.assets.conversion.families.family import Family, VocabularyStyle
from edge0.errors import AssetInvalidError

END_TOKENS_KEY = "edge0.end_token_ids"
_SPACE = "\u2581"

# llama.cpp's name for a pre-tokenizer, by the first of these fragments that its JSON holds.
_PRE_TOKENIZERS = {
    r"\\p{M}]+(?i:'s": "gpt-4o",
    r"\\p{Lu}": "tekken",
    r"?+\\p{L}+|\\p{N}|": "bailingmoe2",
    r"[\\p{L}\\p{M}]+|\\p{N}|": "qwen35",
    r"\\p{L}+|\\p{N}|": "qwen2",
    r"\\p{L}+|\\p{N}{1,3}|": "llama-bpe",
    '"individual_digits": true': "smollm",
    '"use_regex": true': "gpt-2",
}


def add_vocabulary(writer: GGUFWriter, family: Family, generation: Mapping[str, Any]) -> None:
    folder, config, style = family.folder, family.config, family.vocabulary
    settings = checkpoint.read_optional(folder / checkpoint.TOKENIZER_CONFIG)
    tokenizer, size = tokenizer_files.read_tokenizer(family, settings), config.count("vocab_size")
    ids = tokenizer["model"]["vocab"] | {t["content"]: t["id"] for t in tokenizer["added_tokens"]}
    if max(ids.values()) >= size:
        raise AssetInvalidError(f"{config.path}: the tokenizer has more tokens than 'vocab_size'")

    compact = json.dumps(tokenizer, ensure_ascii=False, separators=(",", ":"))
    writer.add_string("tokenizer.huggingface.json", compact)
    model = style.model or ("llama" if tokenizer["model"].get("byte_fallback") else "gpt2")
    texts, types = _tokens(tokenizer, ids, size, style)
    writer.add_token_list([_spelling(model, *token) for token in zip(texts, types, strict=True)])
    writer.add_token_types(types)
    writer.add_tokenizer_model(model)
    _MODELS[model](writer, tokenizer, size)

    special = tokenizer_files.special_ids(settings, ids)
    special |= {role: ids[text] for role, text in style.roles.items() if text in ids}
    first, last = (tokenizer_files.framing_token(tokenizer, place) for place in (0, -1))
    if model == "bert":
        special |= {"bos": ids[first], "sep": ids[last]}
        writer.add_token_type_count(config.count("type_vocab_size"))
    if last and (family.pooling or model == "bert"):
        special["eos"] = ids[last]
        writer.add_add_eos_token(True)
    ends: list[Any] = [special.get("eos"), *tokenizer_files.listed_ends(family, generation)]
    _add_special_tokens(writer, special, [i for i in dict.fromkeys(ends) if i in range(size)])
    if suppressed := [i for i in generation.get("suppress_tokens") or () if i in range(size)]:
        writer.add_array("tokenizer.ggml.suppress_tokens", suppressed)
    writer.add_add_bos_token(style.always_starts or bool(first))
    if template := tokenizer_files.chat_template(folder, settings):
        writer.add_chat_template(template)


def _tokens(
    tokenizer: Any, ids: dict[str, int], size: int, style: VocabularyStyle
) -> tuple[list[str], list[TokenType]]:
    texts = {id_: text for text, id_ in ids.items()}
    types = dict.fromkeys(texts, TokenType.NORMAL)
    for added in tokenizer["added_tokens"]:
        hidden = added["special"] and added["content"] not in style.visible
        types[added["id"]] = TokenType.CONTROL if hidden else TokenType.USER_DEFINED
    if tokenizer["model"].get("byte_fallback"):
        types |= {i: TokenType.BYTE for t, i in ids.items() if re.fullmatch("<0x[0-9A-F]{2}>", t)}
    return (
        [texts.get(id_, f"[PAD{id_}]") for id_ in range(size)],
        [types.get(id_, TokenType.UNUSED) for id_ in range(size)],
    )


def _spelling(model: str, text: str, type_: TokenType) -> str:
    if model == "llama" and type_ == TokenType.USER_DEFINED:
        return text.replace(_SPACE, " ")  # these are looked for before spaces are escaped
    if model == "bert" and type_ != TokenType.CONTROL:
        return text[2:] if text.startswith("##") else _SPACE + text
    return text


def _add_sentencepiece(writer: GGUFWriter, tokenizer: Any, size: int) -> None:
    # SentencePiece numbers its pieces in the order in which it merges them.
    writer.add_token_scores([-float(id_) for id_ in range(size)])
    steps = json.dumps([tokenizer.get("normalizer"), tokenizer.get("pre_tokenizer")])
    if "Prepend" not in steps and "Metaspace" not in steps:
        writer.add_add_space_prefix(False)


def _add_byte_level(writer: GGUFWriter, tokenizer: Any, size: int) -> None:
    _add_merges(writer, tokenizer)
    splitter = json.dumps(tokenizer["pre_tokenizer"])
    if name := next((n for part, n in _PRE_TOKENIZERS.items() if part in splitter), None):
        writer.add_tokenizer_pre(name)


def _add_gemma4(writer: GGUFWriter, tokenizer: Any, size: int) -> None:
    """SentencePiece's spelling, but merged by rank, so that its scores mean nothing."""
    _add_merges(writer, tokenizer)
    writer.add_token_scores([-1000.0] * size)
    writer.add_add_space_prefix(False)


def _add_word_piece(writer: GGUFWriter, tokenizer: Any, size: int) -> None:
    writer.add_add_sep_token(False)  # the end token alone parts a pair of texts
    # The `gguf` package has no methods for these yet.
    for key in ("lowercase", "strip_accents"):
        writer.add_bool(f"tokenizer.ggml.normalizer.{key}", tokenizer["normalizer"][key])


def _add_merges(writer: GGUFWriter, tokenizer: Any) -> None:
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])


# By llama.cpp's name for the kind of tokenizer.
_MODELS = {
    "llama": _add_sentencepiece,
    "gpt2": _add_byte_level,
    "gemma4": _add_gemma4,
    "bert": _add_word_piece,
}


def _add_special_tokens(writer: GGUFWriter, special: dict[str, int], ends: list[int]) -> None:
    for role, id_ in special.items():
        if role != "eos":
            getattr(writer, f"add_{role}_token_id")(id_)
    if ends:
        writer.add_eos_token_id(ends[0])
        writer.add_array(END_TOKENS_KEY, ends)
