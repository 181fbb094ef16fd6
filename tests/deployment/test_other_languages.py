"""The Node and C++ examples, and the documented grpcurl and buf commands."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.scripted_model import PLAIN_TEMPLATE, scripted_model
from tests.support.serving import ServerProcess

pytestmark = pytest.mark.system

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "sky.gguf"
    scripted_model(path, ["Bleu ", "été. "], template=PLAIN_TEMPLATE, context=2**18, loop=True)
    with ServerProcess("--model", path, "--context", 2**18) as server:
        yield server.address


def node_client(folder):
    shutil.copytree(ROOT / "proto", folder / "proto")
    example = shutil.copytree(ROOT / "examples" / "node", folder / "examples" / "node")
    run("npm", "install", "--no-audit", "--no-fund", cwd=example)
    return "node", example / "client.js"


def cpp_client(folder):
    run("make", "--directory", ROOT / "examples" / "cpp", f"BUILD={folder}")
    return (folder / "client",)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("build", [node_client, cpp_client])
def test_an_example_streams_cancels_and_reads_a_typed_error(build, address, tmp_path):
    answer, streamed, cancelled, refused = run(*build(tmp_path), address).splitlines()
    assert answer == "Bleu été. " * 32
    assert streamed == "streamed: STOP_REASON_LENGTH"
    assert cancelled == "cancelled: STOP_REASON_CANCELLED"
    assert refused.startswith("refused: ERROR_CATEGORY_INVALID_ARGUMENT in temperature: ")


def test_the_documented_grpcurl_commands_work(address):
    page = (ROOT / "docs" / "other-languages.md").read_text()
    (commands,) = re.findall(r"```bash\n(grpcurl.*?)```", page, re.DOTALL)
    output = run("sh", "-ec", commands.replace("localhost:50051", address))
    assert "edge0.v1.Edge0.Generate" in output
    assert '"text": "Bleu ' in output
    assert "STOP_REASON_LENGTH" in output


def test_buf_generates_stubs_for_go_java_and_cpp(tmp_path):
    environment = os.environ | {"BUF_CACHE_DIR": str(tmp_path / "cache")}
    run("buf", "generate", "--output", tmp_path, cwd=ROOT, env=environment)
    stubs = tmp_path / "build" / "stubs"
    assert "func NewEdge0Client(" in (stubs / "go" / "edge0_grpc.pb.go").read_text()
    assert "class Edge0BlockingStub" in (stubs / "java/edge0/v1/Edge0Grpc.java").read_text()
    assert "class Edge0 final" in (stubs / "cpp" / "edge0.grpc.pb.h").read_text()
