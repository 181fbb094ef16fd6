"""The Compose and Kubernetes files, checked without an engine or a cluster."""

import subprocess
from pathlib import Path

import pytest
import typer
import yaml

from edge0.cli import app

DOCKER = Path(__file__).parents[2] / "docker"
KUBERNETES = sorted((DOCKER / "kubernetes").glob("*.yaml"))


def command_lines(node):
    """Every list of arguments for `edge0`, in containers and in their probes."""
    if isinstance(node, dict):
        if arguments := node.get("args") or node.get("command"):
            yield arguments[1:] if arguments[0] == "edge0" else arguments
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from command_lines(child)


@pytest.mark.parametrize("path", [DOCKER / "compose.yaml", *KUBERNETES], ids=lambda path: path.name)
def test_a_manifest_uses_only_real_commands_and_options(path):
    found = list(command_lines(list(yaml.safe_load_all(path.read_text()))))
    assert "serve" in [name for name, *_ in found]
    for name, *arguments in found:
        typer.main.get_command(app).commands[name].make_context(name, arguments)


@pytest.mark.system
def test_compose_accepts_its_file():
    subprocess.run(["docker-compose", "--file", DOCKER / "compose.yaml", "config"], check=True)


@pytest.mark.system
@pytest.mark.parametrize("path", KUBERNETES, ids=lambda path: path.name)
def test_a_manifest_fits_the_kubernetes_schemas(path):
    subprocess.run(["kubernetes-validate", "--strict", path], check=True)
