import gguf
import numpy as np
import pytest

from edge0 import native
from edge0.errors import (
    BudgetExceededError,
    IncompatibleError,
    InvalidArgumentError,
    RuntimeEndedError,
)
from tests.assets.files import rewrite_gguf
from tests.devices.comparing import TOKENS, assert_close, step, untippable
from tests.reference import engine
from tests.reference.engine import graph_of

SIZES = {"context": 128, "step_rows": 32, "step_outputs": 2, "step_segments": 3}


def cancelled():
    flag = native.CancelFlag()
    flag.set()
    return flag


@pytest.mark.parametrize("hands_over", [False, True])
@pytest.mark.parametrize(("family", "slots"), [("llama", 0), ("qwen35moe", 0), ("qwen35moe", 2)])
def test_the_plan_is_exact(tiny_model, stock, family, slots, hands_over):
    path = tiny_model(family)
    where = {"prefill_device": stock["device"]} if hands_over else stock
    options = {**SIZES, **where, "expert_slots": slots}
    plan = native.plan_memory(graph_of(path), native.ModelOptions(**options))
    pages = native.plan_sequence(graph_of(path), native.ModelOptions(**options))
    ledger = native.Ledger(sum(plan.values()) + pages)
    with engine.loaded(path, ledger, **options) as (model, state):
        assert ledger.snapshot().by_purpose == plan
        for _ in range(4):
            step(model, (state, TOKENS[:31], 2))
            step(model, (state, TOKENS[:1], 1))
        assert ledger.current_bytes == sum(plan.values()) + pages
    assert ledger.current_bytes == 0

    short = native.Ledger(sum(plan.values()) - 1)
    with pytest.raises(BudgetExceededError), engine.loaded(path, short, **options):
        pass
    assert short.current_bytes == 0


def test_replicas_keep_their_purpose_and_transfer_is_system_memory(tiny_model, stock):
    path, device, ledger = tiny_model("granitemoe"), stock["device"], native.Ledger(16 << 30)
    own, other = (
        native.plan_memory(graph_of(path), native.ModelOptions(**SIZES, **where))
        for where in ({}, stock)
    )
    with engine.loaded(path, ledger, **SIZES, prefill_device=device):
        now = ledger.snapshot()
    for purpose in ("resident_weights", "experts", "session_state"):
        assert now.by_purpose[purpose] == own[purpose] + other[purpose]
    assert now.by_purpose["transfer"] == other["transfer"] > 0
    if device != "CPU":
        (usage,) = (each for each in now.by_device if each.device == device)
        assert usage.current_bytes == sum(other.values()) - other["transfer"] - other["metadata"]


@pytest.mark.parametrize("hands_over", [False, True])
def test_a_cancelled_step_moves_nothing(tiny_model, stock, hands_over):
    path = tiny_model("qwen35moe", **untippable("qwen35moe"))
    where = {"prefill_device": stock["device"]} if hands_over else stock
    with engine.loaded(path, expert_slots=2, **where) as (model, state):
        engine.append(model, state, TOKENS[:10])
        assert not model.step([(state, TOKENS[50:60], 1, cancelled())])
        assert state.position == 10
        found = engine.append(model, state, TOKENS[10:50])
    assert_close(found, engine.logits(path, TOKENS[:50])[10:])


def test_loading_can_be_cancelled(tiny_model, stock):
    ledger, options = native.Ledger(16 << 30), native.ModelOptions(**SIZES, **stock)
    with pytest.raises(RuntimeEndedError):
        native.Model(ledger, graph_of(tiny_model("llama")), options, cancelled())
    assert ledger.current_bytes == 0


def test_what_ggml_cannot_run_is_refused_by_the_plan(tiny_model, stock):
    graph = graph_of(tiny_model("qwen35", linear_key_head_dim=48, linear_value_head_dim=48))
    with pytest.raises(IncompatibleError, match="not 48 and 48"):
        native.plan_memory(graph, native.ModelOptions(**SIZES, **stock))


def test_a_step_has_a_segment_for_each_replica(tiny_model, stock):
    with engine.loaded(tiny_model("qwen35moe"), **SIZES, **stock) as (model, _):
        segments = [(model.create_sequence(), TOKENS[:8], 0) for _ in range(4)]
        with pytest.raises(InvalidArgumentError, match="from 1 to 3"):
            step(model, *segments)
        step(model, *segments[:3])
        assert [state.position for state, *_ in segments] == [8, 8, 8, 0]


def test_the_same_steps_repeat_bit_for_bit(tiny_model, stock):
    path = tiny_model("granitemoe", "Q8_0")
    for chunk in (1, 40):
        first, second = (engine.logits(path, TOKENS[:80], chunk, **stock) for _ in range(2))
        np.testing.assert_array_equal(first, second)


def test_weights_that_are_not_numbers_give_logits_that_are_not(tiny_model, stock, tmp_path):
    path = tmp_path / "damaged.gguf"
    path.write_bytes(tiny_model("granitemoe").read_bytes())
    for tensor in gguf.GGUFReader(path, "r+").tensors:
        if tensor.name == "blk.0.ffn_norm.weight":
            tensor.data[:] = np.nan
    assert np.isnan(engine.logits(path, [0] * 20, chunk=1, **stock)).all()
    assert np.isnan(engine.logits(path, TOKENS[:20], **stock)).all()


def test_a_discarded_sequence_leaves_nothing_in_its_replica(tiny_model, stock, tmp_path):
    def spoil_token_7(arrays):
        arrays["token_embd.weight"] = arrays["token_embd.weight"].copy()
        arrays["token_embd.weight"][7] = np.nan

    (path,) = rewrite_gguf(tiny_model("llama"), tmp_path / "nan.gguf", edit_arrays=spoil_token_7)
    with engine.loaded(path, step_segments=1, **stock) as (model, state):
        assert np.isnan(engine.append(model, state, [1] * 50 + [7])[-1]).all()
        model.discard(state)
        assert_close(engine.append(model, state, [1, 2, 3]), engine.logits(path, [1, 2, 3]))
