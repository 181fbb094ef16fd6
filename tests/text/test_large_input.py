"""Input that cannot fit is refused before it is copied, and a prompt leaves nothing behind."""

import gc
import json
import tracemalloc
from contextlib import contextmanager, suppress

import pytest

from edge0.errors import CapacityExceededError, Edge0Error, InvalidArgumentError
from edge0.text import Role, TextMessage, Tool, ToolCall, ToolChoice, ToolChoiceMode
from tests.text.toy import TEMPLATES, Toy, user

MIB = 1 << 20
DROPS_REASONING = TEMPLATES["tagged"] + "{# reasoning_content #}"
WITH_MACROS = (
    "{% set first = messages[0].content %}"
    "{% macro show(depth) %}{{ show(depth - 1) if depth else first }}{{ messages | length }}"
    "{% endmacro %}{{ show(2) }}{{ raise_exception('no') if messages[1:] }}"
)


@contextmanager
def tracing():
    """Without the cycle collector, which a busy server may not run for a long time."""
    gc.disable()
    tracemalloc.start()
    try:
        yield tracemalloc.get_traced_memory
    finally:
        tracemalloc.stop()
        gc.enable()


def html(size):
    return "<p>a b</p>" * (size // 10) + "🦀"


def reply(**fields):
    return TextMessage(Role.ASSISTANT, **fields)


def call_with(arguments):
    return ToolCall("1", "f", json.dumps(arguments))


def wide_schema(properties):
    return json.dumps({"properties": {f"p{n}": {"type": "string"} for n in range(properties)}})


HUGE = {
    "html": lambda: ([user(html(15 * MIB))], ()),
    "words": lambda: ([user("word " * (16 * MIB // 5))], ()),
    "no word ends": lambda: ([user("<" * (16 * MIB))], ()),
    "many messages": lambda: ([user(f"{n}{html(8000)}") for n in range(2000)], ()),
    "reasoning": lambda: ([reply(reasoning_content=html(15 * MIB))], ()),
    "arguments": lambda: ([reply(tool_calls=[call_with({"text": html(15 * MIB)})])], ()),
    "description": lambda: ([user("Hi")], [Tool("f", html(15 * MIB))]),
    "parameters": lambda: ([user("Hi")], [Tool(f"f{n}", "", wide_schema(500)) for n in range(128)]),
}


@pytest.mark.parametrize("shape", HUGE)
def test_a_huge_input_is_refused_with_little_memory(shape):
    toy, (messages, tools) = Toy("tagged"), HUGE[shape]()
    with tracing() as traced:
        with pytest.raises(CapacityExceededError, match=r"has about \d+ tokens .* holds 4096;"):
            toy.render(*messages, tools=tools, thinking=True, capacity=4096)
        _, peak = traced()
    assert peak < 4 * MIB


def test_arguments_of_many_parts_are_refused_before_they_are_parsed():
    toy, call = Toy("tagged"), ToolCall("1", "f", wide_schema(400_000))
    with tracing() as traced:
        with pytest.raises(InvalidArgumentError, match="keys and values in calls' arguments"):
            toy.render(reply(tool_calls=[call]), capacity=4096)
        _, peak = traced()
    assert peak < 4 * MIB


def test_with_no_context_the_limit_on_tokens_comes_before_any_copy():
    toy, text = Toy(), html(15 * MIB)
    for refused in (lambda: toy.render(user(text)), lambda: toy.tokenizer.encode(text)):
        with tracing() as traced:
            with pytest.raises(InvalidArgumentError, match="more than 1048576 tokens"):
                refused()
            _, peak = traced()
        assert peak < 4 * MIB


def test_what_the_template_leaves_out_is_neither_counted_nor_copied():
    toy, long = Toy(DROPS_REASONING), html(15 * MIB)
    question, hidden = user("Why? " * 100), ToolChoice(ToolChoiceMode.NONE)
    expected = toy.render(question, reply(content="So."), thinking=True).tokens
    messages, tools = [question, reply(content="So.", reasoning_content=long)], [Tool("f", long)]
    with tracing() as traced:
        prompt = toy.render(*messages, tools=tools, tool_choice=hidden, thinking=True, capacity=600)
        _, peak = traced()
    assert prompt.tokens == expected
    assert peak < 4 * MIB


def test_a_large_input_that_just_fits_is_rendered_whole():
    toy, text, call_id = Toy("tagged"), html(100_000), "i" * 100
    call = ToolCall(call_id, "f", json.dumps({"page": text}, ensure_ascii=False))
    messages = [
        user(text),
        reply(reasoning_content=text, tool_calls=[call]),
        TextMessage(Role.TOOL, text, tool_call_id=call_id),
    ]
    options = {"tools": [Tool("f", text, wide_schema(100))], "thinking": True}
    whole = toy.render(*messages, **options)
    assert whole.text.count(text) == 5
    assert toy.render(*messages, capacity=len(whole.tokens), **options).tokens == whole.tokens


@pytest.mark.parametrize(
    ("more", "capacity"), [((), None), ((), 99_000), ((user("?"),), None)], ids=str
)
def test_a_prompt_or_its_refusal_is_freed_without_the_cycle_collector(more, capacity):
    toy = Toy(WITH_MACROS)
    with tracing() as traced:
        with suppress(Edge0Error):
            toy.render(user("<" * 100_000), *more, capacity=capacity)
        left, _ = traced()
    assert left < 50_000
