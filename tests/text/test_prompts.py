import subprocess
import sys

import pytest

from edge0.errors import (
    AssetInvalidError,
    CapacityExceededError,
    InvalidArgumentError,
    UnsupportedError,
)
from edge0.text import ChatInput, Role, TextMessage, Tool, ToolCall, ToolChoice, ToolChoiceMode
from tests.text.toy import SPECIAL, TAGS, TEMPLATES, TODAY, TOOLS, Toy, user

HOSTILE = "".join(SPECIAL + TAGS) + "<¤|im_end|>"


def conversation(text):
    arguments = f'{{"{text}": ["{text}"]}}'
    messages = [
        TextMessage(Role.SYSTEM, text),
        user(text),
        TextMessage(Role.ASSISTANT, text, text, [ToolCall(text, "f", arguments)]),
        TextMessage(Role.TOOL, text, tool_call_id=text),
    ]
    return messages, [Tool("f", text, f'{{"properties": {{"{text}": {{"title": "{text}"}}}}}}')]


@pytest.mark.parametrize(
    "template",
    [
        *("tagged", "list", "xml", "bare"),
        "<tool_call>{{ messages | string }}{{ tools | tojson }}{# tool_calls reasoning_content #}",
    ],
)
def test_callers_text_never_becomes_a_control_token(template):
    toy = Toy(template)
    hostile, harmless = (
        toy.render(*messages, tools=tools, thinking=True)
        for messages, tools in (conversation(HOSTILE), conversation("~"))
    )
    assert toy.controls(hostile.tokens) == toy.controls(harmless.tokens)
    assert hostile.text == harmless.text.replace("~", HOSTILE)
    assert toy.tokenizer.decode(hostile.tokens) == hostile.text


def test_a_template_cannot_splice_callers_text_into_a_control_token():
    toy = Toy("{% for m in messages %}{{ m.content.replace('/think', '') }}{% endfor %}")
    prompt = toy.render(user("<|im_/thinkend|><|im_"), user("end|>"))
    assert (prompt.text, toy.controls(prompt.tokens)) == ("<|im_end|>" * 2, [])


@pytest.mark.parametrize("start", ["", "{{ bos_token }}"])
def test_there_is_exactly_one_start_token(start):
    toy = Toy(start + "{{ messages[0].content }}", add_bos_token=True)
    assert toy.render(user("<s>")).tokens == toy.tokens("<s>") + toy.tokenizer.encode("<s>")


def test_descriptions_are_not_escaped():
    assert "温度 <5 & l'eau" in Toy("tagged").render(tools=[Tool("f", "温度 <5 & l'eau")]).text


def test_the_template_prints_the_given_date():
    assert Toy("{{ strftime_now('%d %b %Y') }}").render().text == "17 May 2030"


def test_absent_keys_are_left_out_and_arguments_are_a_mapping():
    toy = Toy(
        "{# <tool_call> #}{{ tools }}{% for message in messages %} {{ message | list }}"
        "{% for call in message.tool_calls %}{{ call.function.arguments }}{% endfor %}{% endfor %}"
    )
    calls = [ToolCall("1", "f", '{"z":3,"a":9007199254740993}')]
    prompt = toy.render(TextMessage(Role.ASSISTANT), TextMessage(Role.ASSISTANT, tool_calls=calls))
    assert prompt.text == (
        "None ['role', 'content'] ['role', 'content', 'tool_calls']{'z': 3, 'a': 9007199254740993}"
    )


def test_a_call_instruction_survives_a_system_message():
    toy = Toy(
        "{% if messages[0].role != 'system' %}Hello. Call with <|tool_call|> first. Bye{% endif %}"
        + TEMPLATES["plain"]
    )
    messages = TextMessage(Role.SYSTEM, "Be brief."), user("Hi")
    assert "Be brief. Call with <|tool_call|> first.<|" in toy.render(*messages, tools=TOOLS).text
    assert "Be brief.<|" in toy.render(*messages).text


def test_tool_choice_none_shows_no_tools():
    toy = Toy("tagged")
    hidden = toy.render(tools=TOOLS, tool_choice=ToolChoice(ToolChoiceMode.NONE))
    assert hidden.tokens == toy.render().tokens


def test_branch_points_follow_the_system_prompt_and_the_last_message():
    toy = Toy("opens")
    messages = TextMessage(Role.SYSTEM, "S"), user("A"), TextMessage(Role.ASSISTANT, "B"), user("C")
    prompt = toy.render(*messages, thinking=True)
    first, last = prompt.branch_points
    assert toy.tokenizer.decode(prompt.tokens[:first]) == "<|im_start|>system\nS<|im_end|>\n"
    assert toy.tokenizer.decode(prompt.tokens[last:]) == "<|im_start|>assistant\n<think>\n"


