"""--load-on-demand: a call loads the model that it names, and idle ones make room."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import edge0
from edge0_client import edge0_pb2 as pb
from tests.server.calls import chat, error_in, refusal, result_of
from tests.support.scripted_model import PLAIN_TEMPLATE, scripted_model
from tests.support.serving import wait_until

NAMES = ("ash", "elm", "oak")
ENDLESS = {"ignore_end_of_generation": True}
CONTEXT = 1 << 16


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each model says its own name."""
    folder = tmp_path_factory.mktemp("trees")
    for name in NAMES:
        scripted_model(folder / f"{name}.gguf", [name], template=PLAIN_TEMPLATE, context=CONTEXT)
    return folder


@pytest.fixture(scope="module")
def budgets(folder):
    """The least that holds one model, and two."""
    options = edge0.RuntimeOptions(
        threads=1, parallel=2, load_defaults=edge0.LoadOverrides(context=CONTEXT, prefill_chunk=64)
    )
    with edge0.Runtime(options) as runtime:
        one = runtime.resolve_load_configuration(folder / "ash.gguf").needed_bytes
        runtime.load_model(folder / "ash.gguf")
        return {1: one, 2: runtime.resolve_load_configuration(folder / "elm.gguf").needed_bytes}


@pytest.fixture
def room_for(start, folder, budgets):
    def start_server(count, *models, **settings):
        settings |= {"context": CONTEXT, "prefill_chunk": 64, "parallel": 2}
        settings = {"models_dir": folder, "memory_budget_bytes": budgets[count]} | settings
        return start(*models, load_on_demand=True, **settings)

    return start_server


def loaded(caller):
    return {model.name for model in caller.Status().models}


def test_the_model_that_was_unused_longest_makes_room(room_for):
    caller = room_for(2)
    for name in ("ash", "elm", "ash", "oak"):
        assert caller.ask(model=name).text == name
    assert loaded(caller) == {"ash", "oak"}


@pytest.mark.parametrize(
    ("method", "fields"),
    [
        ("QueryModel", {}),
        ("CreateSession", {}),
        ("Tokenize", {"text": "Hi"}),
        ("CountTokens", {"input": chat("Hi")}),
        ("ResolveGenerationConfiguration", {}),
    ],
)
def test_any_call_that_needs_the_model_loads_it(room_for, method, fields):
    caller = room_for(1)
    getattr(caller, method)(model="elm", **fields)
    assert loaded(caller) == {"elm"}


def test_planning_inspecting_and_unloading_load_nothing(room_for):
    caller = room_for(1)
    assert caller.ResolveLoadConfiguration(model="elm").fits
    assert caller.InspectAssets(model="elm").assets
    assert refusal(caller.UnloadModel, model="elm").field == "model"
    assert not loaded(caller)


def test_a_model_that_cannot_load_costs_no_other_its_place(room_for, tmp_path, folder):
    (tmp_path / "page.gguf").write_text("<html>")
    scripted_model(tmp_path / "wide.gguf", [f"piece {n}" for n in range(200)], context=CONTEXT)
    caller = room_for(1, folder / "ash.gguf", models_dir=tmp_path)
    for name, category in {
        "absent": pb.ERROR_CATEGORY_INVALID_ARGUMENT,
        str(folder / "elm.gguf"): pb.ERROR_CATEGORY_INVALID_ARGUMENT,
        "page": pb.ERROR_CATEGORY_ASSET_INVALID,
        "wide": pb.ERROR_CATEGORY_BUDGET_EXCEEDED,
    }.items():
        assert refusal(caller.ask, model=name).category == category
        assert loaded(caller) == {"ash"}


def test_an_empty_name_keeps_meaning_the_start_up_model(room_for, folder):
    caller = room_for(1, folder / "ash.gguf")
    assert [caller.ask(model=name).text for name in ("", "elm", "")] == ["ash", "elm", "ash"]


def test_a_model_comes_back_as_it_was_loaded(room_for):
    caller = room_for(1)
    caller.LoadModel(model="ash", overrides={"prefill_chunk": 32})
    caller.ask(model="elm")
    assert loaded(caller) == {"elm"}
    assert caller.QueryModel(model="ash").model.loading.prefill_chunk == 32
    caller.UnloadModel(model="ash", wait=True)
    assert caller.QueryModel(model="ash").model.loading.prefill_chunk == 64


def test_a_session_keeps_its_model(room_for):
    caller = room_for(1)
    session = caller.CreateSession(model="ash").session
    assert refusal(caller.ask, model="elm").category == pb.ERROR_CATEGORY_BUDGET_EXCEEDED
    assert caller.ask(session=session).text == "ash"
    caller.ReleaseSession(session=session)
    assert caller.ask(model="elm").text == "elm"


@pytest.mark.parametrize("name", ["ash", ""])
def test_a_running_turn_keeps_its_model_until_it_ends(room_for, name):
    caller = room_for(1)
    caller.LoadModel(model="ash")
    running, token = caller.start(model=name, overrides=ENDLESS)
    assert refusal(caller.ask, model="elm").category == pb.ERROR_CATEGORY_BUSY
    waiting = caller.stream(model="elm", wait=True)
    wait_until(lambda: is_leaving(caller, "ash"))
    assert caller.Cancel(cancel_token=token).state == pb.CANCEL_STATE_RUNNING
    assert result_of(running).cancel_cause == pb.CANCEL_CAUSE_CALLER
    assert result_of(waiting).text == "elm"


def test_a_caller_that_leaves_the_line_unloads_nothing(room_for):
    caller = room_for(1)
    running, _ = caller.start(model="ash", overrides=ENDLESS)
    waiting = caller.stream(model="elm", wait=True)
    wait_until(lambda: is_leaving(caller, "ash"))
    waiting.cancel()
    wait_until(lambda: not is_leaving(caller, "ash"))
    assert loaded(caller) == {"ash"}
    running.cancel()


def is_leaving(caller, name):
    """Such a model is busy, though there is a place for a second turn."""
    try:
        caller.ask(model=name)
    except grpc.RpcError as failed:
        return error_in(failed).category == pb.ERROR_CATEGORY_BUSY
    return False


def test_concurrent_calls_each_get_the_model_that_they_name(room_for, budgets):
    caller = room_for(1)
    names = NAMES * 12
    with ThreadPoolExecutor(12) as pool:
        answers = pool.map(lambda name: caller.ask(model=name, wait=True).text, names)
    assert tuple(answers) == names
    assert caller.Status().memory.ledger.peak_bytes <= budgets[1]


def test_it_contradicts_locked_models(start):
    with pytest.raises(edge0.InvalidArgumentError, match="--lock-models"):
        start(lock_models=True, load_on_demand=True)
