"""Any valid schema works: the grammar enforces what it can, and the validator checks the rest."""

import itertools
import json
import re
import time

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge0.errors import InvalidArgumentError
from edge0.text import OutputRules, Tool, ToolChoice, ToolChoiceMode
from edge0.text.schema.string_formats import FORMAT_PATTERNS
from tests.text.babble import WORDS, babble, can_say
from tests.text.toy import TOOLS, Toy

END = "<|im_end|>"
TEXT, WHOLE, FLAG = ({"type": name} for name in ("string", "integer", "boolean"))
toy = Toy(words=WORDS)


def reply_to(schema):
    return toy.reply(OutputRules(json_schema=json.dumps(schema)))


def can_answer(schema, text):
    return can_say(toy, reply_to(schema), text + END)


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def reference(schema):
    draft = jsonschema.validators.validator_for(schema)
    return draft(schema, format_checker=draft.FORMAT_CHECKER)


ZOD_EMAIL = r"^(?!\.)(?!.*\.\.)([\w'+\-\.]*)[\w+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"
ZOD_BASE64 = "^$|^(?:[0-9a-zA-Z+/]{4})*(?:(?:[0-9a-zA-Z+/]{2}==)|(?:[0-9a-zA-Z+/]{3}=))?$"
DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 7))
PAIR = record(a=FLAG, b=FLAG)
# Each with a value that fits and one that does not.
ENFORCED = {
    "record": (
        {"type": "object", "propertyNames": TEXT, "additionalProperties": FLAG},
        {"a": True},
        {"a": 1},
    ),
    "listed keys": (
        {"type": "object", "propertyNames": {"enum": ["a", "b"]}},
        {"b": 1, "a": 2},
        {"c": 1},
    ),
    "key patterns": (
        {"type": "object", "patternProperties": {"^x": FLAG}},
        {"xa": True},
        {"xa": 1},
    ),
    "other keys": (PAIR | {"additionalProperties": WHOLE}, {"c": 1, "a": True}, {"a": 1}),
    "starts with": (TEXT | {"format": "starts_with", "pattern": "^id-.*"}, 'id-"7"', "7"),
    "base64": (TEXT | {"format": "base64", "pattern": ZOD_BASE64}, "aGk=", "aGk"),
    "e-mail": (TEXT | {"format": "email", "pattern": ZOD_EMAIL}, "a.b@c.no", "a..b@c.no"),
    "look-ahead": (TEXT | {"pattern": "^(?=.*[0-9])(?=.*[A-Z])[a-zA-Z0-9]{3}$"}, "a1B", "a1b"),
    "optional nullable": ({"anyOf": [{"anyOf": [{"not": {}}, TEXT]}, {"type": "null"}]}, None, 1),
    "unknown format": (TEXT | {"format": "path"}, "/a", 1),
    "leap day": (TEXT | {"format": "date"}, "2024-02-29", "2023-02-29"),
    "set of choices": (
        {"type": "array", "items": {"enum": [1, "a", None]}, "uniqueItems": True, "minItems": 2},
        ["a", 1],
        [1, 1],
    ),
    "tuple": (
        {"type": "array", "prefixItems": [FLAG, TEXT], "items": False, "minItems": 1},
        [True],
        [True, "a", 1],
    ),
    "old tuple": (
        {"$schema": DRAFT_7, "type": "array", "items": [FLAG], "additionalItems": WHOLE},
        [True, 1],
        [True, True],
    ),
    "old bound": (
        {"$schema": DRAFT_4, "type": "integer", "minimum": 3, "exclusiveMinimum": True},
        4,
        3,
    ),
    "one of two keys": (
        PAIR | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"b": True},
        {"a": True, "b": True},
    ),
    "dependencies": (
        PAIR | {"$schema": DRAFT_7, "dependencies": {"a": ["b"]}},
        {"b": True},
        {"a": True},
    ),
    "condition": (
        PAIR | {"if": {"properties": {"a": {"const": True}}}, "then": {"required": ["b"]}},
        {"a": False},
        {"a": True},
    ),
    "exclusion": ({"enum": [1, 2, "a"], "not": {"const": 2}, "type": "integer"}, 1, 2),
    "counted keys": (PAIR | {"minProperties": 1, "maxProperties": 1}, {"b": True}, {}),
    "merged": (
        {"allOf": [record("a", a=WHOLE), record(a={"maximum": 3}, b=FLAG)]},
        {"a": 3, "b": True},
        {"a": 4},
    ),
    "constant": (
        {"anyOf": [{"const": {"a": [1, 2]}}, record("b", b=FLAG)]},
        {"a": [1, 2]},
        {"a": [1]},
    ),
    "recursion": (record(next={"$ref": "#"}, never=False), {"next": {"next": {}}}, {"never": 1}),
    "anchors": (
        {
            "$id": "https://a.test/b",
            "$defs": {"x": {"$id": "c", "$anchor": "d"} | FLAG},
            "$ref": "c#d",
        },
        True,
        1,
    ),
}


