"""A model that picks at random among the allowed tokens must still give valid output."""

import itertools
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import jsonschema
import pytest

from edge0.errors import InvalidArgumentError
from edge0.text import OutputRules, Tool, ToolChoice, ToolChoiceMode
from tests.text.babble import WORDS, allowed, babble, can_say
from tests.text.toy import FORMS, TAGS, TOOLS, Toy

REQUIRED = ToolChoice(ToolChoiceMode.REQUIRED)
SCHEMA = {
    "type": "object",
    "$defs": {"size": {"enum": ["S", "M"]}},
    "properties": {
        "code": {"type": "string", "pattern": "^[0-9]{4}$"},
        "note": {"type": "string"},
        "unit": {"type": "string", "enum": ["1", "km/h"]},
        "sizes": {"type": "array", "items": {"$ref": "#/$defs/size"}, "maxItems": 3},
        "count": {"anyOf": [{"type": "integer", "minimum": 3, "maximum": 40}, {"type": "null"}]},
    },
    "required": ["code", "note", "sizes"],
    "additionalProperties": False,
}


@pytest.mark.parametrize("template", ["plain", "switch", "opens"])
@pytest.mark.parametrize("tags", [TAGS, ()])
def test_every_answer_fits_its_schema(template, tags):
    toy = Toy(template, words=[word for word in WORDS if word != "</think>x"], tags=tags)
    rules = OutputRules(json_schema=json.dumps(SCHEMA), thinking_budget=30)
    replies = [babble(toy, toy.reply(rules, thinking=True), seed) for seed in range(15)]
    for reply in replies:
        jsonschema.validate(json.loads(reply.text), SCHEMA)
    assert template != "opens" or any(reply.reasoning for reply in replies)


@pytest.mark.parametrize(
    ("rules", "pattern"),
    [
        ({"regex": r"\d{2}/[a-c]+é"}, "[0-9]{2}/[a-c]+é"),
        ({"regex": ""}, ""),
        ({"grammar": 'start: "(" start ")" | "x"'}, r"\(*x\)*"),
        ({"grammar": '\ufeffroot ::= "yes" | n\r\nn ::= "no" [!]?\r\n'}, "yes|no!?"),
    ],
)
def test_regexes_and_grammars(rules, pattern):
    toy = Toy()
    for seed in range(10):
        assert re.fullmatch(pattern, babble(toy, toy.reply(OutputRules(**rules)), seed).text)


@pytest.mark.parametrize("form", FORMS)
def test_a_required_call_fits_its_tool(form):
    toy = Toy(form, words=WORDS)
    tools = [*TOOLS, Tool("order", "", json.dumps(SCHEMA))]
    schemas = {tool.name: json.loads(tool.parameters_json or '{"const": {}}') for tool in tools}
    names = set()
    for seed in range(20):
        reply = babble(toy, toy.reply(tools=tools, tool_choice=REQUIRED), seed)
        assert reply.tool_calls
        assert not reply.text
        for call in reply.tool_calls:
            jsonschema.validate(json.loads(call.arguments_json), schemas[call.name])
            names.add(call.name)
    assert names == schemas.keys()


@pytest.mark.parametrize("form", FORMS)
def test_a_named_function_is_called_once(form):
    toy = Toy(form, words=WORDS)
    choice = ToolChoice(ToolChoiceMode.FUNCTION, "weather")
    for seed in range(5):
        reply = babble(toy, toy.reply(tools=TOOLS, tool_choice=choice), seed)
        assert [call.name for call in reply.tool_calls] == ["weather"]


def test_a_constraint_leaves_reasoning_and_calls_possible():
    toy = Toy("tagged")
    call = '<tool_call>\n{"name": "clock", "arguments": {}}\n</tool_call>'

    def possible(text):
        return can_say(toy, toy.reply(OutputRules(regex="yes"), tools=TOOLS, thinking=True), text)

    assert possible("yes<|im_end|>")
    assert possible("<think>Hm, no.</think>\n\nyes<|im_end|>")
    assert possible(f"<think>Hm.</think>\n{call}<|im_end|>")
    assert not possible("<think>Hm.</think>no")
    assert not possible("<think>Hm.<|im_end|>")
    assert not possible("ye<|im_end|>")


