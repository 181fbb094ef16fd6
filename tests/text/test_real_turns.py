"""Published models really call tools and keep to constraints."""

import json

import jsonschema
import pytest

import edge0
from edge0.text import ChatInput, Role, TextMessage, ToolChoice, ToolChoiceMode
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
    settings = {"temperature": 0, "max_tokens": 100, "thinking": False} | settings
    return runtime.generate(chat_input, edge0.GenerationOverrides(**settings))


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
