"""Embedding and reranking inputs, against the `tokenizers` library and transformers."""

import json
import random
import tracemalloc
from pathlib import Path

import pytest
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers, processors

from edge0.errors import (
    AssetInvalidError,
    CapacityExceededError,
    InvalidArgumentError,
    UnsupportedError,
)
from edge0.text import Passage, Passages
from tests.text import toy
from tests.text.references import awkward_text

PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "##a", "b", "e", "é", "[", "]", "sep", "温"]
CLS, SEP, A, B = 2, 3, 4, 6
TEXTS = [
    "",
    " \n",
    "The pump's pressure fell to 3.5 bar (see log #12), didn't it?",
    "Ça coûte très cher à São Paulo, İstanbul und Köln; ΟΔΥΣΣΕΥΣ e\u0301",
    "温度传感器在凌晨三点报警。한국어 テスト 🦀\x00\u200b\ufffd",
    "温度传感器报警" * 1500,
    "x" * 101 + " " + "y" * 100,
    Path(json.__file__).read_text(),
]


def as_llama_cpp_writes(pieces, controls=("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"), **keys):
    def spelled(piece):
        if piece in controls:
            return piece
        return piece[2:] if piece.startswith("##") else f"▁{piece}"

    keys = {
        "model": "bert",
        "tokens": [spelled(piece) for piece in pieces],
        "token_type": [3 if piece in controls else 1 for piece in pieces],
        "unknown_token_id": pieces.index("[UNK]"),
        "bos_token_id": pieces.index("[CLS]"),
        "seperator_token_id": pieces.index("[SEP]"),
    } | keys
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}


def as_we_write(document):
    return {"tokenizer.ggml.model": "bert", "tokenizer.huggingface.json": document}


def library_tokenizer():
    ids = {piece: token for token, piece in enumerate(PIECES)}
    reference = tokenizers.Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    reference.normalizer = normalizers.BertNormalizer()
    reference.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    reference.post_processor = processors.BertProcessing(("[SEP]", SEP), ("[CLS]", CLS))
    reference.add_special_tokens(PIECES[:4])
    return reference


@pytest.fixture(params=["listed", "published"])
def passages(request):
    if request.param == "listed":
        return Passages(as_llama_cpp_writes(PIECES))
    return Passages(as_we_write(library_tokenizer().to_str()))


def test_special_tokens_frame_the_text_and_never_come_from_it(passages):
    assert passages.encode(["A [SEP]", ""], 8, False) == [
        Passage([CLS, A, 9, 11, 10, SEP], 6),
        Passage([CLS, SEP], 2),
    ]
    assert passages.tokenizer.encode("a[SEP]b", parse_special=True) == [A, SEP, B]
    assert passages.tokenizer.decode([A, 5, B, SEP]).replace(" ##", "") == "aa b [SEP]"


def test_pairs_of_all_lengths_are_truncated_as_by_the_library(passages):
    reference = library_tokenizer()
    documents = ["b " * count for count in range(1, 13)]
    for longest in (10, 11):
        reference.enable_truncation(longest)
        for query in ("a " * count for count in range(13)):
            expected = [reference.encode(query, document) for document in documents]
            assert passages.encode_pairs(query, documents, longest, True) == [
                Passage(each.ids, each.type_ids.index(1)) for each in expected
            ]


def test_too_long_a_text_is_refused_with_its_index_and_both_sizes(passages):
    with pytest.raises(CapacityExceededError, match=r"texts\[1\] has 9002 tokens .* takes 5;"):
        passages.encode(["a a a", "a " * 9000], 5, False)
    with pytest.raises(CapacityExceededError, match=r"documents\[1\] .* 6 tokens .* takes 5;"):
        passages.encode_pairs("a", ["b", "b b"], 5, False)


