import json
import math
import os
import shutil
from array import array
from pathlib import Path

import gguf
import numpy as np
import pytest

import edge0
from edge0 import ErrorStage, LoadOverrides, OutputKind, StopReason
from edge0 import GenerationOverrides as Overrides
from edge0 import GenerationPhase as Phase
from tests.engine.helpers import HELLO, fixed, reply, trace, user
from tests.support.scripted_model import END_TOKEN

CALL = ("<tool_call>", '{"name": "f", "arguments": ', '{"a":', " 1}", "}", "</tool_call>")
WITH_TOOL = edge0.ChatInput(HELLO, [edge0.Tool("f", "", '{"type": "object"}')])


@pytest.fixture
def say(runtime, script):
    """Runs a script, and checks that its events join to the result."""

    def run(*pieces, input=HELLO, **settings):
        events = []
        model = runtime.load_model(script(*pieces))
        result = model.generate(input, Overrides(**settings), receiver=events.append)
        for kind, whole in (
            (OutputKind.ANSWER, result.text),
            (OutputKind.REASONING, result.reasoning),
        ):
            assert "".join(event.text for event in events if event.kind is kind) == whole
        return result, events

    return run


def test_a_turn_thinks_answers_and_counts_its_end_marker(say):
    result, _ = say("<think>", "hm", "</think>", "Hi", " there")
    assert (result.reasoning, result.text) == ("hm", "Hi there")
    assert (result.stop_reason, result.generated_tokens) == (StopReason.END_OF_GENERATION, 6)
    assert result.state_valid
    assert (result.error, result.error_stage, result.cancel_cause) == (None, None, None)


def test_with_thinking_off_all_is_answer(say):
    assert say("<think>", "x", "</think>", thinking=False)[0].text == "<think>x</think>"


def test_a_spent_thinking_budget_closes_the_reasoning(say):
    result, _ = say("<think>", "a", "b", "c", "d", thinking_budget=2, max_tokens=20)
    assert "d" not in result.reasoning
    assert result.text


def test_split_and_cut_characters_stay_valid_and_logprobs_carry_the_bytes(say):
    pieces = (b" \xf0\x9f", b"\xa6", b"\x80", b"\xf0\x9f", b"\xa6")
    result, events = say(*pieces, max_tokens=4, logprobs=True, thinking=False)
    assert (result.text, result.stop_reason) == (" 🦀\ufffd", StopReason.LENGTH)
    assert tuple(event.logprob.bytes for event in events if event.logprob) == pieces[:4]


def test_a_stop_string_ends_the_turn_and_held_text_is_delivered_without_one(say):
    result, _ = say("red ", "EN", "D! blue", "more", stop=["END!"])
    assert (result.text, result.matched_stop) == ("red ", "END!")
    assert (result.stop_reason, result.generated_tokens) == (StopReason.STOP_STRING, 3)
    assert say("the ", "EN", stop=["END!"])[0].text == "the EN"


def test_a_tool_call_streams_and_is_the_stop_reason(say):
    result, events = say(*CALL, input=WITH_TOOL)
    assert result.stop_reason is StopReason.TOOL_CALLS
    assert (events[0].kind, events[-1].kind) == (
        OutputKind.TOOL_CALL_BEGIN,
        OutputKind.TOOL_CALL_END,
    )
    assert result.tool_calls == (events[-1].tool_call,)
    assert json.loads(result.tool_calls[0].arguments_json) == {"a": 1}


def test_a_call_cut_by_max_tokens_is_rejected_and_an_earlier_one_keeps_the_reason_length(say):
    result, events = say(*CALL, *CALL, input=WITH_TOOL, max_tokens=9)
    assert (result.stop_reason, len(result.tool_calls)) == (StopReason.LENGTH, 1)
    assert events[-1].kind is OutputKind.TOOL_CALL_REJECTED


def test_one_call_ends_the_turn_without_parallel_calls(say):
    single = edge0.ChatInput(HELLO, WITH_TOOL.tools, parallel_tool_calls=False)
    result, _ = say(*CALL, *CALL, input=single)
    assert (result.stop_reason, len(result.tool_calls)) == (StopReason.TOOL_CALLS, 1)


