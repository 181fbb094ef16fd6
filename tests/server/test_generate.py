"""What a Generate stream holds."""

import json
import math

import pytest

from edge0_client import edge0_pb2 as pb
from tests.server.calls import chat, refusal, result_of
from tests.support.scripted_model import FIRST_PIECE, scripted_model

WEATHER = {"name": "weather", "parameters_json": '{"type": "object"}'}
ARGUMENTS = '{"z": 3, "a": 9007199254740993}'


def events(responses, kind):
    return [each.event for each in responses if each.event.kind == pb.OutputKind.Value(kind)]


def joined(responses, kind):
    return "".join(event.text for event in events(responses, kind))


def test_the_simplest_call_streams_started_events_and_one_result(start, greeter):
    responses = list(start(greeter).stream())
    first, *middle, last = (response.WhichOneof("update") for response in responses)
    assert (first, set(middle), last) == ("started", {"event"}, "result")
    result = result_of(responses)
    assert joined(responses, "OUTPUT_KIND_ANSWER") == result.text == "Hello, wörld"
    assert (result.model, result.stop_reason) == ("greeter", pb.STOP_REASON_END_OF_GENERATION)
    assert (result.generated_tokens, result.computed_tokens) == (4, result.input_tokens)
    assert result.state_valid
    assert not result.HasField("error")


def test_calls_without_a_session_reuse_their_prefix(start, greeter):
    caller, opening = start(greeter), "Tell me something. " * 5
    assert caller.ask(opening + "A story").reuse_method == pb.REUSE_METHOD_FIRST
    second = caller.ask(opening + "One joke")
    assert second.reused_tokens == 1 + len("user\n" + opening)
    assert second.reused_tokens + second.computed_tokens == second.input_tokens
    assert caller.ask(opening + "One joke", overrides={"reuse": False}).reused_tokens == 0


def test_progress_comes_in_the_stream_when_asked_for(start, greeter):
    responses = list(start(greeter, prefill_chunk=16).stream("x" * 50, report_progress=True))
    reports = [each.progress for each in responses if each.HasField("progress")]
    total = result_of(responses).input_tokens
    assert [report.computed_tokens for report in reports] == [*range(0, total, 16), total]
    assert all(report.pending_tokens == total - report.computed_tokens for report in reports)


def test_absent_figures_have_reasons(start, greeter):
    result = start(greeter).ask(overrides={"max_tokens": 1})
    summary = result.request_summary
    assert result.stop_reason == pb.STOP_REASON_LENGTH
    assert summary.HasField("first_token_seconds")
    assert not summary.HasField("decode_tokens_per_second")
    assert summary.decode_reason


def test_a_stop_string_is_never_delivered(start, greeter):
    responses = list(start(greeter).stream(overrides={"stop": ["o, w"]}))
    assert joined(responses, "OUTPUT_KIND_ANSWER") == "Hell"
    assert result_of(responses).matched_stop == "o, w"


def test_logprobs_carry_raw_bytes_while_text_stays_whole(start, tmp_path):
    pieces = [b" \xf0\x9f", b"\xa6", b"\x80"]
    caller = start(scripted_model(tmp_path / "crab.gguf", pieces))
    responses = list(caller.stream(overrides={"logprobs": True, "top_logprobs": 2}))
    logprobs = [event.logprob for event in events(responses, "OUTPUT_KIND_TOKEN_LOGPROB")]
    assert [entry.bytes for entry in logprobs[:3]] == pieces
    assert [len(logprobs[0].top), logprobs[0].top[0].token] == [2, FIRST_PIECE]
    assert result_of(responses).text.strip() == "🦀"


def test_thinking_and_a_tool_round_trip(start, tmp_path):
    call = ['<tool_call>{"name": "weather", "arguments": ', ARGUMENTS, "}</tool_call>"]
    pieces = ["<think>", "Hm.", "</think>", *call]
    caller = start(scripted_model(tmp_path / "agent.gguf", pieces, after_tool=["Sunny."]))
    conversation = chat("Weather?") | {"tools": [WEATHER]}
    responses = list(caller.stream(input=conversation, overrides={"thinking": True}))
    result = result_of(responses)
    (made,) = result.tool_calls
    assert result.stop_reason == pb.STOP_REASON_TOOL_CALLS
    assert joined(responses, "OUTPUT_KIND_REASONING") == result.reasoning == "Hm."
    assert joined(responses, "OUTPUT_KIND_TOOL_CALL_ARGUMENTS") == made.arguments_json == ARGUMENTS
    assert events(responses, "OUTPUT_KIND_TOOL_CALL_BEGIN")[0].tool_call.id == made.id != ""
    assert events(responses, "OUTPUT_KIND_TOOL_CALL_END")[0].tool_call == made

    conversation["messages"] += [
        {"role": "ROLE_ASSISTANT", "reasoning_content": result.reasoning, "tool_calls": [made]},
        {"role": "ROLE_TOOL", "content": "sun", "tool_call_id": made.id},
    ]
    assert ARGUMENTS in caller.RenderPrompt(input=conversation).text
    assert caller.ask(input=conversation, overrides={"thinking": False}).text == "Sunny."


def test_a_constraint_binds_the_answer(start, greeter):
    schema = json.dumps({"enum": ["north"]})
    assert json.loads(start(greeter).ask(overrides={"json_schema": schema}).text) == "north"


def test_a_reported_seed_repeats_the_turn(start, tiny_model):
    caller = start(tiny_model("llama"))
    settings = {"temperature": 2, "max_tokens": 16, "ignore_end_of_generation": True}
    first = caller.ask(overrides=settings)
    assert caller.ask(overrides=settings | {"seed": first.configuration.seed}).text == first.text
    assert caller.ask(overrides=settings).text != first.text


@pytest.mark.parametrize(
    ("name", "value"), [("temperature", math.nan), ("max_tokens", -1), ("stop", ["x"] * 100)]
)
def test_an_invalid_value_is_refused_by_name(start, greeter, name, value):
    error = refusal(start(greeter).ask, overrides={name: value})
    assert (error.category, error.field) == (pb.ERROR_CATEGORY_INVALID_ARGUMENT, name)


def test_a_turn_runs_to_the_end_of_the_context(start, endless):
    result = start(endless, context=64).ask()
    assert result.stop_reason == pb.STOP_REASON_CAPACITY
    assert result.input_tokens + result.generated_tokens == 64


def test_a_long_text_gets_all_its_tokens(start, greeter):
    caller, text = start(greeter), "long text " * 20_000
    assert bytes(list(caller.Tokenize(text=text).tokens)) == text.encode()
