import json
from typing import Literal

import openai
import pydantic
import pytest

from edge0_client import edge0_pb2 as pb
from tests.http.clients import CHAT, DEVICE, HI

TOOLS = [{"type": "function", "function": {"name": "battery", "parameters": DEVICE}}]


@pytest.fixture(params=["whole", "streamed"])
def ask(request):
    """Gives the completion, which for a stream the SDK has put together."""

    def ask(clients, **fields):
        fields = {"model": "", "messages": HI} | fields
        completions = clients.openai.chat.completions
        if request.param == "whole":
            return completions.create(**fields)
        with completions.stream(**fields, stream_options={"include_usage": True}) as stream:
            return stream.until_done().current_completion_snapshot

    return ask


def test_an_answer_comes_with_its_usage(start, greeter, ask):
    clients = start(greeter)
    first, second = ask(clients, model="greeter"), ask(clients)
    [choice] = first.choices
    assert (choice.message.content, choice.finish_reason) == ("Hello, wörld", "stop")
    assert (choice.message.role, choice.logprobs, first.model) == ("assistant", None, "greeter")
    size = clients.grpc.ask().input_tokens
    assert (first.usage.prompt_tokens, first.usage.completion_tokens) == (size, 4)
    assert first.usage.total_tokens == size + 4
    assert first.usage.prompt_tokens_details.cached_tokens == 0
    assert second.usage.prompt_tokens_details.cached_tokens == size - 1


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({"max_tokens": 2}, ("Hello,", "length")),
        ({"max_tokens": 3, "max_completion_tokens": 1}, ("Hello", "length")),
        ({"stop": "wö"}, ("Hello, ", "stop")),
    ],
)
def test_an_answer_ends_where_it_is_told_to(start, greeter, ask, fields, ending):
    [choice] = ask(start(greeter), **fields).choices
    assert (choice.message.content, choice.finish_reason) == ending


def test_tokens_and_logprobs_are_those_of_grpc(start, tiny_model, ask):
    clients = start(tiny_model("llama"))
    settings = {"temperature": 1.3, "top_p": 0.9, "presence_penalty": 0.5, "max_tokens": 24}
    settings |= {"logprobs": True, "top_logprobs": 3}
    more = {"top_k": 50, "min_p": 0.01, "repetition_penalty": 1.1}
    answer = ask(clients, **settings, seed=7, n=2, logit_bias={"70": 2}, extra_body=more)
    for seed, choice in zip((7, 8), answer.choices, strict=True):
        overrides = settings | more | {"seed": seed, "logit_bias": {70: 2}}
        responses = list(clients.grpc.stream(overrides=overrides))
        expected = [each.event.logprob for each in responses if each.event.HasField("logprob")]
        assert choice.message.content == responses[-1].result.value.text
        assert [
            [(bytes(each.bytes), each.logprob) for each in (entry, *entry.top_logprobs)]
            for entry in choice.logprobs.content
        ] == [[(each.bytes, each.logprob) for each in (entry, *entry.top)] for entry in expected]
    assert answer.choices[0].message.content != answer.choices[1].message.content


def test_calls_go_out_and_their_results_come_back(start, caller, ask, received):
    clients = start(caller)
    [choice] = ask(clients, tools=TOOLS).choices
    calls = choice.message.tool_calls
    assert choice.finish_reason == "tool_calls"
    assert [json.loads(call.function.arguments)["device"] for call in calls] == ["a", "b"]
    results = [{"role": "tool", "tool_call_id": call.id, "content": "41"} for call in calls]
    history = [*HI, choice.message.model_dump(), *results]
    assert ask(clients, tools=TOOLS, messages=history).choices[0].message.content == "Full"
    _, reply, *answers = received[-1].input.messages
    ids = [call.id for call in calls]
    assert [call.id for call in reply.tool_calls] == [each.tool_call_id for each in answers] == ids


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        ({"parallel_tool_calls": False}, 1),
        ({"tool_choice": {"type": "function", "function": {"name": "battery"}}}, 1),
        ({"tool_choice": "required"}, 2),
        ({"tool_choice": "none"}, 0),
    ],
)
def test_the_choice_of_tool_holds(start, caller, ask, fields, count):
    [choice] = ask(start(caller), tools=TOOLS, **fields).choices
    assert len(choice.message.tool_calls or ()) == count


