"""Embeddings by a decoder need pages, for which they compete with turns and with each other."""

from unittest import mock

import pytest

import edge0
from edge0 import LoadOverrides, MemoryPurpose
from edge0.engine.models import planning
from edge0.engine.scheduling import pages
from edge0.engine.scheduling.pooling import Batch
from tests.engine.helpers import (
    PATIENCE,
    HeldTurn,
    digits,
    eventually,
    fixed,
    in_thread,
    used,
    user,
)

LOADING = LoadOverrides(context=1024, prefill_chunk=32, model_options={"streamed_bytes": "0"})
TEXT = "7" * 800


@pytest.fixture
def crowded(open_runtime, tiny_model, monkeypatch):
    """A runtime, a writer and an embedder, with pages for one whole context."""
    monkeypatch.setattr(planning, "USUAL_CONTEXT", 512)
    monkeypatch.setattr("tests.support.tiny_models.checkpoints.LONGEST_INPUT", 1100)
    paths = {
        "writer": tiny_model("llama"),
        "embedder": tiny_model("qwen3_embedding", max_position_embeddings=1100),
    }
    with pytest.raises(edge0.BudgetExceededError) as refusal:
        open_runtime(memory_budget_bytes=1, parallel=2).load_models(paths, LOADING)
    least = int(refusal.value.message.partition("(")[2].split()[0])
    runtime = open_runtime(memory_budget_bytes=least, parallel=2)
    return runtime, *runtime.load_models(paths, LOADING)


@pytest.mark.parametrize("stalls", [False, True])
def test_an_embedding_gets_the_pages_of_an_earlier_turn(crowded, monkeypatch, stalls):
    monkeypatch.setattr(pages, "STALLED_SECONDS", 0.05 if stalls else PATIENCE)
    _, writer, embedder = crowded
    alone = embedder.embed([TEXT])
    held = HeldTurn(writer.create_session(), [user(digits(1, 900))], fixed(4))
    with mock.patch.object(Batch, "step", autospec=True, side_effect=Batch.step) as step:
        beside = in_thread(embedder.embed, [TEXT])
        eventually(lambda: step.called)
    if stalls:
        beside.result(PATIENCE)
    assert held.finish().generated_tokens == 4
    assert beside.result(PATIENCE) == alone


def test_two_long_embeddings_both_end(crowded):
    _, _, embedder = crowded
    calls = [in_thread(embedder.embed, [TEXT] * 3, wait=True) for _ in range(2)]
    assert calls[0].result(PATIENCE) == calls[1].result(PATIENCE)


def test_a_cancelled_embedding_keeps_no_pages(crowded):
    runtime, _, embedder = crowded
    for _ in range(10):
        token = edge0.CancelToken()
        call = in_thread(embedder.embed, [TEXT] * 200, cancel_token=token)
        eventually(lambda: used(runtime, MemoryPurpose.SESSION_STATE))
        token.cancel()
        assert isinstance(call.exception(PATIENCE), edge0.RuntimeEndedError)
        assert used(runtime, MemoryPurpose.SESSION_STATE) == 0
