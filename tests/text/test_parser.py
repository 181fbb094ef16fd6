"""Every case runs whole, a character at a time, and cut in two at each position."""

import json
from dataclasses import dataclass, field

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge0.text import ChatInput, OutputKind, Tool, ToolCall
from edge0.text.channels import ChannelParser
from edge0.text.formats import recognise
from edge0.text.parser import Parser
from edge0.text.thinking import CHANNELS, THINK_TAGS, Thinking, recognise_thinking
from edge0.text.tools import Toolset
from tests.text.toy import FORMS, OWN_TAGS, TEMPLATES, TOOLS, joined

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@dataclass
class Outcome:
    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)
    rejected: list = field(default_factory=list)
    stop: str = ""


def run(pieces, form="plain", thinking=Thinking.OFF, stop=(), tools=TOOLS, several=None):
    toolset = Toolset.from_input(ChatInput(tools=tools, parallel_tool_calls=several))
    tags = recognise_thinking(TEMPLATES[form]) or THINK_TAGS
    kind = ChannelParser if tags is CHANNELS else Parser
    parser = kind(thinking, tags, recognise(TEMPLATES[form]), toolset, stop, False)
    events = [event for piece in pieces for event in parser.feed(piece)]
    events += parser.feed("", last=True)
    calls = check_call_events(events)
    assert calls == parser.calls.complete
    assert len({call.id for call in calls}) == len(calls)
    return Outcome(
        joined(events, OutputKind.ANSWER),
        joined(events, OutputKind.REASONING),
        [(call.name, call.arguments_json) for call in calls],
        [event.text for event in events if event.kind == OutputKind.TOOL_CALL_REJECTED],
        parser.matched_stop,
    )


def check_call_events(events):
    """Each call begins, gets fragments that join to its arguments, and ends or is rejected."""
    calls, begun, fragments = [], None, ""
    for event in events:
        if event.kind.startswith("tool_call"):
            assert event.index == len(calls)
        match event.kind:
            case OutputKind.TOOL_CALL_BEGIN:
                assert begun is None
                begun, fragments = event.tool_call, ""
            case OutputKind.TOOL_CALL_ARGUMENTS:
                assert begun
                fragments += event.text
            case OutputKind.TOOL_CALL_END:
                assert event.tool_call == ToolCall(begun.id, begun.name, fragments)
                calls.append(event.tool_call)
                begun = None
            case OutputKind.TOOL_CALL_REJECTED:
                begun = None
    assert begun is None
    return calls


def parse(text, *arguments, **options):
    whole = run([text], *arguments, **options)
    for pieces in (text, *((text[:cut], text[cut:]) for cut in range(1, len(text)))):
        assert run(pieces, *arguments, **options) == whole, pieces
    return whole


@pytest.mark.parametrize(
    ("output", "stop", "expected"),
    [
        ("red END! blue", ["END!"], Outcome("red ", stop="END!")),
        ("the EN", ["END!"], Outcome("the EN")),
        ("EEND ENEND!", ["END!"], Outcome("EEND EN", stop="END!")),
        ("abcd", ["abcd", "bc"], Outcome("a", stop="bc")),
        ("abcd", ["c", "bc"], Outcome("a", stop="bc")),
    ],
)
def test_stop_strings_are_never_delivered(output, stop, expected):
    assert parse(output, stop=stop) == expected


def test_only_what_may_become_a_stop_string_is_held():
    parser = Parser(
        Thinking.OFF, THINK_TAGS, None, Toolset.from_input(ChatInput()), ["END!"], False
    )
    delivered = [joined(parser.feed(piece), OutputKind.ANSWER) for piece in ("red E", "N", "ough")]
    assert delivered == ["red ", "", "ENough"]


def test_stop_strings_match_the_answer_only():
    output = "<think>\na\n\nb\n</think>\n\nanswer\n\nmore"
    expected = Outcome("answer", "a\n\nb", stop="\n\n")
    assert parse(output, thinking=Thinking.POSSIBLE, stop=["\n\n"]) == expected
    call = '<tool_call>{"name": "weather", "arguments": {"city": "END"}}</tool_call>'
    assert parse(call, "tagged", stop=["END"]) == Outcome(calls=[("weather", '{"city": "END"}')])
    assert parse("a END " + call, "tagged", stop=["END"]) == Outcome("a ", stop="END")


