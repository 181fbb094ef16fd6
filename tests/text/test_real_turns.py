"""Published models really call tools and keep to constraints."""

import json
import re

import jsonschema
import pytest

import edge0
from edge0.text import ChatInput, Role, TextMessage, ToolCall, ToolChoice, ToolChoiceMode
from tests.text.toy import TOOLS, WEATHER, returned, user

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(600)]

CITY = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 30},
        "population": {"type": "integer", "minimum": 0, "maximum": 10**8},
        "size": {"enum": ["small", "large"]},
    },
    "required": ["name", "population", "size"],
    "additionalProperties": False,
}


@pytest.fixture(
    scope="module",
    params=[
        "ibm-granite/granite-3.1-1b-a400m-instruct",
        pytest.param("HuggingFaceTB/SmolLM3-3B", marks=pytest.mark.slow),
    ],
)
def runtime(request, real_model):
    with edge0.Runtime(edge0.RuntimeOptions()) as runtime:
        runtime.load_model(real_model(request.param), edge0.LoadOverrides(context=2048))
        yield runtime


def generate(runtime, chat_input, **settings):
    usual = {"temperature": 0, "max_tokens": 100, "thinking": False, "template_date": "2027-01-02"}
    return runtime.generate(chat_input, edge0.GenerationOverrides(**usual | settings))


def test_a_tool_round_trip_with_a_system_message_reuses_the_call(runtime):
    messages = [
        TextMessage(Role.SYSTEM, "You are a lab assistant."),
        user("What is the weather in Oslo?"),
    ]
    first = generate(runtime, ChatInput(messages, TOOLS))
    [call] = first.tool_calls
    assert (call.name, json.loads(call.arguments_json)["city"]) == ("weather", "Oslo")

    result = TextMessage(Role.TOOL, '{"sky": "rain", "celsius": 17}', tool_call_id=call.id)
    second = generate(runtime, ChatInput([*messages, returned(first), result], TOOLS))
    assert second.reused_tokens >= first.input_tokens + first.generated_tokens - 1
    assert "17" in second.text


def test_a_round_trip_reuses_the_reasoning_and_the_call(runtime):
    if not runtime.model().describe().thinking_supported:
        pytest.skip("this model does not think")
    messages = [
        TextMessage(Role.SYSTEM, "You are a lab assistant."),
        user("What is the weather in Oslo?"),
    ]
    first = generate(runtime, ChatInput(messages, TOOLS), thinking=True, max_tokens=600)
    assert first.reasoning
    results = [TextMessage(Role.TOOL, "rain", tool_call_id=call.id) for call in first.tool_calls]
    following = ChatInput([*messages, returned(first), *results], TOOLS)
    second = generate(runtime, following, thinking=True, max_tokens=1)
    assert second.reused_tokens >= first.input_tokens + first.generated_tokens - 1


def test_results_in_another_order_go_to_the_right_calls(runtime):
    calls = [ToolCall(city, "weather", f'{{"city": "{city}"}}') for city in ("Oslo", "Rome")]
    asked = [
        user("How warm is it in Oslo and in Rome?"),
        TextMessage(Role.ASSISTANT, "", "", calls),
    ]
    oslo = TextMessage(Role.TOOL, '{"celsius": 3}', tool_call_id="Oslo")
    rome = TextMessage(Role.TOOL, '{"celsius": 27}', tool_call_id="Rome")
    text = generate(runtime, ChatInput([*asked, rome, oslo], TOOLS), max_tokens=60).text
    assert re.search(r"Oslo\D*3\b", text)
    assert re.search(r"Rome\D*27", text)


def test_a_forced_call_fits_its_schema(runtime):
    choice = ToolChoice(ToolChoiceMode.FUNCTION, "weather")
    [call] = generate(runtime, ChatInput([user("Tell me a joke.")], TOOLS, choice)).tool_calls
    jsonschema.validate(json.loads(call.arguments_json), json.loads(WEATHER.parameters_json))


@pytest.mark.parametrize("seed", range(4))
def test_sampled_answers_fit_their_schema(runtime, seed):
    thinking = runtime.model().describe().thinking_supported
    result = generate(
        runtime,
        ChatInput([user("Describe a city in JSON.")]),
        json_schema=json.dumps(CITY),
        temperature=1.0,
        seed=seed,
        thinking=thinking,
        thinking_budget=12 if thinking else None,
    )
    jsonschema.validate(json.loads(result.text), CITY)
    assert bool(result.reasoning) == thinking


def test_optional_keys_are_kept_in_the_order_that_the_model_likes(runtime):
    schema = {"properties": {"to": {"type": "string"}, "from": {"type": "string"}}}
    question = user("A flight from Oslo to Rome. Give JSON with the keys from and to.")
    result = generate(runtime, ChatInput([question]), json_schema=json.dumps(schema))
    assert json.loads(result.text) == {"from": "Oslo", "to": "Rome"}
