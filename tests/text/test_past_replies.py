"""A reply that is sent back renders as models usually write it, so that its state is reused."""

import pytest

from tests.text.toy import TEMPLATES, TOOLS, Toy, returned, user

ARGUMENTS = '{"days":3,"city":  "Oslo"}'
CALL = f'{{"name": "weather", "arguments": {ARGUMENTS}}}'
NAME_LAST = f'{{"arguments": {ARGUMENTS}, "name": "weather"}}'
GRANITE_3_1 = TEMPLATES["list"] + "{# <|start_of_role|>tools<|end_of_role|> #}"


def round_trip(toy, output):
    """The first prompt, that with the output, and the prompt of the next turn."""
    options = {"thinking": True, "tools": TOOLS if toy.chat.tools_supported else ()}
    first = toy.render(**options).tokens
    reply, _ = toy.say(output, **options)
    following = toy.render(user("Hi"), returned(reply), user("Go on"), **options).tokens
    return first, [*first, *toy.tokens(output), toy.end], following


@pytest.mark.parametrize(
    ("template", "output"),
    [
        ("tagged", "<think>\nHm.\n</think>\n\nYes"),
        ("opens", "Hm.\n</think>\n\nYes"),
        ("tagged", f"<think>\nHm.\n</think>\n\n<tool_call>\n{CALL}\n</tool_call>"),
        ("tagged", "Wait." + f"\n<tool_call>\n{CALL}\n</tool_call>" * 2),
        ("list", f"<|tool_call|>[{CALL}, {CALL}]"),
        ("bare", f'{{"name": "weather", "parameters": {ARGUMENTS}}}'),
        ("xml", "<tool_call>\n<function=clock>\n</function>\n</tool_call>"),
    ],
)
@pytest.mark.parametrize("tags", [(), ("<think>", "</think>", "<tool_call>", "</tool_call>")])
def test_a_reply_in_the_usual_spelling_is_reused_whole(template, output, tags):
    _, computed, following = round_trip(Toy(template, tags=tags), output)
    assert following[: len(computed)] == computed


def test_granite_3_1_has_a_spelling_of_its_own():
    output = f"<tool_call>[{CALL}, {CALL}]"
    _, computed, following = round_trip(Toy(GRANITE_3_1, tags=()), output)
    assert following[: len(computed)] == computed


@pytest.mark.parametrize(
    ("template", "output"),
    [
        ("tagged", "<think>Hm.</think>Use <code>ls."),
        ("opens", "Hm.\n\n</think>\nYes"),
        ("tagged", f"<tool_call>{NAME_LAST}</tool_call>"),
        ("list", f"<tool_call>[{CALL}]"),
        ("xml", "<tool_call><function=clock></function></tool_call>"),
    ],
)
def test_another_spelling_costs_no_more_than_the_reply(template, output):
    first, _, following = round_trip(Toy(template), output)
    assert following[: len(first)] == first
