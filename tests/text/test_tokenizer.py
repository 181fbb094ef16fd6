import random

import pytest
import tokenizers
from tokenizers import decoders, models, pre_tokenizers, trainers

from edge0.errors import AssetInvalidError, IncompatibleError, InvalidArgumentError
from edge0.text import Tokenizer
from tests.text.toy import Toy, metadata

WORDS = [
    "the",
    "other",
    "it's",
    "2024",
    " ",
    " ",
    "  ",
    "\n",
    "\n\n",
    "温度",
    "\u3002",
    "<b>",
    "<¤",
]


def prose(seed, words):
    return "".join(random.Random(seed).choices(WORDS, k=words))


def trained(kind):
    """A tokenizer that the library makes and runs by itself, as the reference."""
    reference = tokenizers.Tokenizer(models.BPE())
    if kind == "bytes":
        reference.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        reference.decoder = decoders.ByteLevel()
    else:
        reference.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Metaspace(prepend_scheme="first"),
                pre_tokenizers.Digits(individual_digits=True),
                pre_tokenizers.Split(tokenizers.Regex("[\n\u3002]"), "isolated"),
            ]
        )
    reference.train_from_iterator([prose(0, 2000)], trainers.BpeTrainer(vocab_size=150))
    reference.add_special_tokens(["<|end|>"])
    reference.add_tokens(["<think>", "otherthe"])
    return reference


@pytest.mark.parametrize("kind", ["bytes", "sentencepiece"])
def test_long_text_gives_the_tokens_of_one_call_to_the_library(kind):
    reference = trained(kind)
    tokenizer = Tokenizer.from_metadata({"tokenizer.huggingface.json": reference.to_str()})
    for seed in range(8):
        text = f"the{prose(seed, 3000)}<|end|>the<think>{prose(-seed, 3000)}"
        tokens = tokenizer.encode(text, parse_special=True)
        assert tokens == reference.encode(text).ids
        assert tokenizer.decode(tokens) == text


def test_added_tags_are_control_tokens_but_added_words_are_not():
    reference = trained("bytes")
    tokenizer = Tokenizer.from_metadata({"tokenizer.huggingface.json": reference.to_str()})
    assert reference.token_to_id("<think>") not in tokenizer.encode("<think>")
    assert tokenizer.encode("otherthe") == [reference.token_to_id("otherthe")]


@pytest.mark.parametrize("shift", range(-3, 4))
def test_a_forced_cut_spares_control_tokens_and_loses_nothing(shift):
    toy = Toy()
    text = "x" * (65536 + shift) + "<|im_end|>" + "x" * 9
    assert toy.controls(toy.tokens(text)) == ["<|im_end|>"]
    assert toy.tokenizer.decode(toy.tokenizer.encode(text)) == text


def test_sentencepiece_merges_by_score_and_falls_back_to_bytes():
    pieces = ["<s>", "<0xC3>", "<0xA9>", "▁", "0", "a", "b", "ab", "▁a"]
    tokenizer = Tokenizer.from_metadata(
        {
            "tokenizer.ggml.model": "llama",
            "tokenizer.ggml.tokens": pieces,
            "tokenizer.ggml.token_type": [3, 6, 6, 1, 1, 1, 1, 1, 1],
            "tokenizer.ggml.scores": [0, 0, 0, -9, -9, -9, -9, -1, -2],
        }
    )
    tokens = tokenizer.encode("ab aé")
    assert [pieces[token] for token in tokens] == ["▁", "ab", "▁a", "<0xC3>", "<0xA9>"]
    assert tokenizer.decode(tokens) == "ab aé"


def test_repeated_and_padding_entries_keep_every_id_in_place():
    source = metadata(words=["hi", "hi", "[PAD]"])
    source["tokenizer.ggml.token_type"][258] = 5
    tokenizer = Tokenizer.from_metadata(source)
    assert tokenizer.size == len(source["tokenizer.ggml.tokens"])
    pieces = [tokenizer.token_bytes(token) for token in (256, 257, 258, 259, 9999)]
    assert pieces == [b"hi", b"hi", b"", b"<|im_start|>", b""]


def test_end_tokens_are_the_listed_ones_or_else_the_usual_ones():
    source = metadata(eos_token_id=7)
    assert Tokenizer.from_metadata(source).end_tokens == {7, 257}
    assert Tokenizer.from_metadata(source | {"edge0.end_token_ids": [7, 9]}).end_tokens == {7, 9}


@pytest.mark.parametrize(
    ("keys", "named"),
    [({"pre": "newfangled"}, "newfangled"), ({"pre": None}, "None"), ({"model": "bert"}, "bert")],
)
def test_unknown_tokenizers_are_refused_by_name(keys, named):
    with pytest.raises(IncompatibleError, match=named):
        Tokenizer.from_metadata(metadata(**keys))


@pytest.mark.parametrize(
    "source",
    [
        {},
        {"tokenizer.huggingface.json": "{"},
        metadata(tokens=7),
        metadata(token_type=[1]),
        metadata(merges=["a"]),
        metadata(merges=["a b"]),
        metadata(merges=["</tool_call> </tool_call>"]),
        metadata(model="llama"),
    ],
)
def test_a_damaged_vocabulary_is_refused(source):
    with pytest.raises(AssetInvalidError, match="tokenizer"):
        Tokenizer.from_metadata(source)


def test_a_text_of_millions_of_tokens_is_refused():
    tokenizer, line = Tokenizer.from_metadata(metadata()), "0123456" * 292 + "789\n"
    assert len(tokenizer.encode(line * 512)) == 1 << 20
    with pytest.raises(InvalidArgumentError, match="more than 1048576 tokens"):
        tokenizer.encode(line * 8000)
