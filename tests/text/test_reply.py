"""Tokens in, events out."""

import random
from dataclasses import replace

import pytest

from edge0.errors import InvalidArgumentError
from edge0.text import OutputKind, OutputRules, Role, TextMessage, ToolCall
from tests.text.toy import TOOLS, Toy, joined, returned, user


def byte_tokens(toy, data):
    return [toy.ids[bytes([byte])] for byte in data]


def test_a_character_spread_over_tokens_is_delivered_whole():
    toy = Toy()
    reply = toy.reply()
    fed = [reply.feed(token) for token in byte_tokens(toy, b" \xf0\x9f\xa6\x80")]
    assert [joined(events, OutputKind.ANSWER) for events in fed] == [" ", "", "", "", "🦀"]


def test_stray_and_cut_bytes_become_replacement_characters():
    toy = Toy()
    assert toy.say(byte_tokens(toy, b"a\xffb\xf0\x9f"))[0].text == "a\ufffdb\ufffd"
    for seed in range(50):
        data = random.Random(seed).randbytes(24)
        assert toy.say(byte_tokens(toy, data))[0].text == data.decode(errors="replace")


def test_special_and_padding_tokens_give_no_text():
    toy = Toy()
    tokens = [*toy.tokens("a<|im_start|><code>b"), toy.tokenizer.size + 5, toy.end]
    assert toy.say(tokens)[0].text == "a<code>b"


def test_a_stop_string_ends_the_turn_at_once():
    toy = Toy()
    reply = toy.reply(OutputRules(stop=["b"]))
    done = [(reply.feed(token), reply.done)[1] for token in toy.tokens("ab")]
    assert (done, reply.text, reply.matched_stop) == ([False, True], "a", "b")


@pytest.mark.parametrize(
    ("template", "thinking", "output", "reasoning", "text"),
    [
        ("opens", True, "x\n</think>\n\ny", "x", "y"),
        ("opens", False, "x</think>y", "", "x</think>y"),
        ("switch", True, "<think>x</think>y", "x", "y"),
        ("switch", False, "<think>x</think>y", "", "<think>x</think>y"),
    ],
)
def test_the_prompt_decides_where_reasoning_starts(template, thinking, output, reasoning, text):
    reply, _ = Toy(template).say(output, thinking=thinking)
    assert (reply.reasoning, reply.text) == (reasoning, text)


def test_a_template_that_always_opens_thinking_is_closed_when_it_is_off():
    assert Toy("opens").render().text.endswith("<think>\n\n</think>\n\n")


ARGUMENTS = '{"z":3,"a":9007199254740993}'


def test_an_edited_reply_renders_as_edited():
    toy = Toy("tagged")
    reply, _ = toy.say("<think>Hm.</think><code>", thinking=True)
    edited = replace(returned(reply), content="<code>!")
    prompt = toy.render(user("Hi"), edited, user("Go on"), thinking=True)
    assert "<think>\nHm.\n</think>\n\n<code>!<|im_end|>" in prompt.text
    assert "<code>" not in toy.controls(prompt.tokens)


@pytest.mark.parametrize(
    ("template", "written"),
    [
        ("list", f'<|tool_call|>[{{"name": "weather", "arguments": {ARGUMENTS}}}]'),
        ("tagged", f'<tool_call>\n{{"name": "weather", "arguments": {ARGUMENTS}}}\n</tool_call>'),
    ],
)
def test_calls_from_another_server_are_shown_though_the_template_drops_them(template, written):
    call = TextMessage(Role.ASSISTANT, tool_calls=[ToolCall("1", "weather", ARGUMENTS)])
    result = TextMessage(Role.TOOL, "rain", tool_call_id="1")
    prompt = Toy(template).render(user("Hi"), call, result, tools=TOOLS)
    assert f"assistant\n{written}<|im_end|>" in prompt.text


@pytest.mark.parametrize(
    ("rules", "field"),
    [
        ({"stop": [""]}, "stop"),
        ({"stop": "END"}, "stop"),
        ({"stop": ["a"] * 65}, "stop"),
        ({"stop": ["a" * 257]}, "stop"),
        ({"thinking_budget": -1}, "thinking_budget"),
        ({"json_schema": "{"}, "json_schema"),
        ({"json_schema": "[]"}, "json_schema"),
        ({"json_schema": '{"a":' * 5000 + "1" + "}" * 5000}, "json_schema"),
        ({"json_schema": "{}", "regex": "a"}, "json_schema"),
        ({"regex": "a" * 200_000}, "regex"),
    ],
)
def test_bad_rules_are_refused_by_field(rules, field):
    with pytest.raises(InvalidArgumentError, match=field) as refusal:
        OutputRules(**rules)
    assert refusal.value.field == field
