"""Once a call has begun, the model can write only one that fits, in any usual spelling."""

import json
import re

import jsonschema
import pytest

from benchmarks.peer import source_tree
from edge0.errors import InvalidArgumentError
from edge0.native import Gguf
from edge0.text import (
    OutputKind,
    OutputRules,
    Role,
    TextMessage,
    Tool,
    ToolCall,
    ToolChoice,
    ToolChoiceMode,
)
from tests.text.babble import WORDS, allowed, babble, can_say
from tests.text.toy import TAGS, TEMPLATES, TOOLS, Toy, user

END = "<|im_end|>"
CHOICES = [ToolChoice(ToolChoiceMode.AUTOMATIC), ToolChoice(ToolChoiceMode.REQUIRED)]
OSLO = '{"name": "weather", "arguments": {"days": 2, "city": "Oslo"}}'
XML_OSLO = (
    "<function=weather>\n<parameter=days>\n2\n</parameter>\n"
    "<parameter=city>\nOslo\n</parameter>\n</function>"
)
SCHEMAS = {
    f"tool{number}": {
        "type": "object",
        "properties": {
            f"key{number}": {"type": "integer", "minimum": number, "maximum": 30},
            "day": {"type": ["string", "null"], "format": "date"},
            "tags": {"type": "array", "items": {"enum": ["a", "b"]}, "uniqueItems": True},
        },
        "required": [f"key{number}"],
    }
    for number in range(23)
}


def tool(**properties):
    return Tool("f", "", json.dumps({"properties": properties, "required": list(properties)}))


def arguments(reply):
    return [json.loads(call.arguments_json) for call in reply.tool_calls]


@pytest.mark.parametrize("tags", [TAGS, ()])
@pytest.mark.parametrize(
    ("form", "beginning"),
    [
        ("tagged", "Wait.\n<tool_call>"),
        ("tagged", "Wait. <tool_call> {"),
        ("list", "<|tool_call|>"),
        ("list", "<tool_call>["),
        ("xml", "<tool_call>"),
        ("xml", "Wait. <function=tool7>"),
        ("bare", "<|python_tag|>"),
        ("bare", '{"name": "tool7", "parameters":'),
    ],
)
def test_an_automatic_call_fits_once_it_has_begun(form, beginning, tags):
    toy = Toy(form, words=[*WORDS, ">["], tags=tags)
    tools = [Tool(name, "", json.dumps(schema)) for name, schema in SCHEMAS.items()]
    for seed in range(4):
        reply = toy.reply(tools=tools, parallel_tool_calls=False)
        assert reply.allowed() is None
        assert can_say(toy, reply, beginning)
        [call] = babble(toy, reply, seed).tool_calls
        jsonschema.validate(json.loads(call.arguments_json), SCHEMAS[call.name])


@pytest.mark.parametrize("choice", CHOICES, ids=lambda choice: choice.mode)
@pytest.mark.parametrize(
    ("form", "output"),
    [
        ("tagged", f"<tool_call>\n{OSLO}\n</tool_call>\n<tool_call>{OSLO}</tool_call>\n"),
        ("list", f"<|tool_call|>[{OSLO},{OSLO}]"),
        ("list", f"<tool_call>{OSLO}\n<tool_call> [{OSLO}]"),
        ("bare", f'{OSLO}; {{"type": "function", {OSLO[1:].replace("arguments", "parameters")}'),
        ("xml", f"{XML_OSLO}\n</tool_call>\n<tool_call>\n{XML_OSLO}\n</tool_call>"),
        ("xml", f"<tool_call>{XML_OSLO}</tool_call>".replace("\n", "") * 2),
        ("xml", f"<tool_call>\n{XML_OSLO}\n</tool_call>".replace("\n</par", "</par") * 2),
    ],
)
def test_the_usual_spellings_are_not_masked(form, output, choice):
    toy = Toy(form)
    reply = toy.reply(tools=TOOLS, tool_choice=choice)
    assert can_say(toy, reply, output + END)
    assert (reply.text, arguments(reply)) == ("", [{"days": 2, "city": "Oslo"}] * 2)


def test_the_answer_is_free_around_a_call():
    toy = Toy("tagged")
    reply = toy.reply(tools=TOOLS)
    assert can_say(toy, reply, f"A <tool_call> tag:\n<tool_call>{OSLO}</tool_call> Done.{END}")
    assert (reply.text, len(reply.tool_calls)) == ("A <tool_call> tag:Done.", 1)