def test_a_tool_round_trip_computes_only_what_is_new(runtime, script):
    session = runtime.load_model(script(*"".join(CALL), after_tool=["Done"])).create_session()
    first = session.generate(WITH_TOOL)
    outcome = edge0.TextMessage(edge0.Role.TOOL, "42", tool_call_id=first.tool_calls[0].id)
    second = session.generate(edge0.ChatInput([*HELLO, reply(first), outcome], WITH_TOOL.tools))
    assert second.text == "Done"
    assert second.reused_tokens >= first.input_tokens


def test_a_constraint_binds_the_answer_and_may_end_it(llama):
    result = llama.generate(HELLO, fixed(50, regex="[0-9]{5}"))
    assert result.text.isdecimal()
    assert (len(result.text), result.stop_reason) == (5, StopReason.END_OF_GENERATION)


def test_logprobs_come_from_the_unmodified_logits(llama):
    def first(**settings):
        events = []
        llama.generate(HELLO, fixed(1, top_logprobs=5, **settings), receiver=events.append)
        return events[0].logprob

    greedy = first(temperature=0)
    assert (greedy.token, greedy.logprob) == (greedy.top[0].token, greedy.top[0].logprob)
    assert sorted(greedy.top, key=lambda each: -each.logprob) == list(greedy.top)
    last = greedy.top[4]
    biased = first(temperature=0.5, logit_bias={last.token: 100})
    assert (biased.token, biased.logprob, biased.top) == (last.token, last.logprob, greedy.top)


def test_the_end_marker_can_be_ignored(runtime, script):
    _, tokens = trace(runtime.load_model(script("a")), HELLO, fixed(5))
    assert len(tokens) == 5
    assert END_TOKEN not in dict(tokens)


def test_the_context_bounds_input_and_output(runtime, script):
    model = runtime.load_model(script("a", loop=True, context=40))
    size = runtime.count_tokens(HELLO).input_tokens
    unbounded, too_many = model.generate(HELLO), model.generate(HELLO, Overrides(max_tokens=99))
    for result in (unbounded, too_many):
        assert (result.stop_reason, result.generated_tokens) == (StopReason.CAPACITY, 40 - size)
    assert (unbounded.configuration.max_tokens, too_many.configuration.max_tokens) == (
        40 - size,
        99,
    )

    full = model.generate([user("Hello" + "x" * (40 - size))])
    assert (full.stop_reason, full.input_tokens, full.text) == (StopReason.CAPACITY, 40, "")
    too_long = [user("Hello" + "x" * (41 - size))]
    with pytest.raises(edge0.CapacityExceededError, match=r"41.*40"):
        model.generate(too_long)
    assert runtime.count_tokens(too_long) == edge0.TokenCount(41, 40)


@pytest.mark.parametrize("error", [edge0.BackendError("gone"), ValueError("bug")])
def test_a_receiver_that_raises_fails_the_turn_and_keeps_the_session(llama, error):
    calls = []

    def refuse(event):
        calls.append(event)
        raise error

    session = llama.create_session()
    result = session.generate(HELLO, fixed(), receiver=refuse)
    assert (result.stop_reason, result.error_stage) == (StopReason.FAILED, ErrorStage.DELIVERY)
    assert error in (result.error, result.error.__cause__)
    assert (len(calls), result.state_valid) == (1, True)
    assert trace(session, HELLO, fixed())[1] == trace(llama, HELLO, fixed())[1]


def test_a_failure_to_deliver_held_text_fails_the_turn(runtime, script):
    model = runtime.load_model(script("EN"))
    result = model.generate(HELLO, Overrides(stop=["END"]), receiver=lambda event: 1 / 0)
    assert result.error_stage is ErrorStage.DELIVERY


def test_a_keyboard_interrupt_passes_through_and_leaves_the_session_usable(llama):
    def interrupt(event):
        raise KeyboardInterrupt

    session = llama.create_session()
    with pytest.raises(KeyboardInterrupt):
        session.generate(HELLO, fixed(), receiver=interrupt)
    assert trace(session, HELLO, fixed())[1] == trace(llama, HELLO, fixed())[1]


def test_no_token_to_draw_fails_at_sampling(llama):
    result = llama.generate(HELLO, Overrides(logit_bias=dict.fromkeys(range(288), -math.inf)))
    assert (result.error_stage, result.state_valid) == (ErrorStage.SAMPLING, True)


