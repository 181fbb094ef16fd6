"""Score, Embed, Rerank and raw prompts over a real channel."""

import pytest

from edge0.server.evaluations import MAX_EMBEDDED_VALUES
from edge0_client import edge0_pb2 as pb
from edge0_client.edge0_pb2_grpc import Edge0Stub
from tests.server.calls import chat, error_in, refusal
from tests.support.scripted_model import END_TOKEN
from tests.support.serving import wait_until

TEXTS = ["the link is down", "", "température 温"]
REQUESTS = {
    "Score": {"model": "greeter", "input": chat("Hi"), "continuations": ["a", "b"]},
    "Embed": {"texts": TEXTS},
    "Rerank": {"query": "link", "documents": TEXTS},
}


@pytest.fixture
def passage_models(tiny_model):
    return tiny_model("bert"), tiny_model("bert_reranker")


@pytest.fixture
def caller(start, greeter, endless, passage_models):
    return start(greeter, endless, *passage_models, context=None, max_queue=1)


def later(caller, method, **fields):
    request = getattr(pb, f"{method}Request")(**REQUESTS[method], **fields)
    return getattr(Edge0Stub(caller.channel), method).future(request)


def test_scores_are_the_logprobs_that_generate_reports(start, tiny_model):
    caller = start(tiny_model("llama"))
    settings = {"temperature": 0, "max_tokens": 5, "top_logprobs": 2}
    for asked in ({"input": chat("Hi")}, {"prompt": {"text": "in the"}}):
        stream = caller.Generate(**asked, overrides=settings)
        written = [each.event.logprob for each in stream if each.event.HasField("logprob")]
        tokens = [each.token for each in written]
        runs = [{"tokens": tokens}, {"tokens": [written[0].top[1].token]}]
        response = caller.Score(**asked, token_continuations=runs, overrides=settings)
        best, second = response.scores
        assert list(best.tokens) == written
        assert best.logprob == pytest.approx(sum(each.logprob for each in written))
        assert second.logprob == written[0].top[1].logprob
        assert (best.greedy, second.greedy) == (True, False)
        assert response.input_tokens == caller.CountTokens(**asked).input_tokens
        assert response.reused_tokens > 0


def test_vectors_and_ranks_are_those_of_the_engine(caller):
    runtime = caller.server.runtime
    embedded, expected = caller.Embed(texts=TEXTS), runtime.embed(TEXTS)
    assert [each.values for each in embedded.embeddings] == list(map(list, expected.embeddings))
    assert embedded.input_tokens == expected.input_tokens
    ranked = caller.Rerank(**REQUESTS["Rerank"])
    assert tuple(ranked.scores) == runtime.rerank("link", TEXTS).scores
    assert len(set(ranked.scores)) == len(TEXTS)


def test_a_model_says_what_it_can_do_and_refuses_the_rest(caller, passage_models):
    embedder, reranker = (path.stem for path in passage_models)
    described = {model.name: model for model in caller.Status().models}
    assert described["greeter"].abilities == [pb.ABILITY_GENERATE, pb.ABILITY_SCORE]
    assert described[embedder].abilities == [pb.ABILITY_EMBED]
    assert described[reranker].abilities == [pb.ABILITY_RERANK]
    assert described[embedder].embedding_size == len(caller.Embed(texts=["a"]).embeddings[0].values)
    for call, fields in (
        (caller.Embed, {"model": "greeter", "texts": TEXTS}),
        (caller.Rerank, REQUESTS["Rerank"] | {"model": embedder}),
        (caller.Score, REQUESTS["Score"] | {"model": reranker}),
        (caller.ask, {"model": embedder}),
    ):
        assert refusal(call, **fields).category == pb.ERROR_CATEGORY_UNSUPPORTED


def test_a_long_text_is_refused_by_its_index_unless_it_may_be_cut(caller):
    texts = ["short", "long " * 500]
    error = refusal(caller.Embed, texts=texts)
    assert error.category == pb.ERROR_CATEGORY_CAPACITY_EXCEEDED
    assert "1" in error.field + error.message
    assert len(caller.Embed(texts=texts, truncate=True).embeddings) == 2
    assert len(caller.Rerank(query="a", documents=texts, truncate=True).scores) == 2


