"""Starting and draining, in this process."""

import threading

import grpc
import pytest

from edge0.errors import AssetInvalidError, InvalidArgumentError, RuntimeEndedError
from edge0.server import Server, ServerOptions
from edge0_client import edge0_pb2 as pb
from tests.server.calls import SMALL_WINDOW, connect, failure, next_health, read_failing, result_of

UNAVAILABLE = grpc.StatusCode.UNAVAILABLE


def stop_in_background(server, cleanup):
    stopping = threading.Thread(target=server.stop)
    stopping.start()
    cleanup.callback(stopping.join)


def test_a_server_is_live_at_once_and_ready_when_loaded(greeter):
    options = ServerOptions(listen="127.0.0.1:0", models=[str(greeter)])
    with Server(options) as server, connect(server.address) as caller:
        watch = caller.watch()
        assert (caller.health(""), next_health(watch)) == ("SERVING", "NOT_SERVING")
        messages, failed = read_failing(caller.stream())
        assert (messages, failed.code()) == ([], UNAVAILABLE)
        assert failure(caller.CreateSession).code() is UNAVAILABLE
        assert not caller.Status().models
        server.load()
        assert next_health(watch) == "SERVING"
        assert caller.ask().text == "Hello, wörld"


def test_stopping_ends_a_pull(monkeypatch):
    pulling = threading.Event()

    def endless_pull(model, cache_dir, progress):
        while True:
            progress("Downloading", 0, 0)

    monkeypatch.setattr("edge0.server.server.locate", endless_pull)
    with Server(ServerOptions(listen="127.0.0.1:0", models=["model"])) as server:
        loading = server.load(lambda *_: pulling.set())
        pulling.wait()
    assert isinstance(loading.exception(), RuntimeEndedError)


def test_a_failed_start_leaves_the_process_free_for_another(start, greeter, tmp_path):
    with pytest.raises(AssetInvalidError, match=r"absent\.gguf"):
        start(greeter, tmp_path / "absent.gguf")
    with pytest.raises(InvalidArgumentError, match="--models-dir"):
        start(models_dir=tmp_path / "absent")
    assert start(greeter).health() == "SERVING"


def test_draining_refuses_queued_and_new_calls_and_lets_a_turn_end(start, endless, cleanup):
    caller = start(endless, drain_timeout=60)
    slow = cleanup.enter_context(connect(caller.server.address, SMALL_WINDOW))
    running, _ = slow.start(overrides={"max_tokens": 2000})  # it pauses until it is read
    queued, watch = caller.stream(wait=True), caller.watch()
    caller.wait_for_load(running=1, waiting=1)
    assert next_health(watch) == "SERVING"

    stop_in_background(caller.server, cleanup)
    assert next_health(watch) == "NOT_SERVING"
    for messages, failed in (read_failing(queued), read_failing(caller.stream())):
        assert (messages, failed.code()) == ([], UNAVAILABLE)
    assert (caller.health(""), caller.Progress().running) == ("SERVING", 1)
    assert result_of(running).stop_reason == pb.STOP_REASON_LENGTH
    assert list(watch) == []


def test_a_turn_that_outlasts_the_drain_is_cancelled(start, endless, cleanup):
    caller = start(endless, drain_timeout=0.05)
    running, _ = caller.start()
    stop_in_background(caller.server, cleanup)
    assert result_of(running).cancel_cause == pb.CANCEL_CAUSE_SHUTDOWN


@pytest.mark.parametrize(
    "name", ["write_timeout", "stream_interval", "drain_timeout", "max_request_bytes"]
)
@pytest.mark.parametrize("value", [-1, float("nan"), 2**40])
def test_a_limit_out_of_range_is_refused_by_name(name, value):
    with pytest.raises(InvalidArgumentError, match=name):
        ServerOptions(listen="127.0.0.1:0", **{name: value})
