import json
import random
import subprocess
import sys

import pytest
import tokenizers
from tokenizers import decoders, models, pre_tokenizers, trainers

import edge0
from edge0.errors import AssetInvalidError, IncompatibleError, InvalidArgumentError
from edge0.text import Tokenizer
from tests.support import tiny_models
from tests.text.toy import Toy, metadata, user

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


def sentencepiece(controls, words):
    pieces = [*controls, *words]
    tokenizer = Tokenizer.from_metadata(
        {
            "tokenizer.ggml.model": "llama",
            "tokenizer.ggml.tokens": pieces,
            "tokenizer.ggml.token_type": [3] * len(controls) + [1] * len(words),
            "tokenizer.ggml.scores": [0] * len(pieces),
        }
    )
    return lambda text, special=True: [pieces[token] for token in tokenizer.encode(text, special)]


@pytest.mark.parametrize(
    ("controls", "text", "expected"),
    [
        (["<s>", "[INST]"], "<s>[INST] a<s>a", ["<s>", "[INST]", "▁a", "<s>", "a"]),
        (["<s>"], "<s> a<s>a", ["<s>", "▁a", "<s>", "▁a"]),
        (["<s>"], " a", ["▁", "▁a"]),
    ],
)
def test_sentencepiece_puts_no_stray_space_after_a_control_token(controls, text, expected):
    assert sentencepiece(controls, ["▁", "0", "a", "▁a"])(text) == expected


def test_sentencepiece_merges_no_text_into_a_control_token():
    split = sentencepiece(["<s>"], ["▁", "0", "<", "s", ">", "<s"])
    assert split("<s>", special=False) == ["▁", "<s", ">"]


@pytest.mark.parametrize(
    ("pre", "composes"),
    [("qwen2", True), ("qwen35", True), ("deepseek-r1-qwen", True), ("llama-bpe", False)],
)
def test_only_qwen_vocabularies_compose_text(pre, composes):
    tokenizer = Tokenizer.from_metadata(metadata(pre=pre))
    assert tokenizer.decode(tokenizer.encode("e\u0301")) == ("\u00e9" if composes else "e\u0301")


def test_dropout_in_a_published_tokenizer_does_not_make_tokens_random():
    reference, text = trained("bytes"), prose(1, 500)
    document = json.loads(reference.to_str())
    document["model"]["dropout"] = 0.5
    tokenizer = Tokenizer.from_metadata({"tokenizer.huggingface.json": json.dumps(document)})
    assert tokenizer.encode(text) == reference.encode(text).ids


