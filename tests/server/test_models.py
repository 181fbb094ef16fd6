"""Models, sessions, inspection and status over RPC."""

import hashlib
import shutil
from datetime import UTC, datetime

import pytest

import edge0
from edge0.server.mapping import MAX_TOKEN_IDS
from edge0_client import edge0_pb2 as pb
from tests.server.calls import chat, failure, refusal, result_of
from tests.support.scripted_model import END_TOKEN
from tests.support.serving import wait_until


@pytest.fixture
def folder(tmp_path, greeter):
    (folder := tmp_path / "models").mkdir()
    shutil.copy(greeter, folder / "spare.gguf")
    return folder


def test_only_models_in_the_folder_are_listed(start, greeter, folder):
    caller = start(greeter, models_dir=folder)
    for name in ("notes.txt", ".hidden.gguf", "big-00001-of-00002.gguf", "big-00002-of-00002.gguf"):
        (folder / name).touch()
    (folder / "empty").mkdir()
    assert caller.Status().available_models == ["big-00001-of-00002", "greeter", "spare"]


def test_a_model_is_planned_loaded_and_unloaded_by_name(start, folder):
    caller = start(models_dir=folder)
    plan = caller.ResolveLoadConfiguration(model="spare", overrides={"context": 128})
    assert plan.fits
    assert plan.configuration.sources["context"] == pb.CONFIGURATION_SOURCE_REQUEST
    assert refusal(caller.ask, model="spare").field == "model"  # only LoadModel loads
    assert caller.ledger_bytes() == 0

    loaded = caller.LoadModel(model="spare", overrides={"context": 128}).model
    assert (loaded.name, loaded.architecture, loaded.context) == ("spare", "llama", 128)
    assert caller.QueryModel().model == loaded == caller.Status().models[0]
    assert caller.ask().peak_ledger_bytes <= plan.needed_bytes
    assert refusal(caller.LoadModel, model="spare").category == pb.ERROR_CATEGORY_CONFLICT

    caller.UnloadModel(wait=True)
    assert caller.ledger_bytes() == 0


@pytest.mark.parametrize("method", ["LoadModel", "ResolveLoadConfiguration", "InspectAssets"])
def test_a_name_is_never_a_path(start, greeter, folder, method):
    caller = start(models_dir=folder)
    shutil.copy(greeter, folder.parent / "outside.gguf")
    for name in (str(greeter), "../outside", "../outside.gguf", "spare.gguf", ".", "a\0b"):
        error = refusal(getattr(caller, method), model=name)
        assert (error.category, error.field) == (pb.ERROR_CATEGORY_INVALID_ARGUMENT, "model")


def test_a_damaged_model_is_named_and_the_server_lives(start, greeter, folder):
    (folder / "page.gguf").write_text("<html>")
    caller = start(greeter, models_dir=folder)
    error = refusal(caller.LoadModel, model="page")
    assert error.category == pb.ERROR_CATEGORY_ASSET_INVALID
    assert "page.gguf" in error.message
    assert caller.ask().text == "Hello, wörld"


def test_locked_models_stay(start, greeter, folder):
    caller = start(greeter, models_dir=folder, lock_models=True)
    assert refusal(caller.LoadModel, model="spare").category == pb.ERROR_CATEGORY_UNSUPPORTED
    assert refusal(caller.UnloadModel).category == pb.ERROR_CATEGORY_UNSUPPORTED


def test_an_empty_name_means_the_sessions_model(start, greeter, folder):
    caller = start(greeter, folder / "spare.gguf")
    assert refusal(caller.ask).field == "model"
    assert caller.ask(session=caller.CreateSession(model="spare").session).model == "spare"


def test_unloading_stops_turns_and_frees_sessions_until_it_is_loaded_again(start, endless):
    caller = start(endless)
    session = caller.CreateSession().session
    stream, _ = caller.start(session=session)
    caller.UnloadModel(wait=True)
    assert caller.ledger_bytes() == 0
    assert result_of(stream).cancel_cause == pb.CANCEL_CAUSE_UNLOAD
    assert refusal(caller.ask, session=session).category == pb.ERROR_CATEGORY_UNLOADING
    assert caller.LoadModel(model="endless").model.name == "endless"


def test_a_sessions_life(start, greeter):
    caller = start(greeter, max_sessions=1)
    session = caller.CreateSession(defaults={"max_tokens": 1}).session
    assert "session" in refusal(caller.CreateSession).message
    first = caller.ask(session=session)
    assert first.text == "Hello"
    assert first.configuration.sources["max_tokens"] == pb.CONFIGURATION_SOURCE_APPLICATION

    count = caller.CountTokens(session=session, input=chat("Ho"))
    second = caller.ask("Ho", session=session, overrides={"clear": ["max_tokens"]})
    assert second.text == "Hello, wörld"
    assert (count.reused_tokens, count.computed_tokens) == (
        second.reused_tokens,
        second.computed_tokens,
    )

    caller.ResetConversation(session=session)
    assert caller.ask(session=session).reused_tokens == 0
    caller.ReleaseSession(session=session)
    assert refusal(caller.ask, session=session).category == pb.ERROR_CATEGORY_INVALID_ARGUMENT
    assert refusal(caller.ask, session="unknown").category == pb.ERROR_CATEGORY_SESSION_INVALID


