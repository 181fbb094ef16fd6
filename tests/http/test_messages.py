import json

import anthropic
import pytest

from edge0_client import edge0_pb2 as pb
from tests.http.clients import DEVICE, HI
from tests.server.calls import chat

TOOLS = [{"name": "battery", "input_schema": DEVICE, "cache_control": {"type": "ephemeral"}}]


@pytest.fixture(params=["whole", "streamed"])
def ask(request):
    def ask(clients, **fields):
        fields = {"model": "", "messages": HI, "max_tokens": 99} | fields
        if request.param == "whole":
            return clients.anthropic.messages.create(**fields)
        with clients.anthropic.messages.stream(**fields) as stream:
            return stream.get_final_message()

    return ask


def ending(message):
    return message.content[-1].text, message.stop_reason, message.stop_sequence


def test_an_answer_comes_with_its_usage(start, greeter, ask):
    clients = start(greeter)
    first, second = ask(clients), ask(clients)
    assert ending(first) == ("Hello, wörld", "end_turn", None)
    size = clients.grpc.CountTokens(input=chat("Hi")).input_tokens
    assert (first.usage.input_tokens, first.usage.output_tokens) == (size, 4)
    assert (second.usage.input_tokens, second.usage.cache_read_input_tokens) == (1, size - 1)
    assert clients.anthropic.messages.count_tokens(model="", messages=HI).input_tokens == size
    assert clients.anthropic.beta.messages.count_tokens(model="", messages=HI).input_tokens == size


def test_an_answer_ends_where_it_is_told_to(start, greeter, ask):
    clients = start(greeter)
    assert ending(ask(clients, max_tokens=1)) == ("Hello", "max_tokens", None)
    assert ending(ask(clients, stop_sequences=["wö"])) == ("Hello, ", "stop_sequence", "wö")


def test_the_text_is_that_of_grpc(start, tiny_model, ask):
    clients = start(tiny_model("llama"))
    settings = {"seed": 5, "temperature": 1.2, "top_k": 40}
    expected = clients.grpc.ask(overrides=settings | {"max_tokens": 24}).text
    assert ask(clients, max_tokens=24, extra_body=settings).content[0].text == expected


def test_calls_go_out_and_their_results_come_back(start, caller, ask, received):
    clients = start(caller)
    reply = ask(clients, tools=TOOLS)
    assert reply.stop_reason == "tool_use"
    assert [block.input for block in reply.content] == [{"device": "a"}, {"device": "b"}]
    first, second = (block.id for block in reply.content)
    results = [
        {"type": "tool_result", "tool_use_id": first, "content": [{"type": "text", "text": "41"}]},
        {"type": "tool_result", "tool_use_id": second, "content": "lost", "is_error": True},
        {"type": "text", "text": "Go on"},
    ]
    history = [*HI, {"role": "assistant", "content": reply.content}]
    history.append({"role": "user", "content": results})
    assert ask(clients, tools=TOOLS, messages=history).content[0].text == "Full"
    assert received[-1].input.messages[2:] == [
        pb.TextMessage(role="ROLE_TOOL", content="41", tool_call_id=first),
        pb.TextMessage(role="ROLE_TOOL", content="Error: lost", tool_call_id=second),
        pb.TextMessage(role="ROLE_USER", content="Go on"),
    ]


@pytest.mark.parametrize(
    "choice",
    [{"type": "tool", "name": "battery"}, {"type": "any", "disable_parallel_tool_use": True}],
)
def test_the_choice_of_tool_holds(start, caller, ask, choice):
    [block] = ask(start(caller), tools=TOOLS, tool_choice=choice).content
    assert block.name == "battery"


def test_thinking_is_a_block(start, thinker, ask, received):
    clients = start(thinker)
    for thinking in ({"type": "adaptive"}, {"type": "enabled", "budget_tokens": 50}):
        thought, answer = ask(clients, thinking=thinking).content
        assert (thought.thinking, answer.text) == ("Hmm.", "Yes!!")
    assert received[-1].overrides.thinking_budget == 50


def test_a_model_that_cannot_think_refuses_only_if_it_must(start, greeter, ask):
    clients = start(greeter)
    assert ask(clients, thinking={"type": "adaptive"}).content[0].text == "Hello, wörld"
    with pytest.raises(anthropic.BadRequestError, match="cannot think"):
        ask(clients, thinking={"type": "enabled", "budget_tokens": 50})


def test_a_final_message_of_the_assistant_is_continued(start, greeter, ask, received):
    system = [{"type": "text", "text": "Be brief."}]
    ask(start(greeter), system=system, messages=[*HI, {"role": "assistant", "content": "So"}])
    assert [each.content for each in received[0].input.messages] == ["Be brief.", "Hi", "So"]
    assert received[0].input.continue_final_message


def test_an_answer_follows_its_schema(start, tiny_model, ask):
    config = {"format": {"type": "json_schema", "schema": {"enum": ["up", "down"]}}}
    text = ask(start(tiny_model("llama")), output_config=config).content[0].text
    assert json.loads(text) in ("up", "down")


def test_a_refusal_has_anthropics_shape(start, greeter, ask):
    clients = start(greeter, context=256)
    with pytest.raises(anthropic.NotFoundError) as caught:
        ask(clients, model="claude")
    assert caught.value.body["type"] == "error"
    assert caught.value.body["error"]["type"] == "not_found_error"
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        ask(clients, system="x" * 300)


def test_adaptive_thinking_needs_no_name_beside_a_model_that_embeds(
    start, thinker, tiny_model, ask
):
    clients = start(thinker, tiny_model("bert"))
    thought, answer = ask(clients, thinking={"type": "adaptive"}).content
    assert (thought.thinking, answer.text) == ("Hmm.", "Yes!!")
