"""`edge0 serve` as a process."""

import codecs
import json
import os
import signal
import subprocess
from pathlib import Path

import grpc
import psutil
import pytest
import typer

from edge0.cli import app
from edge0_client import edge0_pb2 as pb
from tests.server.calls import connect, failure, result_of
from tests.support import tiny_models
from tests.support.serving import ServerProcess, wait_until

LONG_TURNS = ("--context", 1 << 17, "--prefill-chunk", 64, "--drain-timeout", 0.05)
HEAVY_IMPORTS = {"numpy", "gguf", "huggingface_hub", "llguidance", "rich", "prometheus_client"}


def last_words(*arguments):
    """The error of a server that must refuse to start."""
    server = ServerProcess(*arguments)
    assert server.process.wait() == 1
    (error,) = [line for line in server.stderr().splitlines() if not line.startswith("{")]
    return error


def test_every_option_is_also_a_variable():
    for option in typer.main.get_command(app).commands["serve"].params:
        assert option.envvar == "EDGE0_" + option.opts[0][2:].upper().replace("-", "_")


def test_the_default_address_is_loopback():
    options = typer.main.get_command(app).commands["serve"].params
    assert [option.default for option in options if option.name == "listen"] == ["127.0.0.1:50051"]


def test_variables_and_a_key_file_saved_on_windows(greeter, tmp_path):
    (key_file := tmp_path / "key").write_bytes(codecs.BOM_UTF8 + b"sesame\r\n")
    (model := tmp_path / "my model.gguf").symlink_to(greeter)
    variables = {
        "EDGE0_MODEL": str(model),
        "EDGE0_API_KEY_FILE": str(key_file),
        "EDGE0_MEMORY_BUDGET": "1024MiB",
        "EDGE0_LOCK_MODELS": "true",
        "PYTHONPROFILEIMPORTTIME": "1",
    }
    with ServerProcess(env=os.environ | variables) as server:
        with connect(server.address, key="sesame") as caller:
            assert caller.ask().model == "my model"
            assert caller.Status().runtime.memory_budget_bytes == 1024 << 20
            assert failure(caller.UnloadModel).code() is grpc.StatusCode.UNIMPLEMENTED
        with connect(server.address) as stranger:
            assert failure(stranger.Status).code() is grpc.StatusCode.UNAUTHENTICATED
        imported = {line.rpartition("|")[2].strip() for line in server.stderr().splitlines()}
    assert "grpc" in imported
    assert not imported & HEAVY_IMPORTS


@pytest.mark.parametrize("listen", ["127.0.0.1:0", "unix:{}/socket"])
def test_a_second_server_exits_and_names_the_address(start, tmp_path, listen):
    first = start(listen=listen.format(tmp_path))
    assert f"{first.server.address} is in use" in last_words("--listen", first.server.address)
    assert first.health() == "SERVING"


def test_a_model_that_cannot_load_ends_the_server_with_one_line(tmp_path):
    (model := tmp_path / "page.gguf").write_text("<html>")
    assert "page.gguf" in last_words("--model", model)


@pytest.mark.parametrize("prompt", ["x" * 120_000, "Hi"], ids=["prefill", "decode"])
def test_sigterm_ends_streams_clearly_and_exits_cleanly(endless, prompt):
    with ServerProcess("--model", endless, *LONG_TURNS) as server:
        with connect(server.address) as caller:
            stream, _ = caller.start(prompt)
            server.process.terminate()
            server.process.terminate()
            assert result_of(stream).cancel_cause == pb.CANCEL_CAUSE_SHUTDOWN
        assert server.process.wait() == 0
        assert len(server.log()) == len(server.stderr().splitlines())
        assert server.log()[-1]["message"] == "stopped"


def test_sigterm_while_loading_exits_cleanly(tmp_path):
    checkpoint = tiny_models.checkpoint("llama", tmp_path / "checkpoint")
    server = ServerProcess("--model", checkpoint, "--cache-dir", tmp_path / "cache")
    server.wait_for("listening")
    server.process.terminate()
    assert server.process.wait() == 0
    assert len(server.log()) == len(server.stderr().splitlines())


def test_sigterm_ends_the_verifying_of_a_large_file(greeter, tmp_path):
    path = tmp_path / "large.gguf"
    path.write_bytes(greeter.read_bytes())
    os.truncate(path, 1 << 40)  # sparse
    with ServerProcess("--models-dir", tmp_path) as server, connect(server.address) as caller:
        process = psutil.Process(server.process.pid)
        failure(caller.InspectAssets, model="large", verify_digests=True, timeout=0.2)
        wait_until(lambda: str(path) in [file.path for file in process.open_files()])
        server.process.terminate()
        assert server.process.wait(10) == 0
    path.unlink()


@pytest.mark.system
def test_sigterm_as_pid_1(endless):
    launcher = ("unshare", "--map-root-user", "--pid", "--fork", "--kill-child")
    if subprocess.run([*launcher, "true"]).returncode:
        pytest.skip("this machine allows no new PID namespace")
    with ServerProcess("--model", endless, *LONG_TURNS, launcher=launcher) as server:
        (child,) = psutil.Process(server.process.pid).children()
        assert f"NSpid:\t{child.pid}\t1\n" in Path(f"/proc/{child.pid}/status").read_text()
        with connect(server.address) as caller:
            stream, _ = caller.start()
            wait_until(lambda: caller.Progress().progress.generated_tokens)
            child.send_signal(signal.SIGTERM)
            assert result_of(stream).cancel_cause == pb.CANCEL_CAUSE_SHUTDOWN
        assert server.process.wait() == 0


@pytest.mark.system
def test_grpcurl_streams_an_answer_through_reflection_alone(start, greeter):
    address = start(greeter, api_key="sesame").server.address
    request = json.dumps({"input": {"messages": [{"role": "ROLE_USER", "content": "Hi"}]}})
    command = ["grpcurl", "-plaintext", "-H", "authorization: Bearer sesame", "-d", request]
    output = subprocess.check_output([*command, address, "edge0.v1.Edge0/Generate"], text=True)
    responses = json.loads("[" + output.replace("}\n{", "},{") + "]")
    assert "".join(each["event"]["text"] for each in responses[1:-1]) == "Hello, wörld"
    assert responses[-1]["result"]["value"]["stop_reason"] == "STOP_REASON_END_OF_GENERATION"