@pytest.mark.parametrize(
    ("output", "thinking", "expected"),
    [
        ("<think>x</think> y", Thinking.OFF, Outcome("<think>x</think> y")),
        ("\n<think>\nx\n</think>\n\n  y", Thinking.POSSIBLE, Outcome("  y", "x")),
        ("so <think>x</think>", Thinking.POSSIBLE, Outcome("so <think>x</think>")),
        ("<think>never closed </thi", Thinking.POSSIBLE, Outcome("", "never closed </thi")),
        ("<thi", Thinking.POSSIBLE, Outcome("<thi")),
        ("x</think>y</think>", Thinking.OPEN, Outcome("y</think>", "x")),
        ("x", Thinking.OPEN, Outcome("", "x")),
    ],
)
def test_thinking(output, thinking, expected):
    assert parse(output, thinking=thinking) == expected


OSLO = ("weather", '{"city": "Oslo"}')
JSON_OSLO = '{"name": "weather", "parameters": {"city": "Oslo"}}'
XML_OSLO = "<function=weather>\n<parameter=city>\nOslo\n</parameter>\n</function>"


@pytest.mark.parametrize(
    ("form", "output", "expected"),
    [
        (
            "tagged",
            '<tool_call>\n{"name": "weather", "arguments": {"city":"a </tool_call> \\"}\\\\"}}\n'
            "</tool_call>",
            Outcome(calls=[("weather", '{"city":"a </tool_call> \\"}\\\\"}')]),
        ),
        (
            "tagged",
            'Wait.\n<tool_call>{"name": "clock", "arguments": {}}</tool_call>\n'
            '<tool_call>{"arguments": {"city": "Oslo"}, "name": "weather"}</tool_call>\n',
            Outcome("Wait.", calls=[("clock", "{}"), OSLO]),
        ),
        ("tagged", '<tool_call>{"name": "clock"}</tool_call>', Outcome(calls=[("clock", "{}")])),
        (
            "list",
            '<|tool_call|>[{"name": "clock", "arguments": {}}, '
            '{"name": "weather", "arguments": {"city": "Oslo"}}]',
            Outcome(calls=[("clock", "{}"), OSLO]),
        ),
        (
            "list",
            '<tool_call>[{"arguments": {"city": "Oslo"}, "name": "weather"}]',
            Outcome(calls=[OSLO]),
        ),
        (
            "list",
            '<tool_call>[{"name": "clock"}]\n</tool_call>',
            Outcome(calls=[("clock", "{}")]),
        ),
        (
            "list",
            '<|tool_call|>[{"name": "clock"}, {"na',
            Outcome(calls=[("clock", "{}")], rejected=['<|tool_call|>, {"na']),
        ),
        ("bare", '{"name": "weather", "parameters": {"city": "Oslo"}}', Outcome(calls=[OSLO])),
        (
            "bare",
            '<|python_tag|>{"type": "function", "name": "weather", "parameters": {"city": "Oslo"}}',
            Outcome(calls=[OSLO]),
        ),
        (
            "xml",
            f"Wait.\n\n<tool_call>\n<function=clock>\n</function>\n</tool_call>\n"
            f"<tool_call>\n{XML_OSLO}\n</tool_call>",
            Outcome("Wait.", calls=[("clock", "{}"), OSLO]),
        ),
        (
            "xml",
            "<tool_call>\n<function=weather>\n<parameter=city>\nOslo</parameter>\n</function>\n"
            f"</tool_call>\n<tool_call>\n{XML_OSLO}\n</tool_call>",
            Outcome(calls=[OSLO, OSLO]),
        ),
        (
            "xml",
            "<tool_call><function=weather><parameter=city>Oslo</parameter></function></tool_call>",
            Outcome(calls=[OSLO]),
        ),
        ("xml", f"Wait.\n\n{XML_OSLO}\n</tool_call>", Outcome("Wait.", calls=[OSLO])),
        ("xml", f"{XML_OSLO}\n{XML_OSLO}", Outcome(calls=[OSLO, OSLO])),
        ("bare", f"{JSON_OSLO}; {JSON_OSLO}", Outcome(calls=[OSLO, OSLO])),
        ("bare", f"<|python_tag|>{JSON_OSLO};\n{JSON_OSLO};", Outcome(calls=[OSLO, OSLO])),
        ("list", f"<tool_call>{JSON_OSLO}</tool_call>", Outcome(calls=[OSLO])),
        ("tagged", f"Wait. <tool_call>\n{JSON_OSLO}", Outcome("Wait. ", calls=[OSLO])),
        ("tagged", f"<tool_call>{JSON_OSLO}</tool_c", Outcome(calls=[OSLO])),
    ],
)
def test_calls(form, output, expected):
    assert parse(output, form) == expected


