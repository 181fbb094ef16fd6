"""A prompt depends on its request and the model, and on no other traffic."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from edge0.errors import Edge0Error
from edge0.text import Role, TextMessage
from tests.text.toy import TOOLS, Toy, returned, user

# Few texts in many spellings, so that different callers' replies often parse to the same message.
REASONINGS = ["", "<think></think>", "<think>\n\n</think>\n", "<think>Hm.</think>", "<think>\nHm."]
ANSWERS = ["", "Yes.", "\nYes.", "<code>ls", "<|tool_call|>hello", "<tool_call>hello", "a b" * 900]
CALLS = [
    "",
    '<tool_call>{"name":"clock","arguments":{}}</tool_call>',
    '\n<tool_call>\n{"arguments": {}, "name": "clock"}\n</tool_call>',
    '<|tool_call|>[{"name": "clock", "arguments": {}}]',
    '<tool_call>[{"arguments":{},"name":"clock"}]',
    "<tool_call><function=clock></function></tool_call>",
    '{"name":"clock","parameters":{}}',
]


def draw_options(rng, toy):
    tools = rng.choice([(), TOOLS]) if toy.chat.tools_supported else ()
    return {"tools": tools, "thinking": toy.chat.thinking_supported and rng.random() < 0.7}


def draw_turn(rng, toy):
    """Makes the model write something, and gives the messages that its caller would add."""
    output = "".join(rng.choice(parts) for parts in (REASONINGS, ANSWERS, CALLS))
    as_control_tokens = rng.random() < 0.7
    reply, _ = toy.say(toy.tokenizer.encode(output, as_control_tokens), **draw_options(rng, toy))
    results = [TextMessage(Role.TOOL, "9:00", tool_call_id=call.id) for call in reply.tool_calls]
    return [returned(reply), *(results or [user(rng.choice(ANSWERS))])]


def draw_request(rng, toy):
    turns = (draw_turn(rng, toy) for _ in range(rng.randint(1, 3)))
    return [user("Hi"), *(message for turn in turns for message in turn)], draw_options(rng, toy)


def make_traffic(toy, seed):
    rng = random.Random(seed)
    for _ in range(10):
        messages, options = draw_request(rng, toy)
        with suppress(Edge0Error):  # refused requests are traffic too
            toy.render(*messages, capacity=rng.choice([None, 50]), **options)


@pytest.fixture
def frequent_thread_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.usefixtures("frequent_thread_switches")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("template", ["tagged", "list", "xml", "bare", "switch", "opens"])
def test_no_traffic_before_or_beside_a_request_changes_its_tokens(template, seed):
    rng, busy = random.Random(seed), Toy(template)
    requests = [draw_request(rng, busy) for _ in range(10)]
    alone = [Toy(template).render(*messages, **options).tokens for messages, options in requests]

    def render_all():
        return [busy.render(*messages, **options).tokens for messages, options in requests]

    with ThreadPoolExecutor(2) as pool:
        others = [pool.submit(make_traffic, busy, rng.random()) for _ in range(2)]
        while not all(other.done() for other in others):
            assert render_all() == alone
    for other in others:
        other.result()
    assert render_all() == alone


def test_another_callers_empty_think_block_stays_out_of_a_history():
    toy = Toy("tagged")
    history = user("Hi"), TextMessage(Role.ASSISTANT, "Yes."), user("Sure?")
    before = toy.render(*history, thinking=True).tokens
    reply, _ = toy.say("<think>\n\n</think>\nYes.", thinking=True)
    assert returned(reply) == history[1]
    assert toy.render(*history, thinking=True).tokens == before


def test_text_that_the_model_once_wrote_with_a_control_token_stays_text():
    toy = Toy("list")
    reply, _ = toy.say("<|tool_call|>hello")
    assert reply.text == "<|tool_call|>hello"
    prompt = toy.render(user("Hi"), returned(reply), user("Go on"))
    assert "<|tool_call|>" not in toy.controls(prompt.tokens)
