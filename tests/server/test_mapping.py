import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge0 import engine
from edge0.server.mapping import (
    MAX_ERROR_BYTES,
    error_message,
    event_message,
    from_message,
    to_message,
)
from edge0_client import edge0_pb2 as pb

texts = st.text("a\0\n温🦀", max_size=3)
calls = st.builds(engine.ToolCall, texts, texts, texts)
messages = st.builds(
    engine.TextMessage, st.sampled_from(engine.Role), texts, texts, st.tuples(calls), texts
)
inputs = st.builds(
    engine.ChatInput,
    st.lists(messages, max_size=3).map(tuple),
    st.tuples(st.builds(engine.Tool, st.just("tool"), texts, texts)),
    st.builds(engine.ToolChoice, st.sampled_from(engine.ToolChoiceMode), texts),
    st.none() | st.booleans(),
)


@pytest.mark.parametrize("enum", pb.DESCRIPTOR.enum_types_by_name.values(), ids=lambda e: e.name)
def test_each_enum_has_the_engines_members(enum):
    prefix = enum.values[0].name.removesuffix("UNSPECIFIED")
    expected = [prefix + member.name for member in getattr(engine, enum.name)]
    assert [value.name for value in enum.values[1:]] == expected


@settings(max_examples=30, derandomize=True, deadline=None)
@given(inputs)
def test_an_input_survives_the_wire(chat):
    wire = to_message(pb.ChatInput, chat).SerializeToString()
    assert from_message(pb.ChatInput.FromString(wire)) == chat


def test_zero_and_false_are_given_and_the_rest_is_unset():
    message = pb.GenerationOverrides(temperature=0, seed=0, thinking=False)
    assert from_message(message) == engine.GenerationOverrides(
        temperature=0, seed=0, thinking=False
    )


def test_lists_maps_and_large_values_keep_their_values():
    values = {"stop": ("a", "b"), "logit_bias": {7: -math.inf}, "seed": 2**64 - 1, "regex": "x"}
    assert from_message(pb.GenerationOverrides(**values)) == engine.GenerationOverrides(**values)


@pytest.mark.parametrize(
    ("chat", "field"),
    [
        ({"messages": [{}]}, "role"),
        ({"messages": [{"role": 99}]}, "role"),
        ({"tools": [{}]}, "name"),
        ({"tool_choice": {"mode": 99}}, "mode"),
    ],
)
def test_a_missing_or_unknown_value_is_refused_by_name(chat, field):
    with pytest.raises(engine.InvalidArgumentError) as caught:
        from_message(pb.ChatInput(**chat))
    assert caught.value.field == field


@pytest.mark.parametrize("kind", engine.OutputKind)
def test_an_event_keeps_its_kind_and_text(kind):
    expected = pb.OutputEvent(kind=f"OUTPUT_KIND_{kind.name}", text="é")
    assert event_message(engine.OutputEvent(kind, "é")).event == expected


def test_a_long_error_keeps_its_cause_and_its_mend():
    error = error_message(engine.ConflictError(f"cause \udcff {'温' * 9000} mend"))
    assert error.message.startswith(r"cause \udcff 温")
    assert error.message.endswith("温 mend")
    assert len(error.message.encode()) <= MAX_ERROR_BYTES + len(" ... ")