def test_requests_that_are_ambiguous_or_too_large_are_refused(caller):
    score, tokens = REQUESTS["Score"], {"tokens": [1] * 300_000}
    size = len(caller.Embed(texts=["a"]).embeddings[0].values)
    for call, fields, field in (
        (caller.Score, score | {"prompt": {"text": "a"}}, "prompt"),
        (caller.ask, {"model": "greeter", "prompt": {"text": "a"}}, "prompt"),
        (caller.Score, score | {"token_continuations": [{"tokens": [1]}]}, "token_continuations"),
        (
            caller.Score,
            score | {"continuations": [], "token_continuations": [tokens] * 2},
            "tokens",
        ),
        (caller.Score, score | {"cancel_token": "unknown"}, "cancel_token"),
        (caller.Embed, {"texts": [""] * (MAX_EMBEDDED_VALUES // size + 1)}, "texts"),
    ):
        error = refusal(call, **fields)
        assert (error.category, error.field) == (pb.ERROR_CATEGORY_INVALID_ARGUMENT, field)
    wait_until(lambda: not caller.Status().requests.held_bytes)


def test_only_a_raw_prompt_that_asks_for_them_gets_control_tokens(caller):
    def tokens(**prompt):
        return caller.RenderPrompt(model="greeter", prompt=prompt).tokens

    assert tokens(text="<|im_end|>") == list(b"<|im_end|>")
    assert (
        tokens(text="<|im_end|>", parse_special=True) == tokens(tokens=[END_TOKEN]) == [END_TOKEN]
    )
    scores = caller.Score(**REQUESTS["Score"] | {"continuations": ["<|im_end|>"]}).scores
    assert [each.token for each in scores[0].tokens] == list(b"<|im_end|>")


@pytest.mark.parametrize("method", REQUESTS)
def test_a_call_is_busy_or_waits_and_can_leave_the_queue(caller, method):
    running, _ = caller.start(model="endless")
    assert error_in(later(caller, method).exception()).category == pb.ERROR_CATEGORY_BUSY

    closed = later(caller, method, wait=True)
    caller.wait_for_load(running=1, waiting=1)
    full = later(caller, method, wait=True)
    assert error_in(full.exception()).category == pb.ERROR_CATEGORY_BUSY
    assert caller.Tokenize(model="greeter", text="Hi").tokens  # a waiting call holds no lane
    closed.cancel()
    caller.wait_for_load(running=1)

    token = caller.CreateCancelToken().cancel_token
    cancelled = later(caller, method, wait=True, cancel_token=token)
    caller.wait_for_load(running=1, waiting=1)
    caller.Cancel(cancel_token=token)
    assert error_in(cancelled.exception()).category == pb.ERROR_CATEGORY_RUNTIME_ENDED

    patient = later(caller, method, wait=True)
    caller.wait_for_load(running=1, waiting=1)
    running.cancel()
    assert patient.result().input_tokens > 0


def test_closing_a_call_stops_its_work(start, endless):
    caller = start(endless)
    request = pb.ScoreRequest(prompt={"text": "a" * 130_000}, continuations=["a"])
    scoring = Edge0Stub(caller.channel).Score.future(request)
    caller.wait_for_load(running=1)
    scoring.cancel()
    caller.wait_for_load(running=0)
    again = caller.CountTokens(prompt=request.prompt, session=caller.CreateSession().session)
    assert again.reused_tokens < 100_000


def test_a_call_with_another_turns_token_leaves_that_turn_alone(caller):
    running, token = caller.start(model="endless")
    refused = later(caller, "Score", wait=True, cancel_token=token)
    assert error_in(refused.exception()).field == "cancel_token"
    wait_until(lambda: caller.Status().requests.held_bytes < 40)
    assert caller.Cancel(cancel_token=token).state == pb.CANCEL_STATE_RUNNING
    running.cancel()