def test_new_words_leave_nothing_in_memory():
    script = """
import random, psutil
from tests.text.toy import Toy
tokenizer, rng = Toy().tokenizer, random.Random(0)
def encode():
    tokenizer.encode(" ".join("".join(rng.choices("abcdef", k=200)) for _ in range(10)))
    return psutil.Process().memory_info().rss
before = encode()
print(max(encode() for _ in range(1000)) - before)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 8 << 20


def test_repeated_and_padding_entries_keep_every_id_in_place():
    source = metadata(words=["hi", "hi", "[PAD]"])
    source["tokenizer.ggml.token_type"][258] = 5
    tokenizer = Tokenizer.from_metadata(source)
    assert tokenizer.size == len(source["tokenizer.ggml.tokens"])
    pieces = [tokenizer.token_bytes(token) for token in (256, 257, 258, 259, 9999)]
    assert pieces == [b"hi", b"hi", b"", b"<|im_start|>", b""]


def test_end_tokens_are_the_listed_ones_or_else_the_usual_ones():
    source = metadata("", eos_token_id=7)
    assert Tokenizer.from_metadata(source).end_tokens == {7, 257}
    assert Tokenizer.from_metadata(source | {"edge0.end_token_ids": [7, 9]}).end_tokens == {7, 9}


def test_a_fine_tuned_checkpoint_stops_where_its_template_ends_a_turn(tmp_path):
    from edge0.assets.conversion import convert

    base_end = tiny_models.END_TOKEN - 2
    folder = tiny_models.checkpoint("llama", tmp_path / "checkpoint", eos_token_id=base_end)
    (folder / "tokenizer_config.json").write_text('{"eos_token": "<|endoftext|>"}')
    settings = edge0.GenerationOverrides(max_tokens=5, logit_bias={tiny_models.END_TOKEN: 100})
    with edge0.Runtime(edge0.RuntimeOptions(threads=1)) as runtime:
        runtime.load_model(convert(folder, "F32", tmp_path))
        result = runtime.generate([user("Hi")], settings)
    assert result.stop_reason is edge0.StopReason.END_OF_GENERATION


@pytest.mark.parametrize(
    ("reply", "ends"),
    [
        ("{{ reply.content }}<code>\n<|im_end|>", True),
        ("{{ reply.content }}\n<code>", True),
        ("{{ reply.content }} and <code>", False),
        ("{{ reply.content }}<code><|im_end|>", False),
        ("{{ reply.reasoning_content }}<code>{{ reply.content }}<code>", False),
        ("<code>", False),
        ("{{ raise_exception('no') }}", False),
    ],
)
def test_a_marker_ends_turns_only_if_it_closes_the_whole_reply(reply, ends):
    toy = Toy("{% set reply = messages[-1] %}" + reply)
    assert toy.tokenizer.end_tokens - {toy.end} == ({toy.ids[b"<code>"]} if ends else set())


def test_a_marker_that_closes_every_message_ends_turns_though_the_end_token_follows():
    toy = Toy("{% for m in messages %}{{ m.content }}<code>{% endfor %}{{ eos_token }}")
    assert toy.tokenizer.end_tokens == {toy.end, toy.ids[b"<code>"]}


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


def test_gemma_3s_added_html_tags_and_spaces_are_text():
    pieces = ["▁", "a", "0", "<", "b", ">", "▁▁", "<b>", "<unused0>", "<start_of_turn>"]
    ids = {piece: token for token, piece in enumerate(pieces)}
    reference = tokenizers.Tokenizer(tokenizers.models.BPE(ids, [("▁", "▁")], byte_fallback=True))
    reference.normalizer = tokenizers.normalizers.Replace(" ", "▁")
    reference.add_tokens([tokenizers.AddedToken(each, normalized=False) for each in pieces[6:9]])
    reference.add_special_tokens(pieces[9:])
    tokenizer = Tokenizer.from_metadata({"tokenizer.huggingface.json": reference.to_str()})
    assert tokenizer.encode("a  <b>a") == reference.encode("a  <b>a").ids == [1, 6, 7, 1]
    assert tokenizer.decode([1, 6, 7, 1]) == "a  <b>a"
    assert set(tokenizer.control_tokens) == {8, 9}


def gemma_4(**keys):
    """As in widely used files: the turn's end is the end token, and <eos> an ordinary piece."""
    keys = {
        "model": "gemma4",
        "tokens": ["<pad>", "<eos>", "<bos>", "<turn|>", "<audio|>", "▁", "0", "▁▁"],
        "token_type": [3, 1, 3, 3, 3, 1, 1, 1],
        "merges": ["▁ ▁"],
        "bos_token_id": 2,
        "eos_token_id": 3,
    } | keys
    return Tokenizer.from_metadata({f"tokenizer.ggml.{key}": value for key, value in keys.items()})


@pytest.mark.parametrize("eos_type", [1, 3])
def test_gemma_stops_at_eos_though_its_file_names_another_end(eos_type):
    tokenizer = gemma_4(token_type=[3, eos_type, 3, 3, 3, 1, 1, 1])
    assert tokenizer.end_tokens == {1, 3}
    assert tokenizer.special_tokens == {0, 1, 2, 3, 4}


def test_gemma_4_gets_its_start_token_though_its_file_says_not():
    assert gemma_4(add_bos_token=False).start == "<bos>"
    assert Tokenizer.from_metadata(metadata(add_bos_token=False)).start == ""


def test_suppressed_tokens_are_those_listed_that_exist():
    assert gemma_4().suppressed_tokens == set()
    assert gemma_4(suppress_tokens=[4, -1, 8, 0]).suppressed_tokens == {0, 4}
