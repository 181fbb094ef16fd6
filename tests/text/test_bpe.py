"""The native tables and merge loop, against the `tokenizers` library on seeded vocabularies."""

import json
import random
import sys
import threading
from array import array

import pytest
import tokenizers
from tokenizers import AddedToken, models, normalizers, pre_tokenizers, trainers

from edge0 import native
from edge0.errors import AssetInvalidError, IncompatibleError
from edge0.text import Tokenizer
from tests.text.references import FRAGMENTS, awkward_text, library_tokenizer
from tests.text.toy import metadata

LETTERS = 'ab"\\\né温🦀'


def published(document):
    return Tokenizer.from_metadata({"tokenizer.huggingface.json": document})


def random_model(rng):
    """Its merges come in any order, and some twice; some letters and bytes have no piece."""
    prefix, suffix = rng.choice(["", "", "##"]), rng.choice(["", "", "</w>"])
    pieces = [
        start + letter + end
        for letter in rng.sample(LETTERS, 6)
        for start in sorted({"", prefix})
        for end in sorted({"", suffix})
    ]
    merges = []
    for _ in range(rng.randrange(200)):
        left = rng.choice(pieces)
        right = rng.choice([piece for piece in pieces if piece.startswith(prefix)])
        if len(left + right) < 16:
            merges.append([left, right])
            pieces.append(left + right.removeprefix(prefix))
    if rng.random() < 0.5:
        rng.shuffle(merges)
    pieces += ["<unk>", *(f"<0x{byte:02X}>" for byte in rng.sample(range(256), 220))]
    pieces = list(dict.fromkeys(pieces))
    return {
        "type": "BPE",
        "merges": rng.choice([merges, [" ".join(merge) for merge in merges]]),
        "vocab": dict(zip(pieces, rng.sample(range(len(pieces)), len(pieces)), strict=True)),
        "unk_token": rng.choice([None, "<unk>"]),
        "continuing_subword_prefix": prefix or None,
        "end_of_word_suffix": suffix or None,
        **{name: rng.random() < 0.5 for name in ("byte_fallback", "fuse_unk", "ignore_merges")},
    }


def random_document(rng):
    flags = ("single_word", "lstrip", "rstrip", "normalized")
    added = [
        {"id": 0, "content": text, "special": False} | {flag: rng.random() < 0.3 for flag in flags}
        for text in rng.sample(["a", "ab", "bba", "温温", "é b"], 2)
    ]
    document = {
        "added_tokens": added,
        "pre_tokenizer": rng.choice([None, {"type": "WhitespaceSplit"}]),
        "model": random_model(rng),
    }
    return json.dumps(document, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1]))


@pytest.mark.parametrize("seed", range(100))
def test_any_model_gives_the_tokens_of_the_library(seed):
    rng = random.Random(seed)
    document = random_document(rng)
    tokenizer, reference = published(document), tokenizers.Tokenizer.from_str(document)
    assert tokenizer.size == reference.get_vocab_size()
    for _ in range(50):
        letters = rng.sample(LETTERS + " ", rng.randint(1, 5))
        text = "".join(rng.choices(letters, k=rng.choice([1, 2, 3, 10, 200])))
        assert tokenizer.encode(text) == reference.encode(text).ids, text


def training_texts():
    rng = random.Random(0)
    return ["".join(rng.choices(FRAGMENTS, k=30)) for _ in range(300)] + [
        fragment * 40 for fragment in FRAGMENTS for _ in range(20)
    ]


def assert_same_on_awkward_texts(tokenizer, reference):
    for seed in range(30):
        text = "a" + awkward_text(random.Random(seed), ["<|im_end|>"])
        assert tokenizer.encode(text, parse_special=True) == reference.encode(text).ids, seed


@pytest.mark.parametrize("pre", ["gpt-2", "smollm", "llama-bpe", "qwen2", "qwen35", "tekken"])
def test_byte_level_text_in_which_no_word_ends_gives_the_tokens_of_one_call(pre):
    # Trained on unsplit text, so a word that is cut or joined wrongly gets other tokens.
    trained = tokenizers.Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=700, initial_alphabet=alphabet, show_progress=False)
    trained.train_from_iterator(training_texts(), trainer)
    model = json.loads(trained.to_str())["model"]
    source = metadata(
        pre=pre,
        tokens=[*model["vocab"], "<|im_end|>"],
        token_type=[1] * len(model["vocab"]) + [3],
        merges=[" ".join(merge) for merge in model["merges"]],
    )
    assert_same_on_awkward_texts(Tokenizer.from_metadata(source), library_tokenizer(source))


