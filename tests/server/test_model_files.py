"""A model's file changes, or the model is unloaded, while it is served."""

import os
import shutil

import pytest

from edge0_client import edge0_pb2 as pb
from tests.server.calls import result_of
from tests.support.serving import wait_until

FIXED = {"max_tokens": 24, "seed": 1, "ignore_end_of_generation": True, "reuse": False}
RESIDENT = {"experts": "resident"}
SLOTS = [{"expert_slots": "2", "expert_read": read} for read in ("cached", "direct")]


@pytest.fixture
def original(tiny_model):
    return tiny_model("granitemoe")


@pytest.fixture
def path(original, tmp_path):
    return shutil.copy2(original, tmp_path / original.name)


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def overwrite(path):
    path.write_bytes(bytes(path.stat().st_size))


def swap(path):
    (other := path.with_suffix(".new")).write_bytes(bytes(path.stat().st_size))
    other.replace(path)


@pytest.mark.parametrize("change", [cut, overwrite, swap, os.unlink])
@pytest.mark.parametrize("options", [RESIDENT, *SLOTS], ids=str)
def test_a_changed_file_gives_the_right_answer_or_a_failed_turn(
    start, original, path, options, change
):
    caller = start(path, model_options=options)
    expected = caller.ask(overrides=FIXED).text
    change(path)
    for _ in range(2):  # a failed read must leave no slot that passes for filled
        result = caller.ask(overrides=FIXED)
        if options is RESIDENT or change in (swap, os.unlink):  # the open file is intact
            assert (result.stop_reason, result.text) == (pb.STOP_REASON_LENGTH, expected)
        else:
            assert result.error_stage == pb.ERROR_STAGE_FORWARD
            assert result.error.category == pb.ERROR_CATEGORY_ASSET_INVALID
            assert path.name in result.error.message

    caller.UnloadModel(wait=True)
    assert caller.ledger_bytes() == 0
    shutil.copy(original, path)
    caller.LoadModel(model=path.stem)
    assert caller.ask(overrides=FIXED).text == expected


@pytest.mark.parametrize("options", SLOTS, ids=str)
def test_unloading_while_experts_are_read_frees_everything(start, tiny_model, options):
    path = tiny_model("granitemoe", max_position_embeddings=1 << 15)
    caller = start(path, model_options=options, context=1 << 15, prefill_chunk=32)
    expected = caller.ask(overrides=FIXED).text
    for text in ("Hi", "a long input " * 1000) * 3:  # decode reads into slots, prefill ahead
        before = caller.QueryModel().model.expert_activity.loads
        stream, _ = caller.start(text, overrides={"ignore_end_of_generation": True})
        wait_until(lambda loads=before: caller.QueryModel().model.expert_activity.loads > loads)
        caller.UnloadModel(wait=True)
        assert caller.ledger_bytes() == 0
        assert result_of(stream).cancel_cause == pb.CANCEL_CAUSE_UNLOAD
        caller.LoadModel(model=path.stem)
    assert caller.ask(overrides=FIXED).text == expected
