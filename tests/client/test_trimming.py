import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import edge0_client
from edge0_client import edge0_pb2 as pb
from edge0_client.trimming import surplus, without
from tests.support.scripted_model import scripted_model

CONTEXT = 1024


def test_a_long_chat_goes_on_and_mostly_reuses(connect, model):
    chat = connect(model, context=CONTEXT).chat("Be brief.", trim=True, max_tokens=16)
    results = [chat.send(f"Question {number}") for number in range(60)]
    assert {result.text for result in results} == {"Hello there."}
    assert max(result.input_tokens for result in results) > CONTEXT * 0.9
    recomputed = [result for result in results if result.computed_tokens > 100]
    assert 3 <= len(recomputed) <= 8
    questions = [message.content for message in chat.messages[1::2]]
    assert questions == [f"Question {number}" for number in range(60 - len(questions), 60)]
    assert chat.messages[0].content == "Be brief."


def test_nothing_is_dropped_unless_asked_or_for_a_turn_that_fails(connect, model):
    chat = connect(model, context=256).chat()
    chat.send("a" * 100)
    before = list(chat.messages)
    for text, trim in (("b" * 150, False), ("b" * 300, True)):
        with pytest.raises(edge0_client.CapacityExceededError):
            chat.send(text, trim=trim)
        assert chat.messages == before
    chat.send("b" * 150, trim=True)
    assert [message.content for message in chat.messages] == ["b" * 150, "Hello there."]


def test_a_full_chat_is_scored_counted_and_rendered_as_it_would_be_sent(connect, model):
    chat = connect(model, context=256).chat(trim=True, max_tokens=16)
    chat.send("a" * 100)
    before, text = list(chat.messages), "b" * 150
    assert chat.choose(text, ["x", "y"]) == pytest.approx({"x": 0.5, "y": 0.5})
    sizes = {
        chat.score(text, ["x"]).input_tokens,
        chat.count_tokens(text).input_tokens,
        len(chat.render(text).tokens),
    }
    assert chat.count_tokens(text, trim=False).input_tokens > 256
    assert chat.messages == before
    assert sizes == {chat.send(text).input_tokens}


def test_an_agent_keeps_its_task_while_old_rounds_go(connect, tmp_path):
    def read() -> str:
        """Read the log."""
        return "line\n" * 30

    call = ["<tool_call>", '{"name": "read", "arguments": {}}', "</tool_call>"]
    client = connect(scripted_model(tmp_path / "agent.gguf", call), context=CONTEXT)
    chat = client.chat(tools=[read], trim=True, max_tokens=16)
    result = chat.send("Find the fault.", max_tool_rounds=0)
    for _ in range(12):
        assert chat.run_tools(result)
        result = chat.send(max_tool_rounds=0)
    assert chat.messages[0].content == "Find the fault."
    assert len(chat.messages) < 12


@st.composite
def conversations(draw):
    """With rounds of calls, and remarks of the user and the system even among their results."""
    messages = []

    def add(role, **fields):
        messages.append(pb.TextMessage(role=role, content="x" * draw(st.integers(0, 40)), **fields))

    for _ in range(draw(st.integers(1, 12))):
        if role := draw(st.sampled_from([pb.ROLE_SYSTEM, pb.ROLE_USER, pb.ROLE_ASSISTANT, None])):
            add(role)
            continue
        ids = [f"{len(messages)}-{index}" for index in range(draw(st.integers(1, 2)))]
        add(pb.ROLE_ASSISTANT, tool_calls=[pb.ToolCall(id=id) for id in ids])
        for id in ids:
            if draw(st.booleans()):
                add(pb.ROLE_USER)
            add(pb.ROLE_TOOL, tool_call_id=id)
    return messages


async def count(messages):
    size = sum(len(message.content) + 1 for message in messages)
    return pb.CountTokensResponse(input_tokens=size, capacity=150)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(conversations())
def test_calls_stay_with_their_results_and_instructions_stay(messages):
    dropped = asyncio.run(surplus(messages, count, max_tokens=20))
    kept = without(messages, dropped)
    calls = {call.id for message in kept for call in message.tool_calls}
    assert calls == {message.tool_call_id for message in kept if message.role == pb.ROLE_TOOL}
    assert all(messages[at].role != pb.ROLE_SYSTEM for at in dropped)
    assert len(messages) - 1 not in dropped
    assert not dropped or asyncio.run(count(messages)).input_tokens > 130