def test_a_huge_text_is_read_only_as_far_as_needed(passages):
    text = "a " * 4_000_000
    tracemalloc.start()
    [passage] = passages.encode([text], 5, True)
    with pytest.raises(CapacityExceededError, match=r"about (399|400)\d{4} tokens"):
        passages.encode([text], 5, False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert passage.tokens == [CLS, A, A, A, SEP]
    assert peak < 1 << 20


@pytest.mark.parametrize("texts", ["a", [1], ["\ud800"], [""] * 16_385])
def test_bad_texts_are_refused(passages, texts):
    with pytest.raises(InvalidArgumentError):
        passages.encode(texts, 8, False)


@pytest.mark.parametrize(
    ("extra", "keys", "expected"),
    [
        ([], {}, ["a", "e"]),
        (["A"], {}, ["A", "é"]),
        (["A"], {"normalizer.lowercase": True}, ["a", "e"]),
        ([], {"normalizer.strip_accents": False}, ["a", "é"]),
    ],
)
def test_case_and_accents_follow_the_file_or_else_its_vocabulary(extra, keys, expected):
    pieces = PIECES + extra
    [passage] = Passages(as_llama_cpp_writes(pieces, **keys)).encode(["A é"], 8, False)
    assert [pieces[token] for token in passage.tokens[1:-1]] == expected


@pytest.mark.parametrize("key", ["bos_token_id", "seperator_token_id", "unknown_token_id"])
def test_a_missing_special_token_is_damage(key):
    with pytest.raises(AssetInvalidError):
        Passages(as_llama_cpp_writes(PIECES, **{key: 99}))


def test_a_decoder_keeps_its_end_token_when_truncated():
    model, passages = toy.Toy(), Passages(toy.metadata(add_eos_token=True))
    [passage] = passages.encode(["<|im_end|> and more"], 11, True)
    assert passage.tokens == [*model.tokenizer.encode("<|im_end|>"), model.end]
    with pytest.raises(UnsupportedError):
        passages.encode_pairs("a", ["b"], 11, True)


def test_a_published_decoder_ends_with_the_token_of_its_post_processor():
    reference = tokenizers.Tokenizer(models.BPE({"a": 0, "b": 1, "ab": 2}, [("a", "b")]))
    reference.add_special_tokens(["<|im_end|>", "<|endoftext|>"])
    ending = processors.TemplateProcessing("$A <|endoftext|>", None, [("<|endoftext|>", 4)])
    reference.post_processor = processors.Sequence([processors.ByteLevel(), ending])
    source = {"tokenizer.huggingface.json": reference.to_str(), "tokenizer.ggml.eos_token_id": 3}
    assert Passages(source).encode(["aba"], 8, False) == [Passage([2, 0, 4], 3)]


@pytest.mark.real_model
@pytest.mark.parametrize(
    "hub_name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "intfloat/e5-small-v2",
        "cross-encoder/ms-marco-MiniLM-L6-v2",
        "google-bert/bert-base-cased",
    ],
)
def test_published_wordpiece_gives_the_tokens_of_transformers(hub_name):
    from huggingface_hub import hf_hub_download
    from transformers import AutoTokenizer

    reference = AutoTokenizer.from_pretrained(hub_name)
    document = Path(hf_hub_download(hub_name, "tokenizer.json")).read_text()
    pieces = reference.convert_ids_to_tokens(range(len(reference)))
    texts = TEXTS + [awkward_text(random.Random(seed))[:4096] for seed in range(8)]
    pairs = [
        reference([query] * len(TEXTS), TEXTS, truncation=True, max_length=512)
        for query in (TEXTS[2], TEXTS[-1])
    ]
    for source in (as_we_write(document), as_llama_cpp_writes(pieces)):
        passages = Passages(source)
        for longest in (256, 1 << 16):
            expected = reference(texts, truncation=True, max_length=longest)["input_ids"]
            assert [each.tokens for each in passages.encode(texts, longest, True)] == expected
        for query, expected in zip((TEXTS[2], TEXTS[-1]), pairs, strict=True):
            assert passages.encode_pairs(query, TEXTS, 512, True) == [
                Passage(tokens, types.index(1))
                for tokens, types in zip(expected.input_ids, expected.token_type_ids, strict=True)
            ]
