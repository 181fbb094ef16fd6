import json

import jsonschema
import pytest

import edge0
from edge0 import ChatInput, LoadOverrides, OutputKind, Role, StopReason, TextMessage
from edge0 import GenerationOverrides as Overrides
from tests.engine.helpers import reply, trace, user

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(900)]  # a first run converts the models

GRANITE = ("ibm-granite/granite-3.1-1b-a400m-instruct", "Q8_0")
SMOLLM2 = ("HuggingFaceTB/SmolLM2-135M-Instruct", "Q8_0")
SMOLLM3 = ("HuggingFaceTB/SmolLM3-3B", "Q4_K_M")


def record(**properties):
    required = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **required}


NAME = {"type": "string", "minLength": 1, "maxLength": 12}
SCHEMAS = [
    record(city=NAME, people={"type": "integer", "minimum": 1, "maximum": 10**8}),
    record(mood={"enum": ["good", "bad"]}, sure={"type": "boolean"}),
    record(code={"type": "string", "pattern": "^[A-Z]{2}-[0-9]{3}$"}),
    {"type": "array", "items": {"anyOf": [record(name=NAME), {"type": "null"}]}, "maxItems": 2},
]
WEATHER = edge0.Tool(
    "get_weather", "Get the current weather in a city", json.dumps(record(city={"type": "string"}))
)


@pytest.fixture
def load(open_runtime, real_model):
    runtime = open_runtime(threads=None, memory_budget_bytes=4 << 30)
    return lambda name: runtime.load_model(real_model(*name), LoadOverrides(context=2048))


@pytest.mark.slow
def test_smollm3_thinks_and_then_answers(load):
    session, events = load(SMOLLM3).create_session(Overrides(temperature=0)), []
    question = [user("What is 2 + 3? Be brief.")]
    result = session.generate(question, Overrides(max_tokens=500), receiver=events.append)
    assert result.stop_reason is StopReason.END_OF_GENERATION
    assert len(result.reasoning) > 20
    assert "5" in result.text
    assert "think>" not in result.reasoning + result.text
    kinds = [event.kind for event in events]
    assert kinds == sorted(kinds, key=[OutputKind.REASONING, OutputKind.ANSWER].index)
    following = session.count_tokens([*question, reply(result), user("And 3 + 4?")])
    assert following.computed_tokens < 30

    settings = Overrides(json_schema=json.dumps(SCHEMAS[1]), thinking_budget=12, max_tokens=160)
    constrained = session.generate(question, settings)
    assert constrained.reasoning
    assert constrained.stop_reason is StopReason.END_OF_GENERATION
    jsonschema.validate(json.loads(constrained.text), SCHEMAS[1])


@pytest.mark.parametrize(
    "name", [GRANITE, pytest.param(SMOLLM3, marks=pytest.mark.slow)], ids=["granite", "smollm3"]
)
def test_a_tool_round_trip_computes_little_more_than_the_result(load, name):
    model, settings = load(name), Overrides(temperature=0, thinking=False, max_tokens=80)
    question = user("What is the weather in Paris right now?")
    first = model.generate(ChatInput([question], [WEATHER]), settings)
    assert first.stop_reason is StopReason.TOOL_CALLS
    [call] = first.tool_calls
    assert (call.name, json.loads(call.arguments_json)) == ("get_weather", {"city": "Paris"})
    outcome = TextMessage(Role.TOOL, '{"celsius": 17, "sky": "cloudy"}', tool_call_id=call.id)
    second = model.generate(ChatInput([question, reply(first), outcome], [WEATHER]), settings)
    assert "17" in second.text
    assert second.computed_tokens <= len(model.tokenize(outcome.content)) + 20


@pytest.mark.parametrize("schema", SCHEMAS)
def test_constrained_answers_validate(load, schema):
    model, ended = load(SMOLLM2), 0
    for seed in range(10):
        settings = Overrides(
            json_schema=json.dumps(schema), seed=seed, temperature=1, max_tokens=80
        )
        result = model.generate([user("Describe a city, as JSON.")], settings)
        if result.stop_reason is not StopReason.LENGTH:
            jsonschema.validate(json.loads(result.text), schema)
            ended += 1
    assert ended >= 8


def test_drafts_copy_code_and_change_nothing(load):
    code = (
        "def mean_and_spread(values):\n    total = sum(values)\n    mean = total / len(values)\n"
        "    squares = [(value - mean) ** 2 for value in values]\n"
        "    return mean, (sum(squares) / (len(values) - 1)) ** 0.5\n"
    )
    model, request = load(GRANITE), [user(f"Rename `total` to `amount`. Code only.\n\n{code}")]
    settings = {"temperature": 0, "max_tokens": 70, "logprobs": True}
    result, tokens = trace(model, request, Overrides(**settings))
    assert tokens == trace(model, request, Overrides(speculation=False, **settings))[1]
    assert result.speculation.accepted > result.generated_tokens / 3
