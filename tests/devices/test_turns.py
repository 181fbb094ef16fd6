"""The engine, unchanged, on top of each device."""

import re

import pytest

import edge0
from tests.engine.helpers import fixed, in_thread, letters, reply, system, trace, user

STORY = [system("You tell long stories. " * 4), user("Tell me one.")]


@pytest.fixture
def runtime(device):
    devices = tuple(dict.fromkeys(["CPU", device]))
    options = edge0.RuntimeOptions(
        devices=devices, threads=1, parallel=3, memory_budget_bytes=4 << 30
    )
    with edge0.Runtime(options) as runtime:
        yield runtime


@pytest.fixture(params=["device", "prefill_device"])
def load(request, runtime, device, tiny_model):
    settings = {request.param: device, "model_options": {"kernels": "ggml"}}
    overrides = edge0.LoadOverrides(context=512, prefill_chunk=32, **settings)
    return lambda family: runtime.load_model(tiny_model(family), overrides)


def assert_same_turn(found, expected):
    assert [token for token, _ in found] == [token for token, _ in expected]
    assert [p for _, p in found] == pytest.approx([p for _, p in expected], abs=0.05)


@pytest.mark.parametrize("family", ["granite", "qwen35"])
def test_a_constrained_turn_reuses_its_conversation(runtime, load, family):
    load(family)
    first = runtime.generate(STORY, letters(20))
    assert re.fullmatch("[A-Z]{20}", first.text)
    messages = [*STORY, reply(first), user("Go on.")]
    second, reused = trace(runtime, messages, letters(temperature=0))
    assert second.reused_tokens > len(STORY[0].content) / 2
    assert_same_turn(reused, trace(runtime, messages, letters(temperature=0, reuse=False))[1])


def test_turns_at_once_say_what_they_say_alone(runtime, load):
    load("granite")
    questions = [[user(word * 20)] for word in ("one ", "two ", "three ")]
    settings = fixed(16, temperature=0, reuse=False)
    alone = [trace(runtime, question, settings)[1] for question in questions]
    together = [in_thread(trace, runtime, question, settings, wait=True) for question in questions]
    for turn, expected in zip(together, alone, strict=True):
        assert_same_turn(turn.result()[1], expected)


def test_a_turn_goes_on_after_a_cancel(runtime, load):
    load("granite")
    token, seen = edge0.CancelToken(), []

    def stop_soon(event):
        seen.append(event)
        if len(seen) == 30:
            token.cancel()

    settings = fixed(100, temperature=0)
    result, before = trace(runtime, STORY, settings, stop_soon, cancel_token=token)
    assert result.stop_reason is edge0.StopReason.CANCELLED
    assert_same_turn(trace(runtime, STORY, settings)[1][: len(before)], before)