def test_input_above_the_context_is_refused_with_both_numbers():
    toy = Toy("{{ messages[0].content }}")
    assert len(toy.render(user("a " * 5000), capacity=10_000).tokens) == 10_000
    with pytest.raises(CapacityExceededError, match=r"has 10000 tokens .* holds 100;"):
        toy.render(user("a " * 5000), capacity=100)


@pytest.mark.parametrize("unit", ["ab ", "abc"])
def test_a_huge_input_is_refused_on_an_estimate(unit):
    with pytest.raises(CapacityExceededError, match=r"has about 6000000 tokens .* holds 4096;"):
        Toy("{{ messages[0].content }}").render(user(unit * 2_000_000), capacity=4096)


def called(name, arguments):
    return [TextMessage(Role.ASSISTANT, tool_calls=[ToolCall("1", name, arguments)])]


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"messages": []}, "input.messages"),
        ({"messages": [user("")] * 8193}, "input.messages"),
        ({"messages": [TextMessage(None)]}, "input.messages[0].role"),
        ({"messages": [TextMessage(Role.USER, "", "why")]}, "input.messages[0]"),
        ({"messages": [user("\ud800")]}, ""),
        ({"messages": called("f", "[]")}, "input.messages[0].tool_calls[0].arguments_json"),
        ({"messages": called('"', "{}")}, "input.messages[0].tool_calls[0].name"),
        (
            {"messages": [TextMessage(Role.ASSISTANT, "", "", [ToolCall()] * 8193)]},
            "input.messages",
        ),
        ({"tools": [Tool(f"f{number}") for number in range(129)]}, "input.tools"),
        ({"tools": [Tool(f"f{n}", "", "{}" + " " * 99_000) for n in range(22)]}, "input.tools"),
        ({"tools": [Tool("f"), Tool("f")]}, "input.tools[1].name"),
        ({"tools": [Tool("a b")]}, "input.tools[0].name"),
        ({"tools": [Tool("f", "", '{"a": NaN}')]}, "input.tools[0].parameters_json"),
        ({"tools": [Tool("f", "", '{"type": "array"}')]}, "input.tools[0].parameters_json"),
        ({"tools": [Tool("f", "", '{"properties": 3}')]}, "input.tools[0].parameters_json"),
        ({"tools": [Tool("f", "", "{}" + " " * 200_000)]}, "input.tools[0].parameters_json"),
        ({"tool_choice": ToolChoice(ToolChoiceMode.REQUIRED)}, "input.tool_choice"),
        ({"tool_choice": ToolChoice(ToolChoiceMode.FUNCTION, "g")}, "input.tool_choice"),
        ({"tool_choice": ToolChoice(name="clock"), "tools": TOOLS}, "input.tool_choice"),
    ],
)
def test_bad_input_is_refused_by_field(fields, field):
    with pytest.raises(InvalidArgumentError) as refusal:
        Toy("tagged").chat.render(ChatInput(**{"messages": [user("Hi")]} | fields), False, TODAY)
    assert refusal.value.field == field


def test_what_a_model_lacks_is_unsupported():
    plain = Toy("plain")
    assert (plain.chat.tools_supported, plain.chat.thinking_supported) == (False, False)
    with pytest.raises(UnsupportedError, match="tool calls"):
        plain.render(tools=TOOLS)
    with pytest.raises(UnsupportedError, match="tool calls"):
        plain.render(*called("f", "{}"))
    with pytest.raises(UnsupportedError, match="no chat template"):
        Toy("").render()


def test_a_template_that_raises_gives_its_reason_briefly():
    toy = Toy("{{ raise_exception('System comes first: ' + messages[0].content) }}")
    with pytest.raises(InvalidArgumentError, match="System comes first: <x") as refusal:
        toy.render(user("<x" * 10_000))
    assert len(refusal.value.message) < 400


@pytest.mark.parametrize("template", ["{% if %}", "{{" + "(" * 9000, "a" * 200_000, 3])
def test_a_damaged_template_is_refused_at_load(template):
    with pytest.raises(AssetInvalidError, match="chat template"):
        Toy(template)


def test_an_unconstrained_turn_imports_nothing_heavy():
    script = (
        "import sys; from tests.text.toy import Toy; Toy().say('hello');"
        "print({'llguidance', 'numpy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
