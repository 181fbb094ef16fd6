"""Formats with a notation or thinking tags of their own: what is read, allowed and forced."""

import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge0.errors import UnsupportedError
from edge0.text import OutputRules, Role, TextMessage, Tool, ToolCall
from edge0.text.formats import recognise
from edge0.text.thinking import Thinking
from tests.text.babble import WORDS, allowed, babble, can_say
from tests.text.test_calls import CHOICES, END, SCHEMAS, arguments, tool
from tests.text.test_constraints import REQUIRED
from tests.text.test_parser import OSLO, Outcome, parse, quick, run
from tests.text.toy import TEMPLATES, TOOLS, Toy, user

ANALYSIS, FINAL = "<|channel|>analysis<|message|>", "<|channel|>final<|message|>"
NEXT = "<|end|><|start|>assistant"
TO_WEATHER = "<|channel|>commentary to=functions.weather <|constrain|>json<|message|>"
CLOCK = ("clock", "{}")
SPELLINGS = [
    ("channels", TO_WEATHER + OSLO[1], [OSLO]),
    ("channels", " to=functions.clock<|channel|>commentary json<|message|>{}", [CLOCK]),
    (
        "gemma",
        '<|tool_call>call:weather{city:<|"|>Oslo<|"|>}<tool_call|><|tool_call>call:clock{}'
        "<tool_call|>",
        [OSLO, CLOCK],
    ),
    ("mistral", f"[TOOL_CALLS]weather[ARGS]{OSLO[1]}[TOOL_CALLS]clock[ARGS]{{}}", [OSLO, CLOCK]),
    ("phi", '<|tool_call|>[{"name": "clock", "arguments": {}}]<|/tool_call|>', [CLOCK]),
    (
        "arguments",
        "<tool_call>weather<arg_key>city</arg_key><arg_value>Oslo</arg_value></tool_call>"
        "<tool_call>clock</tool_call>",
        [OSLO, CLOCK],
    ),
    (
        "arguments",
        "<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value>\n</tool_call>",
        [OSLO],
    ),
    (
        "python",
        "<|tool_call_start|>[weather(city='Oslo'), clock(), weather(city=\"Oslo\")]"
        "<|tool_call_end|>",
        [OSLO, CLOCK, OSLO],
    ),
]
# How a turn opens its reasoning, how edge0 closes it, and what comes before the answer.
THINKING = [
    ("channels", ANALYSIS, NEXT, FINAL),
    ("gemma", "<|channel>thought\n", "\n<channel|>", ""),
    ("mistral", "[THINK]", "[/THINK]", ""),
]


@pytest.mark.parametrize("tags", [None, ()], ids=["tokens", "plain"])
@pytest.mark.parametrize(("form", "output", "calls"), SPELLINGS)
def test_the_usual_spellings_are_read_and_allowed(form, output, calls, tags):
    assert parse(output, form) == Outcome(calls=calls)
    toy = Toy(form, tags=tags)
    for choice in CHOICES:
        reply = toy.reply(tools=TOOLS, tool_choice=choice)
        assert can_say(toy, reply, output + END)
        assert [(call.name, call.arguments_json) for call in reply.tool_calls] == calls


@pytest.mark.parametrize(("form", "output", "calls"), SPELLINGS)
def test_a_call_that_is_cut_anywhere_is_whole_or_absent(form, output, calls):
    for cut in range(len(output)):
        found = run([output[:cut]], form).calls
        assert found == calls[: len(found)]


@pytest.mark.parametrize(("form", "output", "calls"), SPELLINGS[2:])
def test_a_call_may_follow_text_on_its_line_and_a_mention_is_text(form, output, calls):
    assert parse(f"Wait.{output}", form) == Outcome("Wait.", calls=calls)
    mention = f"Write {recognise(TEMPLATES[form]).openers[0]} first."
    assert parse(mention, form) == Outcome(mention)


TEXTS = st.text("ab '\"\\\n<>{}[](),:=é\x00", max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-99, 99) | st.just(-1.5e-7) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab_", min_size=1), inner),
    max_leaves=5,
)


@pytest.mark.parametrize("form", ["gemma", "arguments", "python"])
def test_any_arguments_as_they_are_written_are_allowed_and_read_back(form):
    toy, tools = Toy(form), [*TOOLS, tool(text={"type": "string"}, items={"type": "array"})]

    @settings(quick, max_examples=20)
    @given(TEXTS, st.lists(VALUES, max_size=3))
    def check(text, items):
        values = {"items": items, "text": text}
        written = recognise(TEMPLATES[form]).write([ToolCall("", "f", json.dumps(values))], str)
        reply = toy.reply(tools=tools, tool_choice=REQUIRED)
        assert can_say(toy, reply, written + END)
        assert arguments(reply) == [values]

    check()


@pytest.mark.parametrize("tags", [None, ()], ids=["tokens", "plain"])
@pytest.mark.parametrize(
    ("form", "beginning"),
    [
        ("channels", "<|channel|>commentary to="),
        ("gemma", "<|tool_call>"),
        ("mistral", "Wait.[TOOL_CALLS]tool7"),
        ("phi", "<|tool_call|>"),
        ("arguments", "<tool_call>"),
        ("python", "<|tool_call_start|>"),
    ],
)
def test_an_automatic_call_fits_once_it_has_begun(form, beginning, tags):
    toy = Toy(form, words=WORDS, tags=tags)
    tools = [Tool(name, "", json.dumps(schema)) for name, schema in SCHEMAS.items()]
    for seed in range(2):
        reply = toy.reply(tools=tools, parallel_tool_calls=False)
        assert can_say(toy, reply, beginning)
        [call] = babble(toy, reply, seed).tool_calls
        jsonschema.validate(json.loads(call.arguments_json), SCHEMAS[call.name])


