import random
import shutil

import gguf
import numpy as np
import pytest

import edge0
from edge0 import Ability, LoadOverrides, MemoryPurpose
from tests.engine.helpers import HELLO, HeldTurn, eventually, fixed, in_thread, queued, trace, used

EMBEDDERS = ["bert", "bert_cls", "qwen3_embedding"]


def texts(count, most_words=18):
    choose = random.Random(count)
    words = ["a", "the", "log", "of", "é", "7"]
    return [" ".join(choose.choices(words, k=choose.randint(0, most_words))) for _ in range(count)]


@pytest.mark.parametrize("family", EMBEDDERS)
def test_a_vector_depends_on_neither_its_batch_nor_threads(open_runtime, tiny_model, family):
    many, runtime = texts(150), open_runtime()
    model = runtime.load_model(tiny_model(family))
    alone = [model.embed([text]) for text in many]
    assert used(runtime, MemoryPurpose.SESSION_STATE) == 0
    model = open_runtime(threads=3).load_model(tiny_model(family), LoadOverrides(prefill_chunk=16))
    together = model.embed(many)
    assert together.embeddings == tuple(each.embeddings[0] for each in alone)
    assert together.input_tokens == sum(each.input_tokens for each in alone)
    assert len({vector.tobytes() for vector in together.embeddings}) == len(set(many))
    assert model.embed([]) == edge0.EmbedResult((), 0)


def test_a_decoder_embeds_many_texts_in_the_least_budget(open_runtime, tiny_model):
    path, many, runtime = tiny_model("qwen3_embedding"), texts(60), open_runtime()
    loading = LoadOverrides(context=96, prefill_chunk=64)
    least = runtime.resolve_load_configuration(path, loading).needed_bytes
    roomy = runtime.load_model(path, loading).embed(many)
    assert open_runtime(memory_budget_bytes=least).load_model(path, loading).embed(many) == roomy


def test_a_text_that_is_too_long_is_refused_or_truncated(runtime, tiny_model):
    model = runtime.load_model(tiny_model("bert"))
    assert model.describe().context == 96
    with pytest.raises(edge0.CapacityExceededError, match=r"texts\[1\] has 202 tokens .* 96"):
        model.embed(["a", "a " * 200])
    assert model.embed(["a " * 200], truncate=True) == model.embed(["a " * 94])


def test_each_call_finds_the_only_model_that_can_serve_it(runtime, tiny_model):
    names = ["llama", "bert", "bert_reranker"]
    writer, embedder, ranker = runtime.load_models({name: tiny_model(name) for name in names})
    described = [model.describe() for model in (writer, embedder, ranker)]
    assert [each.abilities for each in described] == [
        (Ability.GENERATE, Ability.SCORE),
        (Ability.EMBED,),
        (Ability.RERANK,),
    ]
    (vector,) = runtime.embed(["a"]).embeddings
    assert [each.embedding_size for each in described] == [0, len(vector), 0]
    assert runtime.rerank("a", ["the", "log"]) == ranker.rerank("a", ["the", "log"])
    assert runtime.generate(HELLO, fixed(1)).model == "llama"
    for refused in (
        lambda: writer.embed(["a"]),
        lambda: embedder.rerank("a", ["a"]),
        lambda: ranker.embed(["a"]),
        lambda: embedder.generate(HELLO),
        lambda: embedder.score(HELLO, ["a"]),
        lambda: embedder.create_session(),
        lambda: embedder.render_prompt(HELLO),
    ):
        with pytest.raises(edge0.UnsupportedError, match="cannot"):
            refused()


def test_embedding_shares_the_scheduler_with_turns(open_runtime, tiny_model):
    runtime, many = open_runtime(parallel=3), texts(400)
    writer, embedder = runtime.load_models({name: tiny_model(name) for name in ("llama", "bert")})
    vectors, tokens = embedder.embed(many), trace(writer, HELLO, fixed(60))[1]
    others = [in_thread(embedder.embed, many) for _ in range(2)]
    assert trace(writer, HELLO, fixed(60))[1] == tokens
    assert [each.result() for each in others] == [vectors] * 2


def test_an_embedding_waits_reports_progress_and_is_stopped(runtime, tiny_model):
    writer, embedder = runtime.load_models({name: tiny_model(name) for name in ("llama", "bert")})
    held = HeldTurn(writer)
    with pytest.raises(edge0.BusyError):
        embedder.embed(["a"])
    waiting = queued(runtime, embedder.embed, ["a"])
    held.finish()
    assert waiting.result() == embedder.embed(["a"])

    for stop in (lambda token: token.cancel(), lambda token: embedder.unload(wait=True)):
        token = edge0.CancelToken()
        running = in_thread(embedder.embed, ["a " * 60] * 16000, cancel_token=token)
        eventually(lambda token=token: runtime.progress(token.id).progress.computed_tokens)
        stop(token)
        assert isinstance(running.exception(), edge0.RuntimeEndedError)


def test_weights_that_are_not_numbers_fail_the_call(runtime, tiny_model, tmp_path):
    path = shutil.copy(tiny_model("bert"), tmp_path)
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path, "r+").tensors}
    tensors["blk.0.attn_k.weight"].data[0, 0] = np.nan
    with pytest.raises(edge0.BackendError, match="not finite"):
        runtime.load_model(path).embed(["a log"])
