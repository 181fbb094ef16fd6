"""The declared dependencies are those that the code imports, and their lower bounds work."""

import ast
import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from edge0.native import _core
from tests.assets.mock_hub import running_hub
from tests.support import tiny_models

ROOT = Path(__file__).parents[1]
SERVICE, CLIENT = ROOT / "service/edge0", ROOT / "clients/python/edge0_client"
SCHEMA = {
    "type": "object",
    "properties": {"state": {"enum": ["up", "down"]}},
    "required": ["state"],
    "additionalProperties": False,
}

ASK = """
import asyncio, sys
from edge0_client import AsyncClient, Client

async def ask_again():
    async with AsyncClient(sys.argv[1]) as client:
        print((await client.chat().send("Hi", regex="yes")).text)

with Client(sys.argv[1]) as client:
    client.wait_until_ready()
    print(client.chat().send("Hi", regex="no").text)
asyncio.run(ask_again())
"""


def declared(project):
    entries = tomllib.loads((project / "pyproject.toml").read_text())["project"]["dependencies"]
    return {canonicalize_name(each.name): each for each in map(Requirement, entries)}


def imported(*packages):
    """The distributions that the packages import."""
    providers = importlib.metadata.packages_distributions()
    providers |= {"google.protobuf": ["protobuf"], "google.rpc": ["googleapis-common-protos"]}
    modules = set()
    for source in (path for package in packages for path in package.rglob("*.py")):
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    tops = {".".join(m.split(".")[: 2 if m.startswith("google.") else 1]) for m in modules}
    tops -= {*sys.stdlib_module_names, "_typeshed", SERVICE.name, CLIENT.name}
    tops -= {"pydantic", "pydantic_core"}  # only for a type that the caller has made with them
    return {canonicalize_name(providers[top][0]) for top in tops}


@pytest.mark.parametrize(
    ("project", "packages"),
    [(ROOT, [SERVICE, CLIENT]), (CLIENT.parent, [CLIENT])],
    ids=["service", "client"],
)
def test_dependencies_are_imported_and_bounded(project, packages):
    requirements = declared(project)
    assert requirements.keys() == imported(*packages)
    for requirement in requirements.values():
        assert ">=" in {each.operator for each in requirement.specifier}, requirement


def lowest_environment(folder, project, *packages):
    """A Python with the project's lowest dependencies, and copies of the packages."""
    python = folder / "bin/python"
    uv = sys.executable, "-m", "uv", "--quiet"
    subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    lowest = "--resolution", "lowest-direct", "--only-binary", ":all:"
    install = "pip", "install", "--python", python, "-r", project / "pyproject.toml"
    subprocess.run([*uv, *install, *lowest], check=True)
    [site] = folder.glob("lib/python*/site-packages")
    for package in packages:
        shutil.copytree(package, site / package.name)
    return python, site


@pytest.mark.system
def test_the_lowest_versions_download_convert_and_answer(tmp_path):
    service, site = lowest_environment(tmp_path / "service", ROOT, SERVICE, CLIENT)
    shutil.copytree(Path(_core.__file__).parent, site / "edge0/native", dirs_exist_ok=True)
    client, _ = lowest_environment(tmp_path / "client", CLIENT.parent, CLIENT)
    (tmp_path / "schema").write_text(json.dumps(SCHEMA))
    address = f"unix:{tmp_path}/socket"
    edge0 = service, "-m", "edge0"

    with running_hub() as hub:
        hub.publish("lab/tiny", tiny_models.checkpoint("llama", tmp_path / "checkpoint"))
        variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(tmp_path),
            "HF_ENDPOINT": hub.url,
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "EDGE0_THREADS": "1",
        }

        def run(*command, **more):
            return subprocess.check_output(
                command, cwd=tmp_path, env=variables | more, stdin=subprocess.DEVNULL, text=True
            )

        run(*edge0, "pull", "lab/tiny:F16")
        hub.publish("lab/tiny-GGUF", tmp_path / ".cache/edge0/models/lab--tiny--F16")
        files = hub.repositories["lab/tiny-GGUF"]
        files["tiny-F16.gguf"] = files.pop("model.gguf")
        run(*edge0, "pull", "lab/tiny-GGUF:F16")
    run(*edge0, "pull", "lab/tiny", HF_HUB_OFFLINE="1")

    options = "--model", "lab/tiny", "--listen", address, "--metrics-listen", "127.0.0.1:0"
    with subprocess.Popen([*edge0, "serve", *options], env=variables) as server:
        try:
            assert run(client, "-c", ASK, address).split() == ["no", "yes"]
            ask = "run", "Hi", "--json", "--json-schema", "schema", "--seed", "1"
            result = json.loads(run(*edge0, *ask, "--server", address))
        finally:
            server.terminate()
    assert json.loads(result["text"])["state"] in ("up", "down")
    assert server.returncode == 0
