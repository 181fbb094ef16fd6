"""Raw prompts, continued messages, scores, choices, embeddings and ranks."""

import asyncio
import math

import pytest

import edge0_client
from edge0_client import AsyncClient, RawPrompt
from edge0_client import edge0_pb2 as pb
from edge0_client.choices import probabilities
from tests.support.scripted_model import END_TOKEN, PLAIN_TEMPLATE, scripted_model
from tests.support.serving import serve


def test_a_raw_prompt_is_text_or_tokens(connect, model):
    client = connect(model)
    assert list(client.stream("Once", max_tokens=1).text_stream) == ["Hello"]
    for prompt, length in (
        ("<|im_end|>", 10),
        (RawPrompt(text="<|im_end|>", parse_special=True), 1),
        ([END_TOKEN, 65], 2),
    ):
        result = client.complete(prompt)
        assert (result.text, result.input_tokens) == ("Hello there.", length)


def test_a_continued_message_stays_one_message(connect, model):
    chat = connect(model).chat()
    chat.send("Hi", max_tokens=1)
    assert chat.render(continue_final_message=True).text.endswith("assistant\nHello")
    result = chat.send(continue_final_message=True)
    assert [message.content for message in chat.messages] == ["Hi", "Hello" + result.text]


def test_variables_and_effort_reach_the_template(connect, tmp_path):
    template = "{{ lab }} {{ reasoning_effort }} " + PLAIN_TEMPLATE
    client = connect(scripted_model(tmp_path / "m.gguf", ["a"], template=template))
    chat = client.chat(template_variables={"lab": "B12"}, reasoning_effort="low")
    assert chat.render("Hi").text.startswith("B12 low")


def test_choices_follow_the_scores_and_leave_no_trace(connect, tiny_model):
    chat = connect(tiny_model("llama")).chat("Be brief.")
    one, ten, two = (math.exp(each.logprob) for each in chat.score("Hi", ["1", "10", "2"]).scores)
    total = one + two
    expected = {"1": (one - ten) / total, "10": ten / total, "2": two / total}
    assert chat.choose("Hi", ["1", "10", "2"]) == pytest.approx(expected, rel=1e-9)
    assert len(chat.messages) == 1


@pytest.mark.parametrize("offset", [0, -2000])
def test_an_answer_counts_for_the_longest_option_that_it_begins_with(offset):
    given = {(1, 2, 3): 0.1, (1,): 0.6, (1, 2): 0.3, (1, 4, 5): 0.25, (2,): 0.2}
    scores = [
        pb.ContinuationScore(logprob=math.log(share) + offset, tokens=[{"token": t} for t in run])
        for run, share in given.items()
    ]
    assert probabilities(scores) == pytest.approx([p / 0.8 for p in (0.1, 0.05, 0.2, 0.25, 0.2)])


def test_slips_are_refused_by_name(tmp_path):
    client = edge0_client.Client(f"unix:{tmp_path}/nobody")
    for call, field in (
        (lambda: client.embed("one text"), "texts"),
        (lambda: client.rerank("query", "one text"), "documents"),
        (lambda: client.score("a", "one text"), "continuations"),
        (lambda: client.complete(b"bytes"), "prompt"),
        (lambda: client.complete("a", trim=True), "trim"),
        (lambda: client.chat().choose("a", "yes"), "options"),
        (lambda: client.chat().choose("a", ["yes", "yes"]), "options"),
        (lambda: client.chat().choose("a", ["yes", ""]), "options"),
        (lambda: client.chat().send("a", template_variables={"a": {1}}), "template_variables"),
    ):
        with pytest.raises(edge0_client.InvalidArgumentError) as caught:
            call()
        assert caught.value.field == field


def test_both_clients_embed_rerank_and_score_on_one_server(tiny_model):
    texts = ["the link is down", "fine"]

    async def ask(address):
        async with AsyncClient(address) as client:
            return await asyncio.gather(
                client.embed(iter(texts)), client.rerank("link", texts), client.score("a", texts)
            )

    with serve(*map(tiny_model, ("bert", "bert_reranker", "llama"))) as server:
        vectors, ranks, scored = asyncio.run(ask(server.address))
        assert vectors == list(map(list, server.runtime.embed(texts).embeddings))
        assert tuple(ranks) == server.runtime.rerank("link", texts).scores
        with edge0_client.Client(server.address) as client:
            assert (client.embed(texts), client.rerank("link", texts)) == (vectors, ranks)
            assert client.score("a", texts).scores == scored.scores
        assert [b"".join(t.bytes for t in each.tokens).decode() for each in scored.scores] == texts
