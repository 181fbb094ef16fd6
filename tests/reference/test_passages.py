"""Embeddings and reranking against `sentence-transformers`."""

import numpy as np
import pytest

import edge0
from tests.reference import expected
from tests.reference.passages import EMBEDDERS, QUERY, RERANKERS, TEXTS, stored_name


def cases(names):
    return [pytest.param(name, marks=[pytest.mark.real_model] * ("/" in name)) for name in names]


@pytest.fixture(params=["auto", "ggml"])
def model(request, name, tiny_model, real_model):
    path = real_model(name, "F16") if "/" in name else tiny_model(name)
    loading = edge0.LoadOverrides(model_options={"kernels": request.param})
    with edge0.Runtime(edge0.RuntimeOptions(memory_budget_bytes=1 << 30)) as runtime:
        yield runtime.load_model(path, loading)


@pytest.mark.parametrize("name", cases(EMBEDDERS))
def test_embeddings(model, name):
    found = np.array(model.embed(TEXTS, truncate=True).embeddings)
    wanted = expected.load("passages")[stored_name(name)]
    lengths = np.linalg.norm(found, axis=1), np.linalg.norm(wanted, axis=1)
    assert min(np.sum(found * wanted, axis=1) / np.prod(lengths, axis=0)) > 0.99999
    np.testing.assert_allclose(*lengths, rtol=1e-3)


@pytest.mark.parametrize("name", cases(RERANKERS))
def test_reranking(model, name):
    found = model.rerank(QUERY, TEXTS, truncate=True).scores
    wanted = expected.load("passages")[stored_name(name)]
    np.testing.assert_allclose(found, wanted, atol=min(0.03, np.std(wanted) / 50))
