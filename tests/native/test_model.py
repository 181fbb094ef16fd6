"""The native model's books, its refusals, and what a cancel leaves."""

import os
import subprocess
import sys
import threading

import numpy as np
import psutil
import pytest

from edge0 import native
from edge0.errors import (
    BudgetExceededError,
    CapacityExceededError,
    InvalidArgumentError,
    RuntimeEndedError,
)
from tests.assets.files import rewrite_gguf
from tests.reference.engine import append, graph_of, loaded, logits

TOKENS = list(range(40, 100))
OPEN = """
import sys
from edge0 import native
try:
    native.Gguf(sys.argv[1])
except Exception as error:
    print(error)
print(*(line for line in open("/proc/self/status") if "VmHWM" in line), end="")
"""


def set_flag():
    flag = native.CancelFlag()
    flag.set()
    return flag


@pytest.mark.parametrize(("family", "slots"), [("llama", 0), ("mixtral", 0), ("qwen35moe", 3)])
def test_the_plan_is_exactly_what_loading_takes(tiny_model, family, slots):
    options = {"context": 200, "step_rows": 32, "step_outputs": 2, "expert_slots": slots}
    planned = native.plan_memory(graph_of(tiny_model(family)), native.ModelOptions(**options))
    total = sum(planned.values())
    ledger = native.Ledger(total)
    with loaded(tiny_model(family), ledger, **options):
        assert ledger.snapshot().by_purpose == planned
    assert ledger.current_bytes == 0

    short = native.Ledger(total - 1)
    with pytest.raises(BudgetExceededError), loaded(tiny_model(family), short, **options):
        pass
    assert short.current_bytes == 0


def test_a_cancelled_load_leaves_nothing(tiny_model):
    ledger, options = native.Ledger(1 << 30), native.ModelOptions(context=8, step_rows=8)
    with pytest.raises(RuntimeEndedError):
        native.Model(ledger, graph_of(tiny_model("llama")), options, set_flag())
    assert ledger.current_bytes == 0


@pytest.mark.parametrize(
    ("tokens", "outputs", "error"),
    [
        ([], 0, InvalidArgumentError),
        ([-1], 1, InvalidArgumentError),
        ([288], 1, InvalidArgumentError),
        ([1], 2, InvalidArgumentError),
        ([1] * 17, 1, InvalidArgumentError),
        ([1] * 12, 1, CapacityExceededError),
    ],
)
def test_a_bad_segment_is_refused(tiny_model, tokens, outputs, error):
    with loaded(tiny_model("llama"), context=10, step_rows=16, step_outputs=4) as (model, state):
        with pytest.raises(error):
            model.step([(state, tokens, outputs, None)])
        assert state.position == 0


def test_a_state_serves_only_its_own_open_model(tiny_model):
    with loaded(tiny_model("llama")) as (model, state), loaded(tiny_model("qwen3")) as (_, foreign):
        for states in ([foreign], [state, state]):
            with pytest.raises(InvalidArgumentError):
                model.step([(each, [1], 1, None) for each in states])
    with pytest.raises(InvalidArgumentError, match="closed"):
        model.step([(state, [1], 1, None)])


@pytest.mark.parametrize("slots", [0, 1])
def test_a_cancel_at_any_moment_leaves_the_state_whole(tiny_model, slots):
    path = tiny_model("qwen35moe")
    expected = logits(path, TOKENS)
    with loaded(path, expert_slots=slots) as (model, state):
        append(model, state, TOKENS[:10])
        assert not model.step([(state, [7] * 100, 1, set_flag())])
        for attempt in range(30):
            flag = native.CancelFlag()
            canceller = threading.Timer(attempt * 1e-4, flag.set)
            canceller.start()
            if model.step([(state, [7] * 100, 1, flag)]):
                state.rewind(10)
            canceller.join()
            assert state.position == 10
        assert np.array_equal(append(model, state, TOKENS[10:]), expected[10:])


def test_a_prefill_reads_each_expert_once(tiny_model):
    with loaded(tiny_model("mixtral"), expert_slots=1) as (model, state):
        append(model, state, TOKENS * 2)
        activity = model.expert_activity()
    assert activity["loads"] == activity["demands"] == 2 * 8
    assert activity["bytes"] == 2 * 8 * 3 * 64 * 96 * 4


def test_idle_threads_sleep(tiny_model):
    def cpu_seconds():
        return sum(psutil.Process().cpu_times()[:2])

    with loaded(tiny_model("mixtral"), threads=4, expert_slots=2) as (model, state):
        append(model, state, TOKENS)
        before = cpu_seconds()
        threading.Event().wait(0.5)
        assert cpu_seconds() - before < 0.1


@pytest.mark.parametrize("options", [{}, {"expert_slots": 2}, {"kernels": "ggml"}])
def test_fused_gate_and_up_stacks_give_the_same_logits(tiny_model, tmp_path, options):
    def fuse(tensors):
        for name in [name for name in tensors if "ffn_gate_exps" in name]:
            parts = tensors.pop(name), tensors.pop(name.replace("gate", "up"))
            tensors[name.replace("gate", "gate_up")] = np.concatenate(parts, axis=1)

    plain = tiny_model("qwen35moe")
    (fused,) = rewrite_gguf(plain, tmp_path / "fused.gguf", edit_arrays=fuse)
    assert np.array_equal(logits(fused, TOKENS, **options), logits(plain, TOKENS, **options))


def test_a_damaged_count_in_a_large_file_is_refused_before_it_is_allocated(tiny_model, tmp_path):
    header = bytearray(tiny_model("llama").read_bytes())
    count_at = header.index(b"tokenizer.ggml.tokens") + len("tokenizer.ggml.tokens") + 8
    header[count_at + 2] ^= 0x70  # seven million strings: 230 MB
    path = tmp_path / "large.gguf"
    path.write_bytes(header)
    os.truncate(path, 1 << 30)
    message, peak = subprocess.check_output([sys.executable, "-c", OPEN, path]).splitlines()
    assert b"large.gguf is not a valid GGUF" in message
    assert int(peak.split()[1]) < 100_000  # KiB
