import gc
import hashlib
import subprocess
import sys
import time

import pytest

import edge0
from edge0 import CancelCause, LoadOverrides, MemoryPurpose, StopReason
from edge0.engine.models.loaded import LoadedModel
from tests.engine.helpers import (
    HELLO,
    PATIENCE,
    HeldTurn,
    eventually,
    fixed,
    in_thread,
    queued,
    used,
)


def test_importing_the_package_loads_no_engine():
    code = "import sys, edge0.errors; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "edge0.errors" in loaded.split()
    assert not {"edge0.engine", "edge0.native", "tokenizers", "jinja2"} & set(loaded.split())


def test_capabilities_name_devices_backends_and_versions():
    capabilities = edge0.query_capabilities()
    cpu = next(device for device in capabilities.devices if device.backend == "cpu")
    assert (cpu.name, cpu.memory) == ("CPU", edge0.MemoryLocation.SYSTEM)
    assert "cpu" in capabilities.backends
    assert {"llama", "granitemoe", "qwen35moe"} <= set(capabilities.architectures)
    assert capabilities.engine_version == edge0.__version__
    assert all((capabilities.ggml_version, capabilities.source_commit, capabilities.cpu_kernels))


@pytest.mark.parametrize("devices", [[], ["CPU", "CPU"], ["cpu"], ["CUDA7"], "CPU"])
def test_devices_are_explicit_unique_and_present(open_runtime, devices):
    with pytest.raises(edge0.InvalidArgumentError, match="device"):
        open_runtime(devices=devices)
    open_runtime()


def test_a_process_has_one_runtime_at_a_time(runtime):
    with pytest.raises(edge0.ConflictError):
        edge0.Runtime()
    runtime.finish()
    with edge0.Runtime():
        runtime.shutdown()  # the old one does not give away the new one's place
        with pytest.raises(edge0.ConflictError):
            edge0.Runtime()


def test_references_are_unusable_after_finishing(runtime, llama):
    session = llama.create_session()
    runtime.finish()
    calls = [
        *(runtime.status, runtime.progress, runtime.create_cancel_token, runtime.finish),
        *(llama.describe, llama.create_session, llama.unload, session.reset, session.release),
        lambda: session.generate(HELLO),
        lambda: runtime.load_model(llama.path),
    ]
    for call in calls:
        with pytest.raises(edge0.RuntimeEndedError):
            call()


def test_with_blocks_give_all_memory_back(runtime, tiny_model):
    with runtime.load_model(tiny_model("llama")) as model:
        loaded = used(runtime)
        with model.create_session() as session:
            session.generate(HELLO, fixed())
            assert used(runtime) > loaded
        assert used(runtime) == loaded
        model.generate(HELLO, fixed())
    assert used(runtime) == 0


def test_a_model_describes_itself(runtime, tiny_model, script):
    path = tiny_model("granitemoe")
    description = runtime.load_model(path, LoadOverrides(context=256)).describe()
    assert (description.name, description.architecture) == ("granitemoe", "granitemoe")
    assert description.context == description.loading.context == 256
    assert not description.thinking_supported
    assert not description.tools_supported
    assert [(each.filename, each.bytes) for each in description.assets] == [
        (path.name, path.stat().st_size)
    ]
    [verified] = runtime.inspect_assets(path, verify_digests=True)
    assert verified.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    capable = runtime.load_model(script("a")).describe()
    assert capable.thinking_supported
    assert capable.tools_supported


def test_several_models_are_told_apart_by_name(runtime, script):
    with pytest.raises(edge0.InvalidArgumentError, match="load one first"):
        runtime.generate(HELLO)
    first = runtime.load_model(script("one"), name="first")
    assert runtime.generate(HELLO).text == "one"
    runtime.load_model(script("two"), name="second")
    session = first.create_session()
    assert runtime.generate(HELLO, model="second").text == "two"
    assert runtime.generate(HELLO, session=session.id).model == "first"
    for names in ({}, {"model": "third"}, {"model": "second", "session": session.id}):
        with pytest.raises(edge0.InvalidArgumentError):
            runtime.generate(HELLO, **names)
    with pytest.raises(edge0.ConflictError):
        runtime.load_model(first.path, name="first")