def test_an_idle_session_expires(start, greeter):
    caller = start(greeter, session_idle_timeout=0.01)
    session = caller.CreateSession().session
    wait_until(lambda: caller.Status().sessions == 0)
    assert refusal(caller.ask, session=session).category == pb.ERROR_CATEGORY_SESSION_INVALID


def test_session_calls_are_busy_during_a_turn_unless_they_wait(start, endless):
    caller = start(endless)
    _running = caller.start()
    assert refusal(caller.CreateSession).category == pb.ERROR_CATEGORY_BUSY
    session = caller.CreateSession(wait=True).session
    assert refusal(caller.ResetConversation, session=session).category == pb.ERROR_CATEGORY_BUSY
    caller.ResetConversation(session=session, wait=True)
    assert caller.Progress().running == 1


def test_a_load_whose_deadline_passes_leaves_the_queue(start, endless, folder):
    caller = start(endless, models_dir=folder, parallel=2)
    running, _ = caller.start()
    late = failure(caller.LoadModel, model="spare", wait=True, timeout=0.2)
    assert late.code().name == "DEADLINE_EXCEEDED"
    assert caller.ask(wait=True, overrides={"max_tokens": 1}).generated_tokens == 1
    running.cancel()
    caller.ask(wait=True, overrides={"max_tokens": 1})
    assert len(caller.Status().models) == 1


def test_inspection(start, greeter):
    caller, control = start(greeter), "<|im_end|>"
    assert caller.Tokenize(text=control).tokens == list(control.encode())
    assert caller.Tokenize(text=control, parse_special=True).tokens == [END_TOKEN]
    assert caller.Detokenize(tokens=list("é".encode())).text == "é"
    assert refusal(caller.Detokenize, tokens=[-1]).field == "tokens"
    assert refusal(caller.Detokenize, tokens=[0] * (MAX_TOKEN_IDS + 1)).field == "tokens"

    prompt = caller.RenderPrompt(input=chat(control))
    assert prompt.text == f"<|im_start|>user\n{control}<|im_end|>\n<|im_start|>assistant\n"
    assert list(prompt.tokens).count(END_TOKEN) == 1

    (asset,) = caller.InspectAssets(verify_digests=True).assets
    assert (asset.filename, asset.bytes) == (greeter.name, greeter.stat().st_size)
    assert asset.sha256 == hashlib.sha256(greeter.read_bytes()).hexdigest()

    resolved = caller.ResolveGenerationConfiguration(overrides={"temperature": 0}).configuration
    assert resolved.temperature == 0
    assert resolved.sources["temperature"] == pb.CONFIGURATION_SOURCE_REQUEST
    assert resolved.sources["top_p"] == pb.CONFIGURATION_SOURCE_PLATFORM


def test_capabilities(start):
    capabilities = start().QueryCapabilities()
    assert capabilities.engine_version == edge0.__version__
    assert "llama" in capabilities.architectures
    assert ("CPU", "cpu") in [(device.name, device.backend) for device in capabilities.devices]


def test_status_adds_up_and_holds_no_secret(start, greeter):
    before = datetime.now(UTC)
    caller = start(greeter, memory_budget_bytes=1 << 30)
    session, token = caller.CreateSession().session, caller.CreateCancelToken().cancel_token
    result = caller.ask("my secret", session=session, cancel_token=token)
    refusal(caller.ask, model="absent")
    status = caller.Status()
    assert status.totals == pb.Totals(
        turns=1, refusals=1, input_tokens=result.input_tokens, generated_tokens=4
    )
    assert before <= status.instance.started.ToDatetime(UTC) <= datetime.now(UTC)
    assert (status.sessions, status.progress.phase) == (1, pb.GENERATION_PHASE_IDLE)
    ledger = status.memory.ledger
    assert ledger.limit_bytes == status.runtime.memory_budget_bytes == 1 << 30
    for parts in (ledger.by_purpose, ledger.by_device):
        assert sum(part.current_bytes for part in parts) == ledger.current_bytes > 0
    assert status.system.thermal.HasField("state") or status.system.thermal.reason
    assert not any(secret in str(status) for secret in (session, token, "my secret"))


def test_expert_activity_is_in_results_and_in_status(start, tiny_model):
    caller = start(tiny_model("granitemoe"), model_options={"expert_slots": "2"})
    before = caller.Status().models[0].expert_activity
    turn = caller.ask(overrides={"max_tokens": 4, "ignore_end_of_generation": True}).expert_activity
    assert turn.loads > 0
    assert caller.Status().models[0].expert_activity.demands == before.demands + turn.demands