@pytest.mark.parametrize("scheme", ["first", "always", "never", "normalizer"])
def test_sentencepiece_text_in_which_no_word_ends_gives_the_tokens_of_one_call(scheme):
    reference = tokenizers.Tokenizer(models.BPE())
    reference.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split("\n", "isolated"), pre_tokenizers.Metaspace()]
    )
    trainer = trainers.BpeTrainer(vocab_size=400, show_progress=False)
    reference.train_from_iterator(training_texts(), trainer)
    reference.add_special_tokens([AddedToken("<|im_end|>", normalized=False)])
    if scheme == "normalizer":
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        reference.normalizer, reference.pre_tokenizer = normalizers.Sequence(steps), None
    else:
        reference.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    assert_same_on_awkward_texts(published(reference.to_str()), reference)


def test_text_whose_words_all_end_inside_a_character_loses_nothing():
    tokenizer = Tokenizer.from_metadata(metadata(pre="qwen2"))
    assert tokenizer.decode(tokenizer.encode("\u0958" * 5000)) == "\u0915\u093c" * 5000


def doubling_model():
    pieces = native.Pieces(native.Strings(["a", "aa", "aaaa"]), [])
    return native.Bpe.from_merges(pieces, native.Strings(["a a", "aa aa"]), native.BpeOptions())


def test_a_word_of_millions_of_letters_is_merged():
    """A quadratic loop would need hours."""
    tokens = array("I", doubling_model().encode(["a" * 4_000_003]))
    assert tokens == array("I", [2] * 1_000_000 + [1, 0])


def test_other_threads_run_while_a_word_is_merged():
    model, begun, ran = doubling_model(), threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(begun.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # the GIL now changes hands only where it is released
    try:
        other.start()
        begun.set()
        assert any(model.encode(["a" * 100_000]) and ran for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_list_of_tokens_shares_its_numbers():
    tokens = [1000, 1006, 1000, 2**32 - 1, 1001, 1001]
    listed = native.token_list(array("I", tokens))
    assert listed == tokens
    assert listed[4] is listed[5]
    assert native.token_list(b"") == []


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ('"vocab": {"a": 0}', "lacks"),
        ('"vocab": {"a": 0, "b": 0}, "merges": []', "two pieces have the id 0"),
        ('"vocab": {"a": 4000000000}, "merges": []', "too large"),
        ('"vocab": {"a": -1}, "merges": []', "JSON"),
        ('"vocab": {"a": 0.5}, "merges": []', "JSON"),
        (r'"vocab": {"\ud800": 0}, "merges": []', "JSON"),
        ('"vocab": {"a": 0}, "merges": [["a"]]', "not two pieces"),
        ('"vocab": {"a": 0}, "merges": ["a a"]', "needs 'aa'"),
        ('"vocab": {"a": 0}, "merges": ["a a"], "continuing_subword_prefix": "##"', "empty half"),
        ('"vocab": {}, "merges": ' + "[" * 100_000, "JSON"),
    ],
    ids=lambda text: text[:50],
)
def test_a_damaged_model_is_refused_with_the_reason(model, reason):
    with pytest.raises(AssetInvalidError, match=reason):
        published('{"model": {' + model + "}}")


@pytest.mark.parametrize(
    ("piece", "scores", "reason"),
    [
        ("b", [0], "fewer scores"),
        ("b", [0, float("nan")], "no score"),
        ("b" * 5000, [0, 0], "4096"),
    ],
    ids=["short", "nan", "long"],
)
def test_damaged_scores_are_refused(piece, scores, reason):
    source = metadata(model="llama", tokens=["a", piece], token_type=[1, 1], scores=scores)
    with pytest.raises(AssetInvalidError, match=reason):
        Tokenizer.from_metadata(source)


def test_another_kind_of_model_is_incompatible_and_not_damaged():
    with pytest.raises(IncompatibleError, match="BPE"):
        published(tokenizers.Tokenizer(models.Unigram([("a", 0.0)], 0, False)).to_str())


def test_a_document_with_changed_bytes_is_refused_or_works():
    rng, refused = random.Random(0), 0
    for _ in range(500):
        document = bytearray(random_document(rng).encode())
        at = rng.randrange(len(document))
        document[at : at + rng.choice([0, 1, 1, 9, 9999])] = rng.choices(b'"\\[]{},:u09 \0\xff')
        try:
            tokenizer = published(bytes(document))
        except (AssetInvalidError, IncompatibleError):
            refused += 1
        else:
            assert all(token < tokenizer.size for token in tokenizer.encode(LETTERS * 3))
    assert 250 < refused < 500
