"""Logits are the same bits however the work is cut, shared out, reused or stored."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.reference.engine import append, loaded, logits

LENGTH = 150
SIZES = {"context": 256, "step_rows": 256, "step_outputs": 256}
TOKENS, OTHER_TOKENS = np.random.default_rng(0).integers(0, 256, (2, LENGTH)).tolist()
WIDE = {"hidden_size": 256, "intermediate_size": 256}
MODELS = {
    "mistral": ("F16", {}),
    "llama": ("Q4_K_M", WIDE),
    "smollm3": ("Q4_0", {}),
    "granitemoe": ("Q4_K_M", WIDE),
    "mixtral": ("Q8_0", {}),
    "qwen35moe": ("Q8_0", {}),
    "gemma4_small": ("Q8_0", {}),
    "gpt_oss_mxfp4": ("Q8_0", {}),
    "granitehybrid": ("Q8_0", {}),
    "bailing_hybrid": ("Q8_0", {}),
}
WITH_EXPERTS = ["granitemoe", "mixtral", "qwen35moe", "gpt_oss_mxfp4", "bailing_hybrid"]
quick = settings(max_examples=12, derandomize=True, deadline=None)


@pytest.fixture(scope="module")
def reference(tiny_model):
    """Gives a family's file, and its logits from one thread and one token at a time."""

    @cache
    def make(family):
        quantize, sizes = MODELS[family]
        path = tiny_model(family, quantize, **sizes)
        return path, logits(path, TOKENS, chunk=1, **SIZES)

    return make


@pytest.mark.parametrize("family", MODELS)
@quick
@given(chunk=st.integers(2, LENGTH), threads=st.integers(1, 7))
def test_chunks_and_threads(reference, family, chunk, threads):
    path, expected = reference(family)
    assert np.array_equal(logits(path, TOKENS, chunk, threads=threads, **SIZES), expected)


@pytest.mark.parametrize("family", MODELS)
@quick
@given(shared=st.integers(1, LENGTH - 1), detour=st.integers(1, 90))
def test_reused_state(reference, family, shared, detour):
    path, expected = reference(family)
    with loaded(path, checkpoints=1, prefill_threads=3, **SIZES) as (model, state):
        model.step([(state, TOKENS[:shared], 0, None)])
        state.checkpoint()
        append(model, state, OTHER_TOKENS[:detour], chunk=20)
        assert state.rewind(shared) == shared
        assert np.array_equal(append(model, state, TOKENS[shared:]), expected[shared:])
        assert state.rewind(0) == 0
        assert np.array_equal(append(model, state, TOKENS[:9]), expected[:9])


@pytest.mark.parametrize("family", MODELS)
@quick
@given(chunk=st.integers(10, 60), mate_chunk=st.integers(1, 10))
def test_batch_mates(reference, family, chunk, mate_chunk):
    path, expected = reference(family)
    with loaded(path, threads=2, **SIZES) as (model, state):
        mate = model.create_sequence()
        for start in range(0, LENGTH, chunk):
            mates = OTHER_TOKENS[mate.position :][:mate_chunk]
            model.step([(mate, mates, 1, None), (state, TOKENS[start : start + chunk], 1, None)])
            assert np.array_equal(model.logits(1), expected[state.position - 1])


@pytest.mark.parametrize("family", WITH_EXPERTS)
@quick
@given(
    slots=st.integers(1, 8),
    chunk=st.sampled_from([1, 3, 40]),
    read=st.sampled_from(["auto", "cached", "direct"]),
)
def test_expert_slots(reference, family, slots, chunk, read):
    path, expected = reference(family)
    found = logits(path, TOKENS[:60], chunk, expert_slots=slots, expert_read=read, **SIZES)
    assert np.array_equal(found, expected[:60])
