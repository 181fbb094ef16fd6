"""The tiny checkpoints' tokenizers. Those of decoders all have the same special tokens."""

import json
import string

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
GLM_TOKENS = ["[gMASK]", "<|user|>", "<|observation|>"]  # llama.cpp's converter needs them
_MERGED = "th he in er an re on at en es or te ed is it al ar st to nt ng se ha as ou io le ve co"
VOCABULARY = 288  # 256 bytes, then 29 other pieces, then the special tokens
END_TOKEN = VOCABULARY - 1
_SPACE = "\u2581"


def write_tokenizer(model_type, folder, pooled):
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>"}
    if model_type == "gemma4_text":
        tokenizer = _byte_fallback()
        settings |= {"bos_token": "<|endoftext|>", "extra_special_tokens": ["<|im_start|>"]}
    else:
        tokenizer = _byte_level()
    if model_type == "phi3":
        settings["tokenizer_class"] = "GPT2Tokenizer"  # as Phi-4-mini has it
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    if model_type == "glm4_moe_lite":
        tokenizer.add_special_tokens(GLM_TOKENS)
    if pooled:  # as Qwen3-Embedding has it
        end = (SPECIAL_TOKENS[0], tokenizer.token_to_id(SPECIAL_TOKENS[0]))
        tokenizer.post_processor = processors.TemplateProcessing(f"$A {end[0]}", None, [end])
    _save(tokenizer, settings, folder)
    (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)


def write_word_pieces(folder):
    special = {role: f"[{role.upper()}]" for role in ("pad", "unk", "cls", "sep", "mask")}
    pieces = [*string.ascii_lowercase, *string.digits, *_MERGED.split()]
    pieces = [*special.values(), *pieces, *(f"##{p}" for p in pieces), *string.punctuation, *"天气"]
    tokenizer = Tokenizer(models.WordPiece({p: i for i, p in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.add_special_tokens(list(special.values()))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [("[CLS]", 2), ("[SEP]", 3)]
    )
    settings = {"tokenizer_class": "BertTokenizer", "do_lower_case": True, "model_max_length": 128}
    _save(tokenizer, settings | {f"{role}_token": text for role, text in special.items()}, folder)


def _save(tokenizer, settings, folder):
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def _bpe(alphabet, merged, **options):
    vocabulary = {piece: id_ for id_, piece in enumerate([*alphabet, *merged])}
    return Tokenizer(models.BPE(vocabulary, [tuple(pair) for pair in merged], **options))


def _byte_level():
    tokenizer = _bpe(sorted(pre_tokenizers.ByteLevel.alphabet()), _MERGED.split())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _byte_fallback():
    """Of Gemma's kind."""
    alphabet = [*(f"<0x{byte:02X}>" for byte in range(256)), *f"{_SPACE}\nadehilnorst"]
    tokenizer = _bpe(alphabet, [f"{_SPACE}t", *_MERGED.split()[:15]], byte_fallback=True)
    tokenizer.normalizer = normalizers.Replace(" ", _SPACE)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    steps = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer
