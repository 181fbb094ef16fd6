import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from shutil import copytree

import grpc
import pytest

import edge0_client
from edge0_client import Client
from edge0_client.channel import channel_options
from tests.support.serving import serve

PACKAGE = Path(__file__).parents[2] / "clients/python"


def test_an_api_key_is_sent(model):
    with serve(model, api_key="sesame") as server:
        with Client(server.address, api_key="\ufeffsesame\r\n") as client:
            assert client.chat().send("Hi").text == "Hello there."
        with Client(server.address, api_key="guess") as client:
            assert client.is_ready()
            with pytest.raises(edge0_client.AuthenticationError):
                client.chat().send("Hi")


@pytest.mark.parametrize(
    "settings",
    [
        {"api_key": "two\nlines"},
        {"api_key": ""},
        {"tls": edge0_client.Tls(ca="absent.pem")},
        {"tls": edge0_client.Tls(cert=__file__)},
    ],
)
def test_bad_credentials_are_refused_at_once(settings):
    with pytest.raises(edge0_client.InvalidArgumentError) as caught:
        Client(**settings)
    assert [caught.value.field] == list(settings)


def test_loopback_ignores_a_proxy(model, monkeypatch):
    with serve(model) as server:
        for name in "no_proxy", "no_grpc_proxy":
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("grpc_proxy", f"http://{server.address}")  # it cannot act as one
        with Client(server.address) as client:
            assert client.is_ready()


@pytest.mark.parametrize(
    ("address", "proxied"),
    [
        ("LOCALHOST:1", False),
        ("[::1]:1", False),
        ("dns:///127.0.0.2:1", False),
        ("localhost.example:1", True),
        ("192.0.2.1:1", True),
    ],
)
def test_only_other_machines_are_reached_through_a_proxy(address, proxied):
    assert dict(channel_options(address))["grpc.enable_http_proxy"] == proxied


class Recorder(grpc.GenericRpcHandler):
    """Passes calls on, and notes their conversation headers."""

    def __init__(self, channel):
        self.channel = channel
        self.calls = []

    def service(self, details):
        header = dict(details.invocation_metadata).get("edge0-conversation")
        self.calls.append((details.method.rpartition("/")[2], header))
        forward = self.channel.unary_stream(details.method)
        return grpc.unary_stream_rpc_method_handler(lambda request, _: forward(request))


def test_every_call_of_a_chat_carries_its_own_header(endless_model):
    with serve(endless_model) as server, grpc.insecure_channel(server.address) as channel:
        recorder = Recorder(channel)
        proxy = grpc.server(ThreadPoolExecutor(), [recorder])
        port = proxy.add_insecure_port("127.0.0.1:0")
        proxy.start()
        with Client(f"127.0.0.1:{port}") as client:
            for _ in range(2):
                with client.chat(session=True) as chat, chat.stream("Go") as turn:
                    next(turn.text_stream)
        proxy.stop(0).wait()
    methods, headers = zip(*recorder.calls, strict=True)
    assert methods == ("CreateSession", "Generate", "Cancel", "ReleaseSession") * 2
    assert headers == (headers[0],) * 4 + (headers[4],) * 4
    assert len({headers[0], headers[4], None}) == 3


@pytest.mark.system
@pytest.mark.timeout(300)
def test_it_installs_alone_and_works_with_its_lowest_dependencies(model, tmp_path):
    project = tomllib.loads((PACKAGE / "pyproject.toml").read_text())["project"]
    lowest = [requirement.replace(">=", "==") for requirement in project["dependencies"]]
    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    source = copytree(PACKAGE, tmp_path / "source")
    subprocess.run([python, "-m", "pip", "install", "--quiet", source, *lowest], check=True)
    with serve(model) as server:
        for example in "stream_chat.py", "async_chats.py":
            script = (PACKAGE.parents[1] / "examples" / example).read_text()
            script = script.replace("localhost:50051", server.address)
            assert "Hello there." in subprocess.check_output([python, "-Ic", script], text=True)
