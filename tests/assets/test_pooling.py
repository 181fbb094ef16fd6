"""Converting models that embed and rerank: what their own files say is kept, or refused by name."""

import json

import pytest
from gguf import GGUFReader, PoolingType

from edge0.assets import open_assets, pull
from edge0.assets.conversion import convert
from edge0.errors import AssetInvalidError, IncompatibleError
from tests.assets.files import edit_json
from tests.support import tiny_models
from tests.support.tiny_models.checkpoints import LONGEST_INPUT


@pytest.fixture
def encoder(tmp_path):
    return tiny_models.checkpoint("bert", tmp_path / "encoder")


def metadata_of(checkpoint):
    return open_assets(convert(checkpoint, "F32", checkpoint.parent)).metadata


@pytest.mark.parametrize(
    ("family", "pooling", "normalized", "longest"),
    [
        ("bert", PoolingType.MEAN, True, LONGEST_INPUT),
        ("bert_cls", PoolingType.CLS, False, LONGEST_INPUT),
        ("bert_reranker", PoolingType.RANK, None, 128),
        ("qwen3_embedding", PoolingType.LAST, True, LONGEST_INPUT),
    ],
)
def test_pooling_follows_the_models_files(tiny_model, family, pooling, normalized, longest):
    metadata = open_assets(tiny_model(family)).metadata
    keys = ("pooling_type", "embedding_normalized", "max_input_length")
    found = [metadata.get(f"{metadata['general.architecture']}.{key}") for key in keys]
    assert found == [pooling, normalized, longest]


def test_only_a_cross_encoder_keeps_its_head(tiny_model):
    def names(family):
        return {tensor.name for tensor in GGUFReader(tiny_model(family)).tensors}

    head = {"cls.weight", "cls.bias", "cls.output.weight", "cls.output.bias"}
    assert names("bert_reranker") == names("bert") | head
    assert not names("bert") & head


def test_a_pooled_decoder_ends_with_the_token_that_its_tokenizer_appends(tiny_model):
    metadata = open_assets(tiny_model("qwen3_embedding")).metadata
    end = metadata["tokenizer.ggml.tokens"][metadata["tokenizer.ggml.eos_token_id"]]
    assert (end, metadata["tokenizer.ggml.add_eos_token"]) == ("<|endoftext|>", True)


@pytest.mark.parametrize(
    ("in_tokenizer", "before_it", "lowercase", "strip_accents"),
    [(True, False, True, True), (False, False, False, False), (False, True, True, False)],
)
def test_case_and_accents(encoder, in_tokenizer, before_it, lowercase, strip_accents):
    edit_json(encoder / "tokenizer_config.json", do_lower_case=in_tokenizer)
    edit_json(encoder / "sentence_bert_config.json", do_lower_case=before_it)
    metadata = metadata_of(encoder)
    embedded = json.loads(metadata["tokenizer.huggingface.json"])["normalizer"]
    for key, wanted in (("lowercase", lowercase), ("strip_accents", strip_accents)):
        assert embedded[key] is metadata[f"tokenizer.ggml.normalizer.{key}"] is wanted


def test_the_newer_way_to_name_the_mode(encoder):
    (encoder / "1_Pooling/config.json").write_text('{"pooling_mode": "cls"}')
    assert metadata_of(encoder)["bert.pooling_type"] == PoolingType.CLS


@pytest.mark.parametrize(
    ("filename", "change", "named"),
    [
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "mean with max"),
        ("1_Pooling/config.json", {"pooling_mode": "weightedmean"}, "weightedmean"),
        ("config_sentence_transformers.json", {"default_prompt_name": "query"}, "default_prompt"),
        ("config.json", {"hidden_act": "relu"}, "relu"),
        ("config.json", {"position_embedding_type": "alibi"}, "alibi"),
        ("config.json", {"architectures": ["BertForSequenceClassification"]}, "2 labels"),
    ],
)
def test_a_setting_that_we_lack_is_named(encoder, filename, change, named):
    edit_json(encoder / filename, **change)
    with pytest.raises(IncompatibleError, match=named):
        metadata_of(encoder)


@pytest.mark.parametrize(
    ("modules", "error", "named"),
    [
        (
            [("Transformer", ""), ("Pooling", "1_Pooling"), ("Dense", "2")],
            IncompatibleError,
            "Dense",
        ),
        ([("Transformer", ""), ("Pooling", "a/1_Pooling")], IncompatibleError, "a/1_Pooling"),
        ([("Transformer", "")], IncompatibleError, "how it pools"),
        ([("Transformer", ""), ("Pooling", None)], AssetInvalidError, "malformed"),
    ],
)
def test_other_modules_are_refused(encoder, modules, error, named):
    listed = [{"type": f"models.{kind}", "path": path} for kind, path in modules]
    (encoder / "modules.json").write_text(json.dumps(listed))
    with pytest.raises(error, match=named):
        metadata_of(encoder)


def test_a_changed_pooling_is_converted_again(encoder, cache):
    pull(str(encoder), cache_dir=cache)
    edit_json(encoder / "1_Pooling/config.json", pooling_mode="cls")
    metadata = open_assets(pull(str(encoder), cache_dir=cache)).metadata
    assert metadata["bert.pooling_type"] == PoolingType.CLS