def test_a_call_that_is_cut_short_is_not_sent(start, caller, ask):
    [choice] = ask(start(caller), tools=TOOLS, max_tokens=2).choices
    assert (len(choice.message.tool_calls), choice.finish_reason) == (1, "length")


@pytest.mark.parametrize(
    "fields", [{"reasoning_effort": "low"}, {"chat_template_kwargs": {"enable_thinking": True}}]
)
def test_reasoning_is_apart_from_the_answer(start, thinker, ask, fields):
    message = ask(start(thinker), extra_body=fields).choices[0].message
    assert (message.reasoning_content, message.content) == ("Hmm.", "Yes!!")


def test_a_model_that_can_think_does_unless_told_not_to(start, thinker, ask):
    clients = start(thinker)
    messages = [ask(clients, **f).choices[0].message for f in ({}, {"reasoning_effort": "none"})]
    assert [getattr(each, "reasoning_content", None) for each in messages] == ["Hmm.", None]


def test_a_typed_answer_parses(start, tiny_model):
    class Link(pydantic.BaseModel):
        state: Literal["up", "down"]

    completions = start(tiny_model("llama")).openai.chat.completions
    answer = completions.parse(model="llama", messages=HI, response_format=Link, seed=1)
    assert answer.choices[0].message.parsed.state in ("up", "down")


def test_the_request_is_the_one_that_grpc_would_get(start, thinker, received):
    schema = '{"const": 123456789012345678901234567890.10}'
    parts = [{"type": "text", "text": each, "cache_control": {}} for each in "ab"]
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": parts, "name": "ann"},
        {"role": "assistant", "content": "So", "reasoning_content": "Hm", "audio": None},
    ]
    body = {
        "messages": messages,
        "continue_final_message": True,
        "seed": -1,
        "stop": None,
        "chat_template_kwargs": {"tone": "dry"},
        "reasoning_effort": "none",
        "cache_prompt": False,
        "ignore_eos": True,
        "max_tokens": 1,
        "user": "u",
        "store": True,
        "modalities": ["text"],
        "audio": None,
        "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": "S"}},
    }
    start(thinker).send(CHAT, b"\xef\xbb\xbf" + json.dumps(body).replace('"S"', schema).encode())
    chat = {
        "messages": [
            {"role": "ROLE_SYSTEM", "content": "Be brief."},
            {"role": "ROLE_USER", "content": "a\nb"},
            {"role": "ROLE_ASSISTANT", "content": "So", "reasoning_content": "Hm"},
        ],
        "tool_choice": {"mode": "TOOL_CHOICE_MODE_AUTOMATIC"},
        "continue_final_message": True,
        "template_variables_json": '{"tone":"dry"}',
    }
    overrides = {"seed": 2**64 - 1, "thinking": False, "reuse": False, "logprobs": False}
    overrides |= {"ignore_end_of_generation": True, "max_tokens": 1, "json_schema": schema}
    assert received == [pb.GenerateRequest(input=chat, overrides=overrides, wait=True)]


def test_a_refusal_has_its_status_even_for_a_stream(start, greeter, ask):
    clients = start(greeter, context=256)
    with pytest.raises(openai.NotFoundError, match="greeter") as caught:
        ask(clients, model="gpt-4o")
    assert caught.value.code == "model_not_found"
    with pytest.raises(openai.BadRequestError) as caught:
        ask(clients, messages=[{"role": "user", "content": "x" * 300}])
    assert caught.value.code == "context_length_exceeded"
    with pytest.raises(openai.BadRequestError) as caught:
        ask(clients, top_p=7)
    assert (caught.value.type, caught.value.param) == ("invalid_request_error", "top_p")


def test_alternatives_imply_logprobs_as_over_grpc(start, greeter, ask):
    [choice] = ask(start(greeter), top_logprobs=2, max_tokens=2).choices
    found = [(each.token, len(each.top_logprobs)) for each in choice.logprobs.content]
    assert found == [("Hello", 2), (",", 2)]
