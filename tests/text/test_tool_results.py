"""Results reach the model in the order of their calls, since templates print no ids."""

import re
from itertools import permutations

import pytest

from edge0.errors import InvalidArgumentError
from edge0.text import Role, TextMessage, ToolCall
from edge0.text.tool_results import in_call_order, one_call_a_message
from tests.text.toy import TOOLS, Toy, user

RENDERS_CALLS = (
    "{# <tool_call> #}{% for message in messages %}{{ message.content }}"
    "{% for call in message.tool_calls %}{{ call.function | tojson }}{% endfor %}{% endfor %}"
)


def calls(**ids):
    """A reply with a call for each keyword, whose value is the call's id."""
    made = [ToolCall(id_, "weather", f'{{"city": "call-{city}"}}') for city, id_ in ids.items()]
    return TextMessage(Role.ASSISTANT, tool_calls=made)


def result(city, call_id):
    return TextMessage(Role.TOOL, f"result-{city}", tool_call_id=call_id)


@pytest.fixture(params=["list", RENDERS_CALLS], ids=["written by edge0", "written by template"])
def toy(request):
    return Toy(request.param)


def seen(toy, *messages):
    """The cities in the order of the prompt: small for a call, capital for a result."""
    found = re.findall(r"(call|result)-(\w)", toy.render(user("Hi"), *messages, tools=TOOLS).text)
    return "".join(city if kind == "call" else city.upper() for kind, city in found)


def test_the_order_of_results_does_not_change_the_prompt(toy):
    reply = calls(a="z", b="y", c="x")
    results = result("a", "z"), result("b", "y"), result("c", "x")
    assert seen(toy, reply, *results) == "abcABC"
    expected = toy.render(user("Hi"), reply, *results, tools=TOOLS).tokens
    for order in permutations(results):
        assert toy.render(user("Hi"), reply, *order, tools=TOOLS).tokens == expected


HISTORIES = {
    "no ids at all": ([calls(a="", b=""), result("a", ""), result("b", "")], "abAB"),
    "results without ids": ([calls(a="1", b="2"), result("a", ""), result("b", "")], "abAB"),
    "one result without": ([calls(a="1", b="2"), result("b", ""), result("a", "1")], "abAB"),
    "one id for all calls": ([calls(a="0", b="0"), result("a", "0"), result("b", "0")], "abAB"),
    "ids that restart with each reply": (
        [
            *(calls(a="0", b="1"), result("b", "1"), result("a", "0")),
            *(calls(c="0", d="1"), result("d", "1"), result("c", "0")),
        ],
        "abABcdCD",
    ),
    "a message for each call": (
        [calls(a="1"), calls(b="2"), result("b", "2"), result("a", "1")],
        "abAB",
    ),
    "a call with no result": ([calls(a="1", b="2"), result("b", "2")], "baB"),
    "a result that comes late": (
        [calls(a="1", b="2"), result("b", "2"), user("And?"), result("a", "1")],
        "baBA",
    ),
    "a result with neither id nor call": ([result("a", "")], "A"),
}


@pytest.mark.parametrize("name", HISTORIES)
def test_each_result_has_the_place_of_its_call(toy, name):
    messages, expected = HISTORIES[name]
    assert seen(toy, *messages) == expected


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        ([calls(a="1"), result("a", "2")], "matches none"),
        ([calls(a=""), result("a", "1")], "matches none"),
        ([result("a", "1")], "matches none"),
        ([calls(a="1"), user("Leave it"), calls(b="2"), result("a", "1")], "matches none"),
        ([calls(a="1", b="2"), result("a", "1"), result("a", "1")], "already has a result"),
    ],
)
def test_a_result_that_answers_no_open_call_is_refused(toy, messages, reason):
    with pytest.raises(InvalidArgumentError, match=reason) as refusal:
        seen(toy, *messages)
    assert refusal.value.field == f"input.messages[{len(messages)}].tool_call_id"


def test_an_error_names_a_call_by_where_it_was_sent(toy):
    made = [ToolCall("1", "weather", "{"), ToolCall("2", "clock")]
    with pytest.raises(InvalidArgumentError) as refusal:
        seen(toy, TextMessage(Role.ASSISTANT, tool_calls=made), result("b", "2"))
    assert refusal.value.field == "input.messages[1].tool_calls[0].arguments_json"


def test_a_template_that_takes_one_call_gets_each_with_its_result():
    messages = [
        user("Hi"),
        calls(Oslo="a", Rome="b", Bern="c"),
        result("Rome", "b"),
        result("Oslo", "a"),
    ]
    split = list(one_call_a_message(in_call_order(messages)))
    ids = [
        each.tool_call_id or "".join(call.id.upper() for call in each.tool_calls) for each in split
    ]
    assert ids == ["", "A", "a", "B", "b", "C"]
