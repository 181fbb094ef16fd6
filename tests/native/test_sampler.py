"""The sampler against a plain NumPy version of the same rules."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge0 import native
from edge0.errors import BackendError, InvalidArgumentError
from tests.reference.engine import log_softmax

SIZE = 301


def random_logits(seed, spread=3.0):
    return np.random.default_rng(seed).normal(0, spread, SIZE).astype(np.float32)


def expected_distribution(logits, temperature, top_k, top_p, min_p):
    weights = np.exp(log_softmax(logits.astype(np.float64) / temperature))
    order = np.argsort(-weights, kind="stable")[: top_k or None]
    shares = weights[order] / weights[order].sum()
    order = order[np.cumsum(shares) - shares < top_p]
    order = order[weights[order] >= min_p * weights.max()]
    kept = np.zeros(SIZE)
    kept[order] = weights[order]
    return kept / kept.sum()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1000),
    temperature=st.sampled_from([0.3, 1.0, 4.0]),
    top_k=st.sampled_from([0, 1, 7, 200, 10**9]),
    top_p=st.sampled_from([1.0, 0.99, 0.5, 1e-9]),
    min_p=st.sampled_from([0.0, 0.05, 1.0]),
)
def test_draws_follow_the_filtered_distribution(seed, **filters):
    logits, draws = random_logits(seed), 4000
    sampler = native.Sampler(seed=seed, **filters)
    counts = np.bincount([sampler.sample(logits) for _ in range(draws)], minlength=SIZE)
    expected = expected_distribution(logits, **filters)
    assert not counts[expected == 0].any()
    assert np.abs(np.cumsum(counts / draws - expected)).max() < 2.2 / draws**0.5


def test_penalties_and_bias_follow_their_definitions():
    prompt, bias = [5, 5, 9], {3: 4.0, 11: -np.inf}
    sampler = native.Sampler(
        temperature=0,
        repetition_penalty=1.3,
        presence_penalty=0.4,
        frequency_penalty=0.25,
        logit_bias=bias,
        prompt=prompt,
    )
    logits = random_logits(1, spread=1.0)
    logits[[5, 11]] = 4, 50
    counts = np.zeros(SIZE)
    for _ in range(400):
        seen = (counts > 0) | np.isin(np.arange(SIZE), prompt)
        scores = np.where(seen, np.where(logits > 0, logits / 1.3, logits * 1.3), logits)
        scores = scores - 0.4 * (counts > 0) - 0.25 * counts
        scores[list(bias)] += list(bias.values())
        token = sampler.sample(logits)
        assert token == scores.argmax()
        counts[token] += 1


def test_a_seed_repeats_and_another_differs():
    def draws(seed):
        sampler = native.Sampler(seed=seed)
        return [sampler.sample(random_logits(2)) for _ in range(30)]

    assert draws(0) == draws(0) != draws(2**64 - 1)


@pytest.mark.parametrize("temperature", [0, 1e-40, 1, 1e38])
def test_a_mask_is_obeyed_and_ends_the_vocabulary(temperature):
    logits = random_logits(3)
    logits[[2, 17]] = -200
    sampler = native.Sampler(temperature=temperature)
    drawn = {sampler.sample(logits, bytes([0b100, 0, 0b10])) for _ in range(50)}
    assert drawn == ({2, 17} if temperature else {2})


def test_impossible_draws_are_errors():
    with pytest.raises(InvalidArgumentError, match="no token"):
        native.Sampler().sample(random_logits(4), bytes(40))
    with pytest.raises(InvalidArgumentError, match="vocabulary"):
        native.Sampler(logit_bias={SIZE: 1}).sample(random_logits(4))
    with pytest.raises(BackendError, match="not finite"):
        native.Sampler().sample(np.array([1, np.nan, 2], np.float32))


def test_logprobs_are_the_log_softmax():
    logits = random_logits(5, spread=30.0)
    expected = log_softmax(logits.astype(np.float64))
    chosen, top = native.logprobs(logits, 8, 20)
    assert chosen == pytest.approx(expected[8], abs=1e-4)
    assert [token for token, _ in top] == list(np.argsort(-expected)[:20])
    assert [value for _, value in top] == pytest.approx(np.sort(expected)[::-1][:20], abs=1e-4)