@pytest.mark.parametrize("form", ["gemma", "arguments", "python"])
@pytest.mark.parametrize(
    "schema",
    [
        {"enum": ["", "it's", 'a "b"', 2, None, [True], {"a:b": "c"}]},
        {"type": "string", "minLength": 2, "maxLength": 3},
        {"properties": {"a b": {"const": 1}, "c:d": {"const": ""}}, "required": ["a b", "c:d"]},
        {"patternProperties": {"^k[0-9]$": {"type": "boolean"}}, "additionalProperties": False},
    ],
)
def test_whatever_a_notation_allows_fits_the_schema(form, schema):
    toy = Toy(form, words=WORDS)
    schema = schema if "type" in schema or "enum" in schema else schema | {"type": "object"}
    for seed in range(5):
        reply = toy.reply(tools=[tool(x=schema)], tool_choice=REQUIRED, parallel_tool_calls=False)
        [values] = arguments(babble(toy, reply, seed))
        jsonschema.validate(values["x"], schema)


@pytest.mark.parametrize(
    ("form", "written", "value"),
    [
        ("python", r"""f(x=['a\'"\x41\d', None, {'k': True}])""", ["a'\"A\\d", None, {"k": True}]),
        ("gemma", 'call:f{ x: {<|"|>a<|"|>: None, b c:[1, 2.5]} }', {"a": None, "b c": [1, 2.5]}),
    ],
)
def test_looser_spellings_are_read(form, written, value):
    opener = recognise(TEMPLATES[form]).openers[0]
    [(_, read)] = parse(opener + written, form, tools=[tool(x={})]).calls
    assert json.loads(read) == {"x": value}


def test_values_that_nest_too_deeply_are_rejected():
    block = "<|tool_call>call:f{x:" + "[" * 5000
    assert run([block], "gemma", tools=[tool(x={})]) == Outcome(rejected=[block])


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (f"{ANALYSIS}Hm.{NEXT}{FINAL}Yes.", Outcome("Yes.", "Hm.")),
        (f"{ANALYSIS}a{NEXT}{ANALYSIS}b{NEXT}{FINAL}c<|end|>", Outcome("c", "a\n\nb")),
        (f"{ANALYSIS}Hm.<|end|><|start|>", Outcome("", "Hm.")),
        (f"{FINAL}Write <|end|> to= last.", Outcome("Write <|end|> to= last.")),
        ("<|channel|>final <|constrain|>json<|message|>{}", Outcome("{}")),
        (f"<|channel|>commentary{FINAL}Yes.", Outcome("Yes.")),
        ("No header.", Outcome("No header.")),
        (
            f"{ANALYSIS}Hm.{NEXT}<|channel|>commentary<|message|>Wait.{NEXT}{TO_WEATHER}{OSLO[1]}",
            Outcome("Wait.", "Hm.", [OSLO]),
        ),
        (
            f"<|channel|>analysis to=python code<|message|>1{NEXT}{FINAL}No.",
            Outcome("No.", rejected=[f"to=python code<|message|>1{NEXT}"]),
        ),
    ],
)
def test_channels_are_reasoning_answer_and_calls(output, expected):
    assert parse(output, "channels", Thinking.POSSIBLE) == expected


@pytest.mark.parametrize(("form", "opener", "closing", "header"), THINKING)
def test_a_spent_budget_closes_the_reasoning(form, opener, closing, header):
    toy = Toy(form)
    reply = toy.reply(OutputRules(thinking_budget=3 + opener.count("\n")), thinking=True)
    assert can_say(toy, reply, opener + "Hm,")
    assert reply.forced() == toy.tokens(closing)
    assert can_say(toy, reply, f"{closing}{header}Yes.{END}")
    assert (reply.reasoning, reply.text) == ("Hm,", "Yes.")


@pytest.mark.parametrize(("form", "opener", "closing", "header"), THINKING)
def test_a_constraint_holds_after_the_reasoning(form, opener, closing, header):
    toy = Toy(form)

    def say(text):
        reply = toy.reply(OutputRules(regex="yes"), thinking=True)
        return can_say(toy, reply, text + END) and (reply.reasoning, reply.text)

    assert say(f"{opener}No.{closing}{header}yes") == ("No.", "yes")
    assert not say(f"{opener}No.{closing}{header}no")
    assert not say(f"{opener}No.")
    for seed in range(6):
        rules = OutputRules(regex="yes|no", thinking_budget=20)
        reply = toy.reply(rules, thinking=seed > 1, tools=TOOLS if seed % 2 else ())
        assert babble(toy, reply, seed).text in ("yes", "no") or reply.tool_calls


@pytest.mark.parametrize(("form", "opener", "closing", "header"), THINKING)
def test_with_thinking_off_no_tag_reaches_the_answer(form, opener, closing, header):
    toy = Toy(form)
    reply = toy.reply(tools=TOOLS)
    assert can_say(toy, reply, opener)
    assert form == "gemma" or allowed(toy, reply) == toy.tokens(closing)[:1]
    assert can_say(toy, reply, f"{closing}{header}Yes.{END}")
    assert (reply.reasoning, reply.text) == ("", "Yes.")


def test_with_neither_thinking_nor_tools_the_prompt_opens_the_final_channel():
    toy = Toy("channels")
    assert toy.render().text.endswith(FINAL)
    assert toy.say(" to=be or not")[0].text == " to=be or not"


def test_no_call_can_be_required_in_a_continued_channel():
    messages = user("Hi"), TextMessage(Role.ASSISTANT, "It is")
    with pytest.raises(UnsupportedError, match="cannot call"):
        Toy("channels").render(
            *messages, tools=TOOLS, tool_choice=REQUIRED, continue_final_message=True
        )
