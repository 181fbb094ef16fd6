"""Weights that stay in their file, and slots that borrow memory."""

import threading

import numpy as np
import psutil
import pytest

from edge0 import native
from edge0.errors import AssetInvalidError, BudgetExceededError, InvalidArgumentError
from tests.reference.engine import append, graph_of, loaded, logits
from tests.support.tiny_models import FAMILIES, MIXTURES

TOKENS = np.random.default_rng(0).integers(0, 256, 200).tolist()
ALL = 1 << 40
MIB = 1 << 20
LAYER_MATRICES = tuple(
    f".{name}.weight" for name in ("attn_output", "ffn_gate", "ffn_up", "ffn_down")
)
GROWING = {"expert_slots": 1, "slots_grow": True, "step_outputs": 2, "step_segments": 1}


def planned(path, **options):
    settings = {"context": 320, "step_rows": 128, "step_outputs": 128, "step_segments": 4} | options
    return native.plan_memory(graph_of(path), native.ModelOptions(**settings))


def last_logits(model, state, steps):
    """After each of some steps of these lengths."""
    rows = []
    for size in steps:
        assert model.step([(state, TOKENS[state.position :][:size], 1, None)])
        rows.append(np.array(model.logits(0)))
    return np.stack(rows)


@pytest.fixture(scope="module")
def moe(tiny_model):
    return tiny_model("granitemoe", num_local_experts=32, intermediate_size=256)


