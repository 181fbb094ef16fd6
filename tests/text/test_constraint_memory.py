"""Tools and constraints stay within a fixed allowance, and leave nothing behind."""

import gc
import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from edge0.errors import InvalidArgumentError
from edge0.text import OutputRules, ToolChoice, ToolChoiceMode
from tests.text import costly
from tests.text.babble import can_say
from tests.text.toy import TOOLS, Toy

PREPARING_MIB, RUNNING_MIB = 24, 16


def measure(name, tokens=0):
    command = [sys.executable, "-m", costly.__name__, name, str(tokens)]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


@pytest.mark.parametrize("name", costly.ACCEPTED)
def test_a_large_constraint_is_prepared_within_the_allowance(name):
    peak, error = measure(name)
    assert not error
    assert peak < PREPARING_MIB


@pytest.mark.parametrize("name", costly.REFUSED)
def test_a_larger_one_is_refused_within_it(name):
    peak, error = measure(name)
    assert error.startswith(("input.tools", "json_schema", "regex", "grammar"))
    assert peak < PREPARING_MIB


def test_a_lexer_that_keeps_growing_starts_afresh():
    peak, error = measure("counted letters", 4000)
    assert not error
    assert peak < RUNNING_MIB


def test_a_parser_that_keeps_growing_fails_its_turn():
    peak, error = measure("wide rows", 4000)
    assert "too complex to follow" in error
    assert peak < RUNNING_MIB


def test_a_grammar_that_is_ever_more_ambiguous_fails_its_turn():
    toy = Toy(words=["b" * 150])
    reply = toy.reply(OutputRules(grammar="start: s\ns: s s | /[a-z ]/"))
    with pytest.raises(InvalidArgumentError, match="too complex to follow"):
        can_say(toy, reply, "a" * 1000)


def test_a_large_enum_is_still_enforced():
    toy, request = Toy(), costly.ACCEPTED["117 kB enum"]()
    last = json.loads(request["json_schema"])["enum"][-1]
    assert can_say(toy, costly.begin(toy, **request), f'"{last}"<|im_end|>')
    assert not can_say(toy, costly.begin(toy, **request), '"0')


def test_a_long_string_of_limited_length_outlasts_the_lexers_room():
    toy, rules = Toy(), OutputRules(json_schema='{"type": "string", "maxLength": 8000}')
    reply = toy.reply(rules)
    assert can_say(toy, reply, '"' + "a" * 8000)
    assert not can_say(toy, reply, "a")


@pytest.mark.parametrize("form", ["tagged", "xml"])
@pytest.mark.parametrize(
    ("rules", "output"),
    [
        ({}, ""),
        ({}, '<tool_call>{"name": "weather", "arguments": {"ci'),
        ({}, "<tool_call><function=weather><parameter=city>Ro"),
        ({"json_schema": '{"type": "integer"}'}, "true<|im_end|>"),
        ({"json_schema": '{"type": 3}'}, ""),
        ({"json_schema": '{"enum": []}'}, ""),
        (costly.chain(200, lambda link: link, last={"type": 3}), ""),
        ({"grammar": 'root ::= "(" root ")" | "x"'}, "(("),
        ({"grammar": "root ::= ("}, ""),
        ({"regex": "("}, ""),
        ({"regex": "." * 130_000}, ""),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_turn_that_is_dropped_or_refused_leaves_no_cycle(form, rules, output):
    toy = Toy(form)
    prompt = toy.render(tools=TOOLS, tool_choice=ToolChoice(ToolChoiceMode.AUTOMATIC))

    def run():
        with suppress(InvalidArgumentError):
            reply = toy.chat.reply(prompt, OutputRules(**rules))
            for token in toy.tokens(output):
                reply.feed(token)

    run()  # imports make cycles
    gc.collect()
    gc.disable()
    try:
        run()
        assert gc.collect() == 0
    finally:
        gc.enable()