@pytest.mark.parametrize(
    ("form", "block"),
    [
        ("tagged", '<tool_call>\n{"name": "weather", "arguments": {"city": "Os'),
        ("tagged", '<tool_call>{"name": "weather", "arguments": {"city": Oslo}}</tool_call>'),
        ("tagged", '<tool_call>{"name": "weather", "arguments": {"days": NaN}}</tool_call>'),
        ("tagged", '<tool_call>{"name": "weather", "arguments": ["Oslo"]}</tool_call>'),
        ("tagged", '<tool_call>{"name": "weather", "arguments": {</tool_call>'),
        ("tagged", '<tool_call>{"name": "unknown", "arguments": {}}</tool_call>'),
        ("tagged", '<tool_call>{"name": "weather", "arguments": {"city": 3}}</tool_call>'),
        ("tagged", "<tool_call>"),
        ("list", '<|tool_call|>[{"arguments": {"city": "Os'),
        ("bare", '{"name": "weather", "parameters": {"city": "Os'),
        ("xml", "<tool_call>\n<function=weather>\n<parameter=city>\nOs"),
    ],
)
def test_a_broken_block_is_rejected_with_its_text(form, block):
    assert parse(block, form) == Outcome(rejected=[block])


def test_a_call_can_follow_a_rejected_one():
    bad = "<tool_call>oops</tool_call>"
    outcome = parse(f"{bad}\n<tool_call>{XML_OSLO}</tool_call>", "xml")
    assert outcome == Outcome(calls=[OSLO], rejected=[bad])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "answer",
    [
        '{"name": "weather", "age": 3}',
        '{"name": "weather"}',
        ' {"name": "Ada", "parameters": {}}',
        '{"parameters": {"a": 1}, "name": "Ada"}',
        'Try {"name": "clock", "parameters": {}}',
        "a <tool b\n",
        "Write <tool_call> or <|tool_call|>, and then the call.",
        "#include <functional>\n<function=main> and <function=",
    ],
)
def test_what_only_resembles_a_call_is_answer(form, answer):
    assert parse(answer, form) == Outcome(answer)


@pytest.mark.parametrize("ending", ["", "\n", "\n</think>\n\n"])
@pytest.mark.parametrize(("form", "body"), [("xml", XML_OSLO), ("tagged", JSON_OSLO)])
def test_calls_that_end_the_reasoning_are_calls(form, body, ending):
    call = f"<tool_call>\n{body}\n</tool_call>"
    thought = f"I could write <tool_call>, or\n{call}\nYes."
    outcome = parse(f"{thought}\n\n{call}\n{call}{ending}", form, Thinking.OPEN)
    assert outcome == Outcome("", thought, [OSLO, OSLO])
    assert parse(f"{call}</think>{call}", form, Thinking.OPEN) == Outcome("", call, [OSLO])


@pytest.mark.parametrize("form", ["xml", "tagged"])
@pytest.mark.parametrize("mention", ["<tool_call>", '<tool_call>{"na', "<tool_call>\n<function=x"])
def test_a_mention_of_the_tag_in_reasoning_is_reasoning(form, mention):
    assert parse(f"Use {mention}", form, Thinking.OPEN) == Outcome("", f"Use {mention}")
    assert parse(f"{mention}</think>No.", form, Thinking.OPEN) == Outcome("No.", mention)


def test_call_tags_mean_nothing_in_a_draft_or_without_tools():
    call = '<tool_call>{"name": "clock"}</tool_call>'
    assert parse(f"{call}</think>No.", "tagged", Thinking.OPEN) == Outcome("No.", call)
    assert parse(call, "tagged", tools=()) == Outcome(call)


@pytest.mark.parametrize(
    ("form", "output"),
    [
        ("tagged", '<tool_call>{"name": "clock"}</tool_call>' * 2),
        ("list", '<|tool_call|>[{"name": "clock"}, {"name": "clock"}]'),
    ],
)
def test_without_parallel_calls_the_first_ends_the_turn(form, output):
    assert parse(output, form, several=False) == Outcome(calls=[("clock", "{}")])