@pytest.mark.parametrize(("schema", "right", "wrong"), ENFORCED.values(), ids=ENFORCED)
def test_what_can_be_enforced_is(schema, right, wrong):
    assert reference(schema).is_valid(right)
    assert not reference(schema).is_valid(wrong)
    assert can_answer(schema, json.dumps(right))
    assert not can_answer(schema, json.dumps(wrong))
    for seed in range(3):
        reference(schema).validate(json.loads(babble(toy, reply_to(schema), seed).text))


@pytest.mark.parametrize("hundredths", [1, 7, 14, 29, 35, 110])
def test_a_decimal_step_is_enforced(hundredths):
    schema = {"type": "number", "multipleOf": hundredths / 100}
    for near in range(3 * hundredths - 1, 5 * hundredths, 1 + hundredths // 20):
        spellings = (str(near / 100), f"{near / 100:.2f}")
        assert any(can_answer(schema, each) for each in spellings) == (near % hundredths == 0)
    assert not can_answer(schema, f"{3 * hundredths / 100:.2f}1")


@pytest.mark.parametrize("name", FORMAT_PATTERNS)
def test_the_validator_takes_each_formats_spellings(name):
    for seed in range(8):
        value = json.loads(babble(toy, reply_to(TEXT | {"format": name}), seed).text)
        assert re.fullmatch(FORMAT_PATTERNS[name], value)
        reference(TEXT | {"format": name}).validate(value)


def test_optional_keys_come_in_any_order_and_required_ones_in_theirs():
    schema = record(["why", "ok"], to=FLAG, why=FLAG, ok=FLAG, **{"from": FLAG})
    for count in range(5):
        for keys in itertools.permutations(schema["properties"], count):
            fits = [key for key in keys if key in ("why", "ok")] == ["why", "ok"]
            assert can_answer(schema, json.dumps(dict.fromkeys(keys, True))) == fits
    assert not can_say(toy, reply_to(schema), '{"to": true, "to"')


@pytest.mark.parametrize("required", [0, 40, 2500])
def test_an_object_may_have_thousands_of_keys(required):
    keys = [f"key{number}" for number in range(2500)]
    schema = record(keys[:required], **{key: dict(FLAG) for key in keys})
    written = dict.fromkeys(keys[:required] + keys[required:][::-500], True)
    assert toy.say(json.dumps(written) + END, OutputRules(json_schema=json.dumps(schema)))[0].text
    assert can_say(toy, reply_to(schema), json.dumps(written)[:700])
    assert not can_say(toy, reply_to(schema), '{"key0": 1')


def test_keys_are_not_invented():
    assert not can_say(toy, reply_to(PAIR), '{"c')
    assert can_answer(PAIR | {"additionalProperties": True}, '{"c": 1}')
    assert can_answer({"type": "object"}, '{"c": 1}')


def test_a_unions_tag_is_written_though_it_has_a_default():
    kinds = [record(kind={"const": name, "default": name}) for name in "ab"]
    schema = {"oneOf": kinds, "discriminator": {"propertyName": "kind"}}
    assert can_answer(schema, '{"kind": "b"}')
    assert not can_answer(schema, "{}")


def test_whitespace_is_at_most_a_space_at_a_time():
    schema = {"type": "array", "items": record("ab", a=FLAG, b=FLAG), "minItems": 2, "maxItems": 2}
    assert can_answer(schema, '[{"a":true,"b":true}, { "a": true, "b": true } ]')
    for seed in range(10):
        assert not re.search(r"\s\s|[^\S ]", babble(toy, reply_to(schema), seed).text)


@pytest.mark.parametrize(
    ("schema", "right", "wrong"),
    [
        ({"type": "array", "uniqueItems": True}, [[1], [2]], [[1], [1]]),
        ({"oneOf": [WHOLE, {"type": "number"}]}, 1.5, 1),
        (TEXT | {"pattern": r"^(?!x)(.)\1$"}, "aa", "xx"),
        (TEXT | {"not": {"pattern": "a"}}, "b", "a"),
        ({"type": "integer", "minimum": 1, "multipleOf": 999_983}, 999_983, 999_984),
        ({"type": "array", "contains": FLAG}, [1, True], [1]),
    ],
)
def test_the_rest_is_checked_on_the_finished_value(schema, right, wrong):
    schema = record("x", x=schema)
    assert can_answer(schema, json.dumps({"x": right}))
    with pytest.raises(InvalidArgumentError, match="does not fit json_schema: at #/x") as failure:
        can_answer(schema, json.dumps({"x": wrong}))
    assert failure.value.field == "json_schema"


@pytest.mark.parametrize(
    ("schema", "keyword"),
    [
        ({"type": "text"}, "type"),
        ({"minLength": -1}, "minLength"),
        (TEXT | {"pattern": "("}, "pattern"),
        (TEXT | {"pattern": "(a{1000}){1000}"}, "pattern"),
        ({"$ref": "#/missing"}, "$ref"),
        ({"$ref": "other.json"}, "$ref"),
        ({"not": {}}, "not"),
        ({"enum": []}, "enum"),
        (TEXT | {"enum": [1]}, "enum"),
        (WHOLE | {"minimum": 5, "maximum": 2}, "minimum"),
        (TEXT | {"pattern": "^a$", "minLength": 2}, "minLength"),
        ({"type": "array", "minItems": 3, "maxItems": 2}, "minItems"),
        (record("a") | {"additionalProperties": False}, "required"),
        (record("a", a={"$ref": "#/properties/size"}), "required"),
    ],
)
def test_an_invalid_or_unsatisfiable_schema_is_refused_by_tool_and_property(schema, keyword):
    text = json.dumps(record(["size"], size=schema))
    place = f"#/properties/size.*{re.escape(keyword)}"
    with pytest.raises(InvalidArgumentError, match=f"^json_schema .*{place}") as refusal:
        toy.reply(OutputRules(json_schema=text))
    assert refusal.value.field == "json_schema"
    for mode in (ToolChoiceMode.AUTOMATIC, ToolChoiceMode.REQUIRED):
        with pytest.raises(InvalidArgumentError, match=f"the tool order.*{place}") as refusal:
            Toy("xml").reply(tools=[*TOOLS, Tool("order", "", text)], tool_choice=ToolChoice(mode))
        assert refusal.value.field == "input.tools[2].parameters_json"


@pytest.mark.parametrize("keyword", ["allOf", "anyOf", "oneOf"])
def test_references_that_multiply_take_no_time(keyword):
    links = {str(at): {keyword: [{"$ref": f"#/$defs/{at + 1}"}] * 2} for at in range(60)}
    schema = {"$defs": links | {"60": WHOLE}, "$ref": "#/$defs/0"}
    with pytest.raises(InvalidArgumentError, match="does not fit"):
        toy.say("true" + END, OutputRules(json_schema=json.dumps(schema)))


@pytest.mark.parametrize(("depth", "fault"), [(25, "at #/0/0"), (60, "nests too deeply")])
def test_a_long_chain_of_references_in_a_deep_value_overflows_no_stack(depth, fault):
    links = {str(at): {"$ref": f"#/$defs/{at + 1}", "minimum": 0} for at in range(2400)}
    last = {"type": "array", "items": {"$ref": "#/$defs/0"}}
    schema = json.dumps({"$defs": links | {"2400": last}, "$ref": "#/$defs/0"})
    with pytest.raises(InvalidArgumentError, match=fault):
        toy.say("[" * depth + "1" + "]" * depth + END, OutputRules(json_schema=schema))


def test_a_fault_under_thousands_of_choices_is_not_explained():
    links = {str(at): {"anyOf": [{"$ref": f"#/$defs/{at + 1}"}]} for at in range(2400)}
    last = {"type": "array", "items": {"$ref": "#/$defs/0"}}
    schema = json.dumps({"$defs": links | {"2400": last}, "$ref": "#/$defs/0"})
    with pytest.raises(InvalidArgumentError, match="the validator rejects it"):
        toy.say("[" * 8 + "1" + "]" * 8 + END, OutputRules(json_schema=schema))


def test_patterns_are_bounded_in_size_and_in_time(monkeypatch):
    large = {"anyOf": [{"pattern": rf"\p{{L}}{{90}}{number}"} for number in range(2000)]}
    with pytest.raises(
        InvalidArgumentError, match=r"needs more than 14 MiB to compile, at .*pattern"
    ):
        reply_to(large)

    reply = reply_to({"items": {"pattern": "a"}})
    assert can_say(toy, reply, json.dumps(["a"] * 20))
    monkeypatch.setattr(time, "thread_time", itertools.count(0, 0.1).__next__)
    with pytest.raises(InvalidArgumentError, match="patterns take more than 1 s"):
        reply.feed(toy.end)


KEYS = st.sampled_from("ab")
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 2, 1.5, "", "a", "ab"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner),
    max_leaves=3,
)
TYPES = st.sampled_from(["null", "boolean", "integer", "number", "string", "array", "object"])
PLAIN = {
    "type": st.lists(TYPES, min_size=1, max_size=4, unique=True),
    "enum": st.lists(VALUES, min_size=1, max_size=4),
    "required": st.lists(KEYS, unique=True),
    "pattern": st.sampled_from(["a", "^$", "^(?!b)a?"]),
    "uniqueItems": st.booleans(),
    **dict.fromkeys(("minimum", "maxLength", "minItems", "maxProperties"), st.integers(0, 2)),
}


