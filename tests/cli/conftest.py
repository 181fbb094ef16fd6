import os
import subprocess

import pytest

from tests.support.scripted_model import scripted_model
from tests.support.serving import EDGE0, serve


@pytest.fixture
def edge0(tmp_path):
    """Runs the command in an empty folder, with pipes for its three streams."""

    def run(*arguments, stdin="", **variables):
        return subprocess.run(
            [EDGE0, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=os.environ | {"EDGE0_THREADS": "1", "HF_HUB_OFFLINE": "1"} | variables,
        )

    return run


@pytest.fixture
def model(tmp_path):
    pieces = ["<think>", "Hmm", "</think>", "[red]Hi", "\x1b[2J", "!"]
    return scripted_model(tmp_path / "greeter.gguf", pieces)


@pytest.fixture
def server(model):
    with serve(model) as running:
        yield running.address
