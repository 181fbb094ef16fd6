"""A model that picks at random among the allowed tokens must still give valid output."""

import json
import random
import re

import jsonschema
import pytest

from edge0.errors import InvalidArgumentError
from edge0.text import OutputRules, Tool, ToolChoice, ToolChoiceMode
from tests.text.toy import TAGS, TOOLS, Toy

WORDS = ['"', '",', '"}', "}", "]", ">x", "\n</parameter>", "</think", "</think>x", '{"', '": ']
REQUIRED = ToolChoice(ToolChoiceMode.REQUIRED)
FORMS = ("tagged", "list", "xml", "bare")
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


def allowed(toy, reply):
    mask = reply.allowed()
    bits = -1 if mask is None else int.from_bytes(mask, "little")
    return [token for token in range(toy.tokenizer.size) if bits >> token & 1]


def babble(toy, reply, seed):
    """Favours the longer tokens, which close strings and blocks."""
    chance = random.Random(seed)
    for _ in range(2000):
        tokens = allowed(toy, reply)
        [token] = chance.choices(tokens, [1 if token < 256 else 12 for token in tokens])
        reply.feed(token)
        if token == toy.end or reply.done:
            reply.finish()
            return reply
    pytest.fail("the turn did not end")


def can_say(toy, reply, text):
    for token in toy.tokens(text):
        if token not in allowed(toy, reply):
            return False
        reply.feed(token)
    return True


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


def test_whitespace_in_json_is_bounded():
    toy = Toy()
    rules = OutputRules(json_schema='{"type": "object"}')
    assert can_say(toy, toy.reply(rules), '{\n    "a":1}')
    assert not can_say(toy, toy.reply(rules), "{" + " " * 25)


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


@pytest.mark.parametrize(
    ("schema", "keyword"),
    [
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
        ({"not": {}, "x-guidance": {"lenient": True}}, "not"),
        ({"type": "text"}, "type"),
        ({"type": "string", "format": "colour"}, "format"),
        ({"type": "string", "pattern": "(?=a)"}, "pattern"),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, "oneOf"),
        ({"$ref": "#/missing"}, "$ref"),
        ({"$ref": "other.json"}, "$ref"),
        ({"type": "integer", "minimum": 5, "maximum": 2}, "minimum"),
        ({"enum": []}, "enum"),
    ],
)
@pytest.mark.parametrize("form", ["tagged", "xml"])
def test_a_schema_that_cannot_be_enforced_is_refused_by_keyword(schema, keyword, form):
    toy = Toy(form)
    with pytest.raises(InvalidArgumentError, match=re.escape(keyword)) as refusal:
        toy.reply(OutputRules(json_schema=json.dumps(schema)), tools=TOOLS)
    assert refusal.value.field == "json_schema"

    tool = Tool("f", "", json.dumps({"properties": {"x": schema}, "required": ["x"]}))
    assert toy.reply(tools=[tool]).allowed() is None
    with pytest.raises(
        InvalidArgumentError, match=f"{re.escape(keyword)}|required property 'x'"
    ) as refusal:
        toy.reply(tools=[tool], tool_choice=REQUIRED)
    assert refusal.value.field == "input.tools"


def test_a_long_chain_of_references_compiles():
    links = {str(at): {"items": {"$ref": f"#/$defs/{at + 1}"}} for at in range(1900)}
    schema = {"$defs": links | {"1900": {}}, "$ref": "#/$defs/0"}
    toy = Toy()
    assert can_say(toy, toy.reply(OutputRules(json_schema=json.dumps(schema))), "[[1]]<|im_end|>")


def test_forced_text_is_not_spelt_out_ahead():
    toy = Toy()
    assert can_say(toy, toy.reply(OutputRules(regex="a{1000000000}")), "aaa")


def test_xml_calls_refuse_keywords_that_span_parameters():
    tool = Tool("f", "", '{"properties": {"x": {}}, "minProperties": 1}')
    with pytest.raises(InvalidArgumentError, match="minProperties"):
        Toy("xml").reply(tools=[tool], tool_choice=REQUIRED)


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