@pytest.mark.parametrize("family", FAMILIES)
def test_streamed_weights_give_the_same_bits(tiny_model, family):
    path = tiny_model(family)
    resident = logits(path, TOKENS[:12], chunk=5)
    dense = planned(path)["resident_weights"]
    for size, read in ((dense // 2, "direct"), (ALL, "cached")):
        options = {"table_in_file": True, "streamed_bytes": size, "expert_read": read}
        ledger = native.Ledger(ALL)
        with loaded(path, ledger, **options) as (model, state):
            assert ledger.snapshot().by_purpose == planned(path, **options)
            assert np.array_equal(append(model, state, TOKENS[:12], 5), resident)
    assert planned(path, **options)["resident_weights"] < dense


def test_a_step_reads_what_was_planned_and_no_more(tiny_model):
    path = tiny_model("llama", num_hidden_layers=6)
    wanted = planned(path)["resident_weights"] // 3
    options = native.ModelOptions(context=8, step_rows=8, streamed_bytes=wanted)
    each_step = native.plan_streaming(graph_of(path), options)
    assert wanted <= each_step < 1.5 * wanted
    with loaded(path, streamed_bytes=wanted) as (model, state):
        append(model, state, TOKENS[:10], 1)
        assert 10 * each_step <= model.storage_use().bytes < 11 * each_step


@pytest.mark.parametrize(("tied", "stays"), [(False, False), (True, True)])
def test_a_table_leaves_memory_unless_the_output_needs_it(tiny_model, tied, stays):
    path = tiny_model("llama", tie_word_embeddings=tied)
    assert (planned(path, table_in_file=True) == planned(path)) == stays


def test_layers_that_run_only_for_the_outputs_stream_too(tiny_model):
    """Gemma 4's last layers, which borrow the keys and values of earlier ones."""
    path = tiny_model("gemma4_small")
    options = native.ModelOptions(context=8, step_rows=8, streamed_bytes=ALL)
    matrices = [t for t in native.Gguf(path).tensors() if t.name.endswith(LAYER_MATRICES)]
    assert native.plan_streaming(graph_of(path), options) >= sum(t.size for t in matrices)


def test_abandoned_steps_leave_the_stream_whole(tiny_model):
    path = tiny_model("llama", num_hidden_layers=6)
    expected = logits(path, TOKENS[:30], chunk=1)
    with loaded(path, streamed_bytes=ALL) as (model, state):
        for position in range(30):
            flag = native.CancelFlag()
            timer = threading.Timer(position * 1e-4, flag.set)
            timer.start()
            model.step([(model.create_sequence(), TOKENS[:100], 1, flag)])
            timer.join()
            assert np.array_equal(append(model, state, [TOKENS[position]])[0], expected[position])


@pytest.mark.parametrize("options", [{"table_in_file": True}, {"streamed_bytes": ALL}], ids=str)
def test_a_cut_file_fails_every_later_step(tiny_model, tmp_path, options):
    path = tmp_path / "cut.gguf"
    path.write_bytes(tiny_model("llama", tie_word_embeddings=False).read_bytes())
    with loaded(path, **options) as (model, state):
        append(model, state, TOKENS[:3])
        path.write_bytes(b"")
        for _ in range(3):
            with pytest.raises(AssetInvalidError, match="has changed"):
                append(model, state, TOKENS[:3])
        assert state.position == 3


def test_ggml_refuses_streaming_by_name(tiny_model):
    with pytest.raises(InvalidArgumentError, match="streamed_bytes"):
        planned(tiny_model("llama"), kernels="ggml", streamed_bytes=1)


def test_slots_fit_their_experts(tiny_model):
    """Q4_K_M gives some layers a larger type."""
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 4}
    path = tiny_model("granitemoe", "Q4_K_M", **sizes)
    count = graph_of(path).expert_count
    padding = 4 * count * 3 * 4096
    assert planned(path, expert_slots=count)["experts"] <= planned(path)["experts"] + 1.5 * padding


@pytest.mark.parametrize("family", MIXTURES)
def test_slots_that_grow_give_the_same_bits(tiny_model, family):
    path, steps = tiny_model(family), (128, 1, 1, 3, 64, 2)
    with loaded(path) as (model, state):
        expected = last_logits(model, state, steps)
    options = native.ModelOptions(context=320, step_rows=128)
    least = sum(planned(path, **GROWING).values()) + native.plan_sequence(graph_of(path), options)
    for budget in (least, ALL):
        with loaded(path, native.Ledger(budget), **GROWING) as (model, state):
            assert np.array_equal(last_logits(model, state, steps), expected)


def test_slots_borrow_what_is_spare_and_give_it_back_to_the_system(moe):
    sure = sum(planned(moe, **GROWING).values())
    spare = planned(moe)["experts"] // 2
    ledger = native.Ledger(sure + spare)
    with loaded(moe, ledger, **GROWING) as (model, state):
        assert ledger.current_bytes == sure
        last_logits(model, state, (128, 1))
        state.rewind(0)
        last_logits(model, state, [2] * 30)
        assert ledger.current_bytes == sure + spare
        free, before = ledger.free_bytes, psutil.Process().memory_info().rss
        with pytest.raises(BudgetExceededError):
            ledger.reserve("metadata", free + 1)
        assert ledger.current_bytes == sure + spare
        taken = ledger.reserve("metadata", free)
        assert before - psutil.Process().memory_info().rss > 0.8 * free > 2 * MIB
        assert ledger.snapshot().by_purpose["experts"] == planned(moe, **GROWING)["experts"]
        taken.release()
    assert (ledger.current_bytes, ledger.snapshot().peak_bytes) == (0, sure + spare)


def test_two_models_share_what_is_spare(moe):
    spare = planned(moe)["experts"] // 2
    ledger = native.Ledger(2 * sum(planned(moe, **GROWING).values()) + spare)
    with loaded(moe, ledger, **GROWING) as first, loaded(moe, ledger, **GROWING) as second:
        hits = []
        for model, state in (first, second, first, second):
            state.rewind(0)
            before = model.expert_activity()["hits"]
            last_logits(model, state, [1] * 100)
            hits.append(model.expert_activity()["hits"] - before)
    assert hits[3] == pytest.approx(hits[2], rel=0.1)
    assert hits[2] < hits[0]


def test_a_loan_is_recalled_in_the_middle_of_steps(moe):
    steps = (100, *[1] * 30, 70)
    with loaded(moe) as (model, state):
        expected = last_logits(model, state, steps)
    ledger = native.Ledger(sum(planned(moe, **GROWING).values()) + 4 * MIB)
    done, counts = threading.Event(), []
    with loaded(moe, ledger, **GROWING) as (model, state):

        def take_pages():
            while not done.wait(0.001):
                counts.append(len([model.create_page(0) for _ in range(pages)]))

        pages = 3 * MIB // model.create_page(0).size
        taker = threading.Thread(target=take_pages)
        taker.start()
        try:
            for _ in range(3):
                state.rewind(0)
                assert np.array_equal(last_logits(model, state, steps), expected)
        finally:
            done.set()
            taker.join()
    assert counts
