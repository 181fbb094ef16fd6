"""Pages: who shares them, which ones a sequence keeps, and what they cost."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge0 import native
from edge0.errors import BudgetExceededError, InvalidArgumentError
from tests.reference.engine import append, graph_of, loaded, logits

TOKENS = np.random.default_rng(0).integers(0, 256, 300).tolist()
FAMILIES = ["llama", "mistral", "qwen35"]
PAGE = 2 * 2 * 2 * 16 * 64 * 2  # layers, keys and values, heads, size, positions, bytes


def state_bytes(ledger):
    return ledger.snapshot().by_purpose["session_state"]


def test_a_fork_shares_whole_pages_and_copies_the_one_that_it_writes(tiny_model):
    ledger = native.Ledger(1 << 30)
    with loaded(tiny_model("llama"), ledger) as (model, first):
        append(model, first, TOKENS[:200])
        second = model.fork(first, 150)
        assert state_bytes(ledger) == 4 * PAGE
        append(model, second, [1])
        assert state_bytes(ledger) == 5 * PAGE
        first.rewind(0)
        assert state_bytes(ledger) == 3 * PAGE


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=10, derandomize=True, deadline=None)
@given(point=st.integers(1, 299))
def test_neither_side_of_a_fork_sees_the_other(tiny_model, family, point):
    expected = logits(tiny_model(family), TOKENS)
    with loaded(tiny_model(family), checkpoints=1) as (model, first):
        append(model, first, TOKENS[:point])
        first.checkpoint()
        second, third = model.fork(first, point), model.fork(first, point)
        append(model, second, TOKENS[point:][::-1])
        assert np.array_equal(append(model, first, TOKENS[point:]), expected[point:])
        first.rewind(0)
        append(model, first, TOKENS[::-1])
        assert np.array_equal(append(model, third, TOKENS[point:]), expected[point:])


def test_a_window_layer_holds_only_its_window(tiny_model):
    ledger = native.Ledger(1 << 30)
    with loaded(tiny_model("mistral", head_dim=16), ledger, context=3000) as (model, sequence):
        append(model, sequence, TOKENS * 10)
        model.park(sequence)
        assert state_bytes(ledger) == PAGE  # the last 23 of 3,000 positions lie in one
        assert (sequence.reachable(2990), sequence.reachable(2900)) == (2990, 0)


@pytest.mark.parametrize(
    ("lasting", "expected"), [(True, [0, 10, 10, 30, 40, 50]), (False, [0, 0, 20, 30, 40, 50])]
)
def test_recurrent_state_reaches_its_checkpoints_and_last_step(tiny_model, lasting, expected):
    with loaded(tiny_model("qwen35"), checkpoints=2) as (model, sequence):
        for keep in (True, True, True, False, False):
            model.step([(sequence, TOKENS[:10], 0, None)])
            if keep:
                sequence.checkpoint(lasting and sequence.position == 10)
        reached = [sequence.reachable(position) for position in (9, 10, 29, 35, 49, 99)]
        assert reached == expected


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=10, derandomize=True, deadline=None)
@given(steps=st.lists(st.tuples(st.integers(1, 100), st.booleans()), min_size=20, max_size=20))
def test_the_planned_pages_suffice(tiny_model, family, steps):
    sizes = {"context": 2000, "step_rows": 100, "step_outputs": 1, "checkpoints": 2}
    graph, options = graph_of(tiny_model(family)), native.ModelOptions(**sizes)
    pages = native.plan_sequence(graph, options)
    ledger = native.Ledger(sum(native.plan_memory(graph, options).values()) + pages)
    with loaded(tiny_model(family), ledger, **sizes) as (model, sequence):
        for rows, keep in steps:
            assert model.step([(sequence, TOKENS[:rows], 0, None)])
            if keep:
                sequence.checkpoint()


def test_a_sequence_that_finds_no_page_stays_whole(tiny_model):
    ledger = native.Ledger(1 << 30)
    with loaded(tiny_model("llama"), ledger) as (model, sequence):
        append(model, sequence, TOKENS[:60])
        rest = ledger.reserve("metadata", (1 << 30) - ledger.current_bytes - PAGE)
        with pytest.raises(BudgetExceededError):
            append(model, sequence, TOKENS[60:180])
        rest.release()
        found = append(model, sequence, TOKENS[60:])
    assert np.array_equal(found, logits(tiny_model("llama"), TOKENS)[60:])


@pytest.mark.parametrize("family", FAMILIES)
def test_pages_that_are_read_out_make_the_same_sequence_in_another_model(tiny_model, family):
    with loaded(tiny_model(family)) as (first, sequence), loaded(tiny_model(family)) as (second, _):
        append(first, sequence, TOKENS[:150])
        copies = []
        for need in first.needs(150):
            data = bytearray(sequence.page(need).size)
            sequence.page(need).read(0, data)
            copies.append(second.create_page(need.kind))
            copies[-1].write(0, data)
        with pytest.raises(InvalidArgumentError):
            second.create_sequence(TOKENS[:150], copies[1:])
        with pytest.raises(InvalidArgumentError):
            copies[-1].write(1, data)
        expected = append(first, sequence, TOKENS[150:])
        found = append(second, second.create_sequence(TOKENS[:150], copies), TOKENS[150:])
    assert np.array_equal(found, expected)