@pytest.mark.parametrize(
    ("schema", "written", "value"),
    [
        ({"type": "string"}, "0042", "0042"),
        (
            {"type": "string"},
            '  if a:\n    b("</parameter>")\n',
            '  if a:\n    b("</parameter>")\n',
        ),
        ({"type": "string"}, '"quoted"', '"quoted"'),
        ({"type": "string"}, "", ""),
        ({"type": "string", "maxLength": 3}, "12", "12"),
        ({"type": "integer"}, "3", 3),
        ({"type": "boolean"}, "True", True),
        ({"type": "array"}, '[1, "a"]', [1, "a"]),
        ({"type": ["string", "null"]}, "None", None),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "3", "3"),
        ({}, "some words", "some words"),
        ({}, "12", 12),
        ({"enum": ["1", "2"]}, "2", "2"),
        ({"enum": [1, "2"]}, "1", 1),
        ({"enum": [2, "true"]}, "true", "true"),
        ({"$ref": "#/$defs/text"}, "2.10", "2.10"),
        ({"allOf": [{"$ref": "#/$defs/text"}]}, "null", "null"),
        ({"anyOf": [{"$ref": "#/$defs/text"}, {"type": "integer"}]}, "2.10", "2.10"),
        (
            {"type": "string"},
            "<a>\n <parameter>1</parameter>\n <b>",
            "<a>\n <parameter>1</parameter>\n <b>",
        ),
    ],
)
def test_xml_values_take_their_type_from_the_schema(schema, written, value):
    parameters = {"properties": {"x": schema}, "$defs": {"text": {"type": "string"}}}
    tool = Tool("f", parameters_json=json.dumps(parameters))
    body = f"<function=f>\n<parameter=x>\n{written}\n</parameter>\n</function>"
    outcome = parse(f"<tool_call>\n{body}\n</tool_call>", "xml", tools=[tool])
    assert outcome == Outcome(calls=[("f", json.dumps({"x": value}))])


FRAGMENTS = [
    *("<think>", "</think>", "<tool_call>", "</tool_call>", "<|tool_call|>", "<|python_tag|>"),
    *('{"name": "clock"', ', "arguments": ', "{}", "{", "}", "[", "]", ",", '"', "\\", "\n", " "),
    *("<function=weather>", "<parameter=city>", "\n</parameter>", "</function>", "END", "é"),
    *(JSON_OSLO, XML_OSLO, "</parameter>", ";", "<"),
]
SIGNS = [*"{}[](),:=\"'\\\n é<1", "END", "weather", "city", "True", "<think>", "</think>"]


def fragments(form):
    """A format with tags of its own gets those, and the beginnings and ends of a call."""
    if form not in OWN_TAGS:
        return FRAGMENTS
    tags = recognise_thinking(TEMPLATES[form]) or THINK_TAGS
    call = recognise(TEMPLATES[form]).write([ToolCall("", *OSLO)], str)
    cuts = range(0, len(call), 5)
    parts = [*(call[:cut] for cut in cuts), *(call[cut:] for cut in cuts), call]
    return [*parts, *SIGNS, *OWN_TAGS[form], tags.opener, tags.closer, "".join(tags.answer_header)]


@pytest.mark.parametrize("form", FORMS)
@quick
@given(st.data(), st.sampled_from(Thinking))
def test_any_output_parses_the_same_however_it_is_cut(form, data, thinking):
    most = 4 if form in OWN_TAGS else 12  # whose fragments are longer
    pieces = data.draw(st.lists(st.sampled_from(fragments(form)), max_size=most))
    options = {"thinking": thinking, "stop": ["END\n", "é,"]}
    assert run(pieces, form, **options) == parse("".join(pieces), form, **options)


@pytest.mark.parametrize("form", FORMS)
@quick
@given(st.text(max_size=20), st.integers(1, 9))
def test_a_written_call_reads_back(form, city, days):
    arguments = json.dumps({"city": city, "days": days}, ensure_ascii=False)
    written = recognise(TEMPLATES[form]).write([ToolCall("", "weather", arguments)], str)
    assert run(written, form) == Outcome(calls=[("weather", arguments)])