@pytest.mark.parametrize("choice", CHOICES, ids=lambda choice: choice.mode)
@pytest.mark.parametrize(
    ("schema", "written", "value", "wrong"),
    [
        ({"type": ["string", "null"]}, "Oslo", "Oslo", None),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "None", None, None),
        ({"enum": ["Oslo", "Rome"]}, "Oslo", "Oslo", "Paris"),
        ({"enum": ["1", "2"]}, "2", "2", "3"),
        ({"type": "string", "format": "date"}, "2030-05-17", "2030-05-17", "May 17"),
        ({"type": ["string", "null"], "format": "date"}, "null", None, "nil"),
        ({"type": "string", "pattern": "^a|b$", "maxLength": 3}, 'x"b', 'x"b', "bax"),
        ({"type": "string", "minLength": 1, "maxLength": 131072}, "a\nb " * 30, "a\nb " * 30, None),
        ({"type": "boolean"}, "True", True, "Yes"),
        ({"type": "boolean"}, "false", False, "0"),
        ({"type": "array", "items": {"type": "string"}}, '["a"]', ["a"], "[a]"),
        (
            {"type": "string"},
            "a</parameter>b\n</parameter>c",
            "a</parameter>b\n</parameter>c",
            None,
        ),
    ],
)
def test_xml_values_are_written_as_the_template_writes_them(schema, written, value, wrong, choice):
    toy = Toy("xml")

    def say(text):
        reply = toy.reply(tools=[*TOOLS, tool(x=schema)], tool_choice=choice)
        call = f"<tool_call>\n<function=f>\n<parameter=x>\n{text}\n</parameter>\n</function>"
        return can_say(toy, reply, f"{call}\n</tool_call>{END}") and arguments(reply)

    assert say(written) == [{"x": value}]
    assert wrong is None or not say(wrong)


@pytest.mark.parametrize("choice", CHOICES, ids=lambda choice: choice.mode)
def test_a_whole_call_may_end_the_reasoning(choice):
    toy = Toy(TEMPLATES["xml"] + "<think>")
    reply = toy.reply(tools=TOOLS, tool_choice=choice, thinking=True)
    assert can_say(toy, reply, "Use <tool_call> now.")
    assert (toy.end in allowed(toy, reply)) == (choice.mode is ToolChoiceMode.AUTOMATIC)
    assert can_say(toy, reply, "\n<tool_call>\n<function=weather>\n")
    assert not can_say(toy, reply, "x")
    assert can_say(
        toy, reply, XML_OSLO.removeprefix("<function=weather>\n") + "\n</tool_call>" + END
    )
    assert (reply.reasoning, reply.text) == ("Use <tool_call> now.", "")
    assert arguments(reply) == [{"days": 2, "city": "Oslo"}]


def test_a_spent_budget_waits_for_a_call_to_end():
    toy = Toy("tagged")
    reply = toy.reply(OutputRules(thinking_budget=40), tools=TOOLS, thinking=True)
    assert can_say(toy, reply, f"<think><tool_call>{OSLO}</tool_call>")
    assert allowed(toy, reply) == toy.tokens("\n")
    assert can_say(toy, reply, f"\n</think>{END}")
    assert len(reply.tool_calls) == 1


@pytest.mark.parametrize("choice", CHOICES, ids=lambda choice: choice.mode)
def test_a_call_that_fails_validation_is_rejected_and_fails_the_turn(choice):
    toy = Toy("tagged")
    reply = toy.reply(tools=[*TOOLS, tool(x={"contains": {"const": 1}})], tool_choice=choice)
    call = '<tool_call>{"name": "f", "arguments": {"x": [2]}}</tool_call>'
    events = [event for token in toy.tokens(call) for event in reply.feed(token)]
    assert (events[-1].kind, events[-1].text) == (OutputKind.TOOL_CALL_REJECTED, call)
    with pytest.raises(InvalidArgumentError, match="call of f does not fit its schema: at #/x"):
        reply.feed(toy.end)
    assert not reply.tool_calls


@pytest.mark.real_model
@pytest.mark.parametrize(
    ("template", "vocabulary"),
    [
        ("Qwen3.5-4B", "qwen35"),
        ("Qwen3-Coder", "qwen2"),
        ("Qwen-Qwen2.5-7B-Instruct", "qwen2"),
        ("meta-llama-Llama-3.1-8B-Instruct", "llama-bpe"),
    ],
)
def test_a_call_as_its_published_template_writes_it_is_allowed_and_read(template, vocabulary):
    header = Gguf(source_tree() / "models" / f"ggml-vocab-{vocabulary}.gguf")
    source = {key: header.value(key) for key in header.keys()}  # noqa: SIM118
    source["tokenizer.chat_template"] = (
        source_tree() / "models" / "templates" / f"{template}.jinja"
    ).read_text()
    toy = Toy.of(source)
    values = {"to": "Tromsø", "day": "2030-05-17", "class": "2", "wait": True, "seats": [{"n": 1}]}
    booking = tool(
        seats={"type": "array", "items": {"properties": {"n": {"type": "integer"}}}},
        wait={"type": "boolean"},
        day={"type": "string", "format": "date"},
        to={"type": ["string", "null"]},
        **{"class": {"enum": ["1", "2"]}},
    )
    tools = [*TOOLS, booking]
    call = TextMessage(Role.ASSISTANT, tool_calls=[ToolCall("1", "f", json.dumps(values))])
    result = TextMessage(Role.TOOL, "Done", tool_call_id="1")
    history = toy.render(user("Hi"), call, result, tools=tools).text
    written = re.search(
        r"(?s)(<tool_call>\n)?(<function=f>|\{\"name\": \"f\", \"[ap]).*?(?=<\|)", history
    )
    for choice in CHOICES:
        reply = toy.reply(tools=tools, tool_choice=choice)
        assert can_say(toy, reply, written[0])
        reply.finish()
        assert arguments(reply) == [values]