def some_of(keywords):
    names = st.lists(st.sampled_from(sorted(keywords)), max_size=3, unique=True)
    return names.flatmap(lambda some: st.fixed_dictionaries({key: keywords[key] for key in some}))


def nested(inner):
    lists = dict.fromkeys(
        ("allOf", "anyOf", "oneOf", "prefixItems"), st.lists(inner, min_size=1, max_size=2)
    )
    single = dict.fromkeys(("not", "if", "then", "else", "items", "additionalProperties"), inner)
    return some_of(PLAIN | lists | single | {"properties": st.dictionaries(KEYS, inner)})


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(nested(nested(some_of(PLAIN))), st.lists(VALUES, min_size=4, max_size=4))
def test_a_value_is_returned_only_if_an_independent_validator_agrees(schema, values):
    schema = {"type": ["null", "boolean", "number", "string", "array", "object"]} | schema
    fits = reference(schema).is_valid
    try:
        reply_to(schema)
    except InvalidArgumentError:
        assert not any(map(fits, values))
        return
    for value in values:
        try:
            returned = can_answer(schema, json.dumps(value))
        except InvalidArgumentError:
            returned = False
        is_plain = not isinstance(value, dict | list)  # keys have an order, and may be unlisted
        assert returned == fits(value) if is_plain else returned <= fits(value)
