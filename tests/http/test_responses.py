import json
from typing import Literal

import pydantic
import pytest

from edge0_client import edge0_pb2 as pb
from tests.http.clients import DEVICE, HI
from tests.support.scripted_model import scripted_model

TOOLS = [{"type": "function", "name": "battery", "parameters": DEVICE, "strict": False}]


@pytest.fixture(params=["whole", "streamed"])
def ask(request):
    def ask(clients, **fields):
        fields = {"model": "", "input": "Hi"} | fields
        if request.param == "whole":
            return clients.openai.responses.create(**fields)
        with clients.openai.responses.stream(**fields) as stream:
            events = list(stream)
        response = events[-1].response
        assert [event.sequence_number for event in events] == list(range(len(events)))
        assert events[-1].type == f"response.{response.status}"
        assert deltas(events, "output_text") == response.output_text
        calls = [item for item in response.output if item.type == "function_call"]
        assert deltas(events, "function_call_arguments") == "".join(c.arguments for c in calls)
        done = [event.item.id for event in events if event.type == "response.output_item.done"]
        assert done == [item.id for item in response.output]
        return response

    return ask


def deltas(events, kind):
    return "".join(event.delta for event in events if event.type == f"response.{kind}.delta")


def test_an_answer_comes_with_its_usage(start, greeter, ask):
    clients = start(greeter)
    size = clients.grpc.ask().input_tokens
    response = ask(clients)
    assert (response.output_text, response.status) == ("Hello, wörld", "completed")
    usage = response.usage
    assert (usage.input_tokens, usage.output_tokens, usage.total_tokens) == (size, 4, size + 4)
    assert usage.input_tokens_details.cached_tokens == size - 1


def test_a_cut_answer_is_incomplete(start, greeter, ask):
    response = ask(start(greeter), max_output_tokens=2)
    assert (response.output_text, response.output[0].status) == ("Hello,", "incomplete")
    assert response.incomplete_details.reason == "max_output_tokens"


def test_tokens_and_logprobs_are_those_of_grpc(start, tiny_model, ask):
    clients = start(tiny_model("llama"))
    settings = {"seed": 3, "regex": "[a-z]{40}"}
    response = ask(clients, max_output_tokens=8, top_logprobs=2, extra_body=settings)
    overrides = settings | {"max_tokens": 8, "logprobs": True}
    responses = list(clients.grpc.stream(overrides=overrides))
    expected = [each.event.logprob for each in responses if each.event.HasField("logprob")]
    found = response.output[0].content[0].logprobs
    assert response.output_text == responses[-1].result.value.text
    assert [(bytes(e.bytes), e.logprob) for e in found] == [(e.bytes, e.logprob) for e in expected]
    assert {len(each.top_logprobs) for each in found} == {2}


def test_calls_go_out_and_their_results_come_back(start, caller, ask, received):
    clients = start(caller)
    calls = ask(clients, tools=TOOLS).output
    assert [json.loads(call.arguments)["device"] for call in calls] == ["a", "b"]
    results = [{"type": "function_call_output", "call_id": c.call_id, "output": "1"} for c in calls]
    assert ask(clients, tools=TOOLS, input=[*HI, *calls, *results]).output_text == "Full"
    _, reply, *answers = received[-1].input.messages
    ids = [call.call_id for call in calls]
    assert [call.id for call in reply.tool_calls] == [each.tool_call_id for each in answers] == ids


def test_reasoning_is_an_item_that_can_be_sent_back(start, thinker, ask, received):
    clients = start(thinker)
    response = ask(clients, reasoning={"effort": "high", "summary": "auto"})
    assert (response.output[0].content[0].text, response.output_text) == ("Hmm.", "Yes!!")
    assert response.usage.output_tokens_details.reasoning_tokens == len("Hmm.")
    assert received[-1].overrides.reasoning_effort == "high"
    history = [{"role": "developer", "content": "B"}, *HI, *response.output, *HI]
    ask(clients, instructions="A", input=history)
    assert list(received[-1].input.messages) == [
        pb.TextMessage(role="ROLE_SYSTEM", content="A\nB"),
        pb.TextMessage(role="ROLE_USER", content="Hi"),
        pb.TextMessage(role="ROLE_ASSISTANT", content="Yes!!", reasoning_content="Hmm."),
        pb.TextMessage(role="ROLE_USER", content="Hi"),
    ]


def test_a_typed_answer_parses(start, tiny_model):
    class Link(pydantic.BaseModel):
        state: Literal["up", "down"]

    responses = start(tiny_model("llama")).openai.responses
    answer = responses.parse(model="llama", input="Hi", text_format=Link)
    assert answer.output_parsed.state in ("up", "down")


def test_an_echoed_schema_does_not_break_an_event_into_lines(start, caller):
    body = json.dumps({"input": "Hi", "tools": TOOLS, "stream": True}, indent=2).encode()
    events = start(caller).send("/v1/responses", body).events
    assert events[-1]["response"]["tools"][0]["parameters"] == DEVICE


@pytest.mark.parametrize("answer", [["Yes", "!"], [" Yes", "!"], ["t", "!"], [b"\xc3", b"\xa9"]])
def test_an_answer_has_no_logprobs_of_the_reasoning_before_it(start, tmp_path, ask, answer):
    model = scripted_model(tmp_path / "m.gguf", ["<think>", "Hm", "</think>", "\n\n", *answer])
    found = ask(start(model), top_logprobs=1).output[1].content[0].logprobs
    expected = [each.encode() if isinstance(each, str) else each for each in answer]
    assert [bytes(each.bytes) for each in found] == expected
