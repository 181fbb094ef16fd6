import random

import pytest

import edge0
from edge0 import GenerationOverrides, LoadOverrides, MemoryPurpose, RawPrompt
from edge0.engine.turn.scoring import MAX_CONTINUATIONS
from tests.engine.helpers import (
    HELLO,
    HeldTurn,
    digits,
    eventually,
    fixed,
    queued,
    trace,
    used,
    user,
)
from tests.reference import expected
from tests.reference.engine import log_softmax

FAMILIES = ["llama", "mistral", "qwen35"]  # full attention, a window, recurrent state


def pairs(score):
    return [(each.token, each.logprob) for each in score.tokens]


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_match_transformers(runtime, tiny_model, family):
    model, tokens = runtime.load_model(tiny_model(family)), expected.TOKENS
    (score,) = model.score(RawPrompt(tokens=tokens[:1]), [tokens[1:]]).scores
    rows = log_softmax(expected.load("tiny")[family])
    for position, row in zip(expected.POSITIONS[:-1], rows, strict=False):
        wanted = row[tokens[position + 1]]
        assert score.tokens[position].logprob == pytest.approx(wanted, abs=expected.TOLERANCE)
    assert score.logprob == pytest.approx(sum(each.logprob for each in score.tokens))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("reuse", [True, False])
def test_scores_equal_the_logprobs_of_generate(runtime, tiny_model, family, reuse):
    model = runtime.load_model(tiny_model(family), LoadOverrides(prefill_chunk=32))
    messages = [user(digits(1, 70))]
    lengths = [1, 2, 40, *random.Random(0).choices(range(1, 7), k=20)]
    written = [trace(model, messages, fixed(n, seed=seed))[1] for seed, n in enumerate(lengths)]
    continuations = [[token for token, _ in each] for each in written]
    result = model.score(messages, continuations, GenerationOverrides(reuse=reuse))
    assert [pairs(score) for score in result.scores] == written
    assert result.input_tokens == len(model.render_prompt(messages).tokens)
    assert bool(result.reused_tokens) == reuse


def test_greedy_says_whether_each_token_was_the_likeliest(llama):
    best = [token for token, _ in trace(llama, HELLO, fixed(4, temperature=0))[1]]
    other = [*best[:3], best[3] ^ 1]
    first, second = llama.score(HELLO, [best, other], GenerationOverrides(top_logprobs=2)).scores
    assert (first.greedy, second.greedy) == (True, False)
    assert [each.top[0].token for each in second.tokens] == best
    assert {len(each.top) for each in second.tokens} == {2}
    assert llama.score(HELLO, [best]).scores[0].tokens[0].top == ()


def test_text_is_scored_as_its_tokens_and_never_as_a_control_token(llama):
    text = "AB<|im_end|>"
    (score,) = llama.score(HELLO, [text]).scores
    assert b"".join(each.bytes for each in score.tokens) == text.encode()
    assert [each.token for each in score.tokens] == llama.tokenize(text)


def test_the_prompt_is_computed_once_and_the_labels_in_one_step(llama, monkeypatch):
    steps = []
    run = edge0.native.Model.step_and_sample

    def recording(core, segments, draws):
        steps.append([len(segment.tokens) for segment in segments])
        return run(core, segments, draws)

    monkeypatch.setattr(edge0.native.Model, "step_and_sample", recording)
    prompt = RawPrompt(tokens=expected.TOKENS[:30])
    llama.score(prompt, [[label, 5] for label in range(10)] + [[7]])
    assert steps == [[30], [1] * 10]


def test_scores_fit_the_least_budget_and_leave_only_the_prompt(open_runtime, tiny_model):
    path, loading = tiny_model("llama"), LoadOverrides(context=256)
    prompt, tokens = RawPrompt(tokens=expected.TOKENS[:100]), expected.TOKENS
    continuations = [tokens[start : start + 150] for start in range(20)]
    runtime = open_runtime()
    least = runtime.resolve_load_configuration(path, loading).needed_bytes
    roomy = runtime.load_model(path, loading).score(prompt, continuations)
    held = used(runtime, MemoryPurpose.SESSION_STATE)
    runtime = open_runtime(memory_budget_bytes=least)
    assert runtime.load_model(path, loading).score(prompt, continuations) == roomy
    runtime = open_runtime()
    runtime.load_model(path, loading).generate(prompt, fixed(1))
    assert held == used(runtime, MemoryPurpose.SESSION_STATE)


def test_a_score_runs_beside_a_turn_or_waits_and_can_be_cancelled(open_runtime, tiny_model):
    runtime = open_runtime(parallel=2)
    model = runtime.load_model(tiny_model("llama"))
    alone, first = model.score(HELLO, ["Yes", "No"]).scores, HeldTurn(model)
    assert model.score(HELLO, ["Yes", "No"]).scores == alone
    second, token = HeldTurn(model), edge0.CancelToken()
    with pytest.raises(edge0.BusyError):
        model.score(HELLO, ["Yes"])
    leaving = queued(runtime, model.score, HELLO, ["Yes"], cancel_token=token)
    staying = queued(runtime, model.score, HELLO, ["Yes", "No"])
    token.cancel()
    eventually(leaving.done)
    assert isinstance(leaving.exception(), edge0.RuntimeEndedError)
    first.finish()
    second.finish()
    assert staying.result().scores == alone


@pytest.mark.parametrize(
    ("continuations", "error", "field"),
    [
        ([], edge0.InvalidArgumentError, "continuations"),
        ("Yes", edge0.InvalidArgumentError, "continuations"),
        (["A"] * (MAX_CONTINUATIONS + 1), edge0.InvalidArgumentError, "continuations"),
        ([[1] * 100] * 2000, edge0.InvalidArgumentError, "continuations"),
        (["Yes", ""], edge0.InvalidArgumentError, "continuations[1]"),
        ([[10**6]], edge0.InvalidArgumentError, "continuations[0]"),
        ([7], edge0.InvalidArgumentError, "continuations[0]"),
        (["Yes", digits(1, 5000)], edge0.CapacityExceededError, "continuations[1]"),
        ([[1] * 5000], edge0.CapacityExceededError, "continuations[0]"),
    ],
    ids=range(9),
)
def test_bad_continuations_are_refused_by_their_place(llama, continuations, error, field):
    with pytest.raises(error) as refusal:
        llama.score(HELLO, continuations)
    assert refusal.value.field == field
