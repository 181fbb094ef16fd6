"""Embeddings, reranking, and the list of models."""

import shutil

import anthropic
import openai
import pytest

TEXTS = ["The sky", "is blue", "é"]


@pytest.mark.parametrize("form", [{}, {"encoding_format": "float"}], ids=["base64", "float"])
def test_embeddings_are_those_of_grpc(start, tiny_model, form):
    clients = start(tiny_model("bert"))
    embeddings = clients.lenient_openai.embeddings
    for texts in (TEXTS, TEXTS * 200):  # the second reply is written in parts
        expected = clients.grpc.Embed(texts=texts)
        found = embeddings.create(model="bert", input=texts, **form)
        assert [each.embedding for each in found.data] == [e.values for e in expected.embeddings]
        assert [each.index for each in found.data] == list(range(len(texts)))
        assert found.usage.prompt_tokens == expected.input_tokens
    size = len(expected.embeddings[0].values)
    [alone] = embeddings.create(model="bert", input=TEXTS[0], dimensions=size, **form).data
    assert alone.embedding == found.data[0].embedding


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"input": [[1, 2]]}, "check_embedding_ctx_length"),
        ({"input": "a", "dimensions": 3}, "dimensions can only be"),
        ({"input": "a " * 5000}, "5002 tokens .* truncate"),
    ],
)
def test_embeddings_that_would_be_wrong_are_refused(start, tiny_model, fields, words):
    with pytest.raises(openai.BadRequestError, match=words):
        start(tiny_model("bert")).openai.embeddings.create(model="bert", **fields)


def test_a_ranking_has_the_scores_of_grpc_with_the_best_first(start, tiny_model):
    clients = start(tiny_model("bert_reranker"))
    expected = clients.grpc.Rerank(query="sky", documents=TEXTS)
    found = clients.send("/v1/rerank", {"query": "sky", "documents": TEXTS, "top_n": 2}).json
    best = sorted(enumerate(expected.scores), key=lambda pair: -pair[1])[:2]
    assert [(each["index"], each["relevance_score"]) for each in found["results"]] == best
    assert found["usage"]["total_tokens"] == expected.input_tokens


def test_both_sdks_list_the_models_that_can_answer(start, greeter, thinker, tmp_path):
    shutil.copy(thinker, tmp_path)
    clients = start(greeter, models_dir=tmp_path)
    for sdk, absent in ((clients.openai, openai), (clients.anthropic, anthropic)):
        assert [model.id for model in sdk.models.list()] == ["greeter"]
        assert sdk.models.retrieve("greeter").id == "greeter"
        with pytest.raises(absent.NotFoundError):
            sdk.models.retrieve("thinker")


def test_a_listed_model_loads_on_demand(start, greeter, tmp_path):
    shutil.copy(greeter, tmp_path)
    clients = start(models_dir=tmp_path, load_on_demand=True)
    [model] = clients.openai.models.list()
    assert not clients.grpc.Status().models
    assert clients.openai.responses.create(model=model.id, input="Hi").output_text == "Hello, wörld"