def test_a_call_tag_inside_a_constrained_answer_is_text():
    toy = Toy("tagged")
    reply = babble(toy, toy.reply(OutputRules(json_schema='{"const": "<tool_call>"}')), 0)
    assert reply.text == '"<tool_call>"'
    tokens = toy.tokenizer.encode(reply.text)
    assert toy.say(tokens, OutputRules(json_schema="{}"), tools=TOOLS)[0].text == reply.text


@pytest.mark.parametrize("budget", [0, 1, 5])
@pytest.mark.parametrize(("template", "opening"), [("opens", ""), ("switch", "<think>")])
def test_a_spent_budget_closes_the_reasoning(template, opening, budget):
    toy = Toy(template)
    reply = toy.reply(OutputRules(thinking_budget=budget), thinking=True)
    assert can_say(toy, reply, opening + "x" * budget)
    for token in toy.tokens("\n</think>"):
        assert allowed(toy, reply) == [token]
        reply.feed(token)
    assert reply.allowed() is None
    assert can_say(toy, reply, "\nDone")
    assert (reply.reasoning, reply.text) == ("x" * budget, "Done")


def test_a_long_chain_of_references_compiles():
    links = {str(at): {"items": {"$ref": f"#/$defs/{at + 1}"}} for at in range(1900)}
    schema = {"$defs": links | {"1900": {}}, "$ref": "#/$defs/0"}
    toy = Toy()
    assert can_say(toy, toy.reply(OutputRules(json_schema=json.dumps(schema))), "[[1]]<|im_end|>")


def test_forced_text_is_not_spelt_out_ahead():
    toy = Toy()
    assert can_say(toy, toy.reply(OutputRules(regex="a{1000000000}")), "aaa")


@pytest.mark.parametrize("token", ["<[{id}]>", "<[0-{id}]>", "<[*]>", "<[^0]>", "<|im_start|>"])
def test_a_grammar_cannot_name_a_token(token):
    toy = Toy()
    token = token.format(id=toy.ids[b"<|im_start|>"])
    with pytest.raises(InvalidArgumentError, match="names a token") as refusal:
        toy.reply(OutputRules(grammar=f'start: /\\// "\\"" {token} "hello" // "'))
    assert refusal.value.field == "grammar"
    quoted = OutputRules(grammar=f'start: "{token}" /<@/  // {token}')
    assert babble(toy, toy.reply(quoted), 0).text == f"{token}<@"


def test_a_grammar_that_gets_slower_with_every_token_fails_its_turn(monkeypatch):
    seconds = itertools.accumulate(itertools.count(0, 0.001))
    monkeypatch.setattr(time, "thread_time", seconds.__next__)
    toy = Toy()
    with pytest.raises(InvalidArgumentError, match="too complex"):
        can_say(toy, toy.reply(OutputRules(regex="a*")), "a" * 200)


def test_only_a_turn_that_can_be_constrained_may_mask():
    toy = Toy("tagged")
    assert not toy.reply(OutputRules(stop=["a"]), thinking=True).may_mask
    assert not toy.reply(tools=TOOLS, tool_choice=ToolChoice(ToolChoiceMode.NONE)).may_mask
    assert toy.reply(tools=TOOLS).may_mask
    assert toy.reply(OutputRules(regex="a")).may_mask
    assert toy.reply(OutputRules(thinking_budget=9), thinking=True).may_mask


def test_a_turn_without_a_schema_loads_neither_library():
    program = (
        "import sys, edge0.server; from tests.text.toy import Toy; Toy('xml').say('Hello');"
        "print(sorted({'llguidance', 'jsonschema_rs'} & sys.modules.keys()))"
    )
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", program], cwd=root).strip() == b"[]"


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ("regex", "(" + "a" * 20_000),
        ("regex", r"(a)\1"),
        ("regex", "a?" * 60_000),
        ("regex", "(" * 2000 + ")" * 2000),
        ("grammar", ""),
        ("grammar", "start: missing"),
        ("grammar", "start: " + "(" * 2000 + '"a"' + ")" * 2000),
        ("grammar", "root ::= ("),
        ("json_schema", '{"$ref": "#"}'),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_constraint_is_refused_in_one_short_line(field, text):
    with pytest.raises(InvalidArgumentError, match=rf"\A{field} .{{1,400}}\Z"):
        Toy().reply(OutputRules(**{field: text}))