@pytest.mark.parametrize(
    ("damage", "error"),
    [
        (lambda data: b"<html>", edge0.AssetInvalidError),
        (lambda data: data[: len(data) // 2], edge0.AssetInvalidError),
        (lambda data: data.replace(b"llama", b"yeti5"), edge0.IncompatibleError),
    ],
)
def test_a_bad_file_is_named_and_leaves_nothing(runtime, script, damage, error):
    path = script("a")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(error, match=path.name):
        runtime.load_model(path)
    assert used(runtime) == 0
    assert runtime.load_model(script("fine")).generate(HELLO).text == "fine"


def test_released_and_unknown_sessions_get_different_errors(runtime, llama):
    session = llama.create_session()
    session.release()
    for call in (session.release, session.reset, lambda: session.generate(HELLO)):
        with pytest.raises(edge0.InvalidArgumentError):
            call()
    with pytest.raises(edge0.SessionInvalidError):
        runtime.session("from another replica").generate(HELLO)


def test_an_idle_session_expires_but_a_running_one_does_not(open_runtime, tiny_model, monkeypatch):
    runtime = open_runtime(session_idle_timeout=1000)
    model = runtime.load_model(tiny_model("llama"))
    idle, running = model.create_session(), model.create_session()
    turn = HeldTurn(running)
    monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 1001)
    assert runtime.status().sessions == 1
    assert turn.finish().state_valid
    assert running.generate(HELLO, fixed()).reused_tokens
    with pytest.raises(edge0.SessionInvalidError):
        idle.generate(HELLO)


def test_sessions_are_limited(open_runtime, tiny_model):
    model = open_runtime(max_sessions=1).load_model(tiny_model("llama"))
    with model.create_session(), pytest.raises(edge0.BudgetExceededError, match="max_sessions"):
        model.create_session()
    model.create_session()


def test_release_stops_the_turn_and_frees_the_state_after_it(runtime, llama):
    session = llama.create_session()
    turn = HeldTurn(session)
    session.release()
    assert used(runtime, MemoryPurpose.SESSION_STATE) > 0
    result = turn.finish()
    assert (result.stop_reason, result.cancel_cause) == (StopReason.CANCELLED, CancelCause.RELEASE)
    assert not result.state_valid
    assert used(runtime, MemoryPurpose.SESSION_STATE) == 0


def test_unloading_stops_turns_and_a_leaked_session_pins_nothing(runtime, llama):
    session, leaked = llama.create_session(), llama.create_session()
    turn = HeldTurn(session)
    waiting = queued(runtime, llama.generate, HELLO)
    unloaded = in_thread(llama.unload, wait=True)
    assert isinstance(waiting.exception(PATIENCE), edge0.UnloadingError)
    for call in (llama.generate, leaked.generate, runtime.generate):
        with pytest.raises(edge0.UnloadingError):
            call(HELLO)
    assert not unloaded.done()
    assert turn.finish().cancel_cause is CancelCause.UNLOAD
    unloaded.result(PATIENCE)
    assert used(runtime) == 0
    leaked.release()
    with pytest.raises(edge0.InvalidArgumentError):
        llama.unload()


def test_an_old_handle_holds_nothing_and_does_not_reach_a_reloaded_model(runtime, llama):
    gc.collect()
    before = sum(isinstance(each, LoadedModel) for each in gc.get_objects())
    llama.generate(HELLO, fixed())
    llama.unload()
    assert sum(isinstance(each, LoadedModel) for each in gc.get_objects()) == before - 1
    runtime.load_model(llama.path)
    with pytest.raises(edge0.UnloadingError):
        llama.generate(HELLO)


def test_shutdown_refuses_the_queue_and_lets_a_running_turn_drain(runtime, llama):
    turn = HeldTurn(llama)
    waiting = queued(runtime, llama.generate, HELLO)
    shutdown = in_thread(runtime.shutdown, drain_timeout=PATIENCE)
    assert isinstance(waiting.exception(PATIENCE), edge0.RuntimeEndedError)
    with pytest.raises(edge0.RuntimeEndedError):
        llama.generate(HELLO, wait=True)
    assert runtime.status().progress.generated_tokens == 1
    assert turn.finish().stop_reason is StopReason.LENGTH
    shutdown.result(PATIENCE)


def test_shutdown_cancels_a_turn_that_outlasts_the_drain(runtime, llama):
    turn = HeldTurn(llama)
    shutdown = in_thread(runtime.shutdown)
    eventually(lambda: turn.token.cancelled)
    assert turn.finish().cancel_cause is CancelCause.SHUTDOWN
    shutdown.result(PATIENCE)


def test_inspection_calls_agree(llama):
    prompt = llama.render_prompt(HELLO)
    assert prompt.text == "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
    assert llama.tokenize(prompt.text, parse_special=True) == prompt.tokens
    assert len(llama.tokenize(prompt.text)) > len(prompt.tokens)
    assert llama.detokenize(prompt.tokens) == prompt.text
    for token in (-1, 288):
        with pytest.raises(edge0.InvalidArgumentError, match="tokens"):
            llama.detokenize([token])