def test_logits_that_are_not_numbers_invalidate_the_session(runtime, script):
    path = script("a")
    norm = np.ones(32, np.float32).tobytes()
    path.write_bytes(path.read_bytes().replace(norm, bytes(array("f", [math.nan] * 32)), 1))
    session = runtime.load_model(path).create_session()
    result = session.generate(HELLO)
    assert isinstance(result.error, edge0.BackendError)
    assert (result.stop_reason, result.state_valid) == (StopReason.FAILED, False)
    with pytest.raises(edge0.SessionInvalidError):
        session.generate(HELLO)
    session.release()


@pytest.mark.parametrize("name", ["attn_k", "attn_v"])
@pytest.mark.parametrize("kernels", ["auto", "ggml"])
def test_one_weight_that_is_not_a_number_fails_the_turn(
    runtime, tiny_model, tmp_path, name, kernels
):
    path = shutil.copy(tiny_model("llama"), tmp_path)
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path, "r+").tensors}
    tensors[f"blk.0.{name}.weight"].data[3, 5] = np.nan
    model = runtime.load_model(path, LoadOverrides(model_options={"kernels": kernels}))
    result = model.generate(HELLO, fixed())
    assert (result.stop_reason, result.generated_tokens) == (StopReason.FAILED, 0)
    assert runtime.count_tokens(HELLO, session=model.create_session().id).reused_tokens == 0


def test_a_file_cut_under_slots_fails_the_turn_at_forward(runtime, tiny_model, tmp_path):
    path = shutil.copy(tiny_model("granitemoe"), tmp_path)
    model = runtime.load_model(path, LoadOverrides(model_options={"expert_slots": "1"}))
    os.truncate(path, 1000)
    result = model.generate(HELLO, fixed())
    assert (result.stop_reason, result.error_stage) == (StopReason.FAILED, ErrorStage.FORWARD)
    assert result.state_valid


def test_a_file_under_slots_may_be_touched_but_not_written_to(runtime, tiny_model, tmp_path):
    path = Path(shutil.copy(tiny_model("granitemoe"), tmp_path))
    model = runtime.load_model(path, LoadOverrides(model_options={"expert_slots": "1"}))
    expected = trace(model, HELLO, fixed(reuse=False))[1]
    for times in (None, (1, 1), None):
        os.utime(path, times)
        assert trace(model, HELLO, fixed(reuse=False))[1] == expected
    with path.open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(bytes(4))
    path.touch()
    assert isinstance(model.generate(HELLO, fixed()).error, edge0.AssetInvalidError)


def test_the_summary_gives_each_figure_or_its_reason(llama):
    one = llama.generate(HELLO, fixed(1)).request_summary
    assert 0 < one.first_token_seconds <= one.total_seconds
    assert (one.decode_seconds, one.decode_tokens_per_second) == (None, None)
    assert one.decode_reason
    assert not one.first_token_reason
    nine = llama.generate(HELLO, fixed(9)).request_summary
    assert nine.decode_tokens_per_second == pytest.approx(8 / nine.decode_seconds)
    assert nine.first_token_seconds + nine.decode_seconds <= nine.total_seconds
    assert not nine.decode_reason


def test_progress_advances_by_committed_chunks_and_then_by_tokens(runtime, script):
    model = runtime.load_model(script("a", "b"), LoadOverrides(prefill_chunk=10))
    streamed, polled = [], []
    result = model.generate(
        HELLO,
        Overrides(logprobs=True),
        on_progress=streamed.append,
        receiver=lambda event: event.logprob and polled.append(runtime.progress()),
    )
    assert result.input_tokens == 24
    assert [(each.phase, each.computed_tokens, each.pending_tokens) for each in streamed] == [
        (Phase.PREFILL, 0, 24),
        (Phase.PREFILL, 10, 14),
        (Phase.PREFILL, 20, 4),
        (Phase.DECODE, 24, 0),
    ]
    assert streamed[-1].first_token_seconds is None
    assert [(each.progress.generated_tokens, each.running) for each in polled] == [
        (1, 1),
        (2, 1),
        (3, 1),
    ]
    assert polled[0].progress.first_token_seconds == result.request_summary.first_token_seconds
    assert runtime.progress() == edge0.Progress(edge0.GenerationProgress(Phase.IDLE), 0, 0)


def test_totals_count_turns_refusals_and_tokens(runtime, llama):
    size = llama.generate(HELLO, fixed(3)).input_tokens
    llama.generate(HELLO, fixed(4))
    with pytest.raises(edge0.InvalidArgumentError):
        llama.generate([])
    assert runtime.status().totals == edge0.Totals(2, 1, 2 * size, size - 1, 7)
