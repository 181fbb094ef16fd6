"""Runs the examples of README.md, docs/ and examples/ against a real server.

A page's Python blocks run in order as one script. In its shell blocks, `edge0` commands are run,
or only parsed if they never end, download, take long or name another server. A comment on the line
before a block changes that: `<!-- example: real_model -->` or `<!-- example: skip (reason) -->`.
"""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import typer.main

from edge0.assets import DEFAULT_MODEL
from edge0.cli import app
from tests.support.scripted_model import FULL_TEMPLATE, scripted_model
from tests.support.serving import EDGE0, serve

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LOG_SEARCH = ROOT / "examples" / "log_search.py"

ADDRESS = re.compile(r"(?:localhost|127\.0\.0\.1):50051")
BLOCK = re.compile(r"^(?:<!-- example: (\w+).*-->\n+)?```(\w*)\n((?s:.*?))^```", re.MULTILINE)
COMMAND = re.compile(r"^(?:echo [^|\n]*\| )?edge0 .*", re.MULTILINE)
NOT_RUN = re.compile(
    rf"edge0 (serve|pull|bench|models (remove|load|unload))"
    rf"|--watch|--tls|--api-key|--device|--server (?!{ADDRESS.pattern})"
    rf"|(--model|inspect) (?!{DEFAULT_MODEL}( |$))"
)


def blocks(page, languages, marks):
    found = BLOCK.findall(page.read_text())
    return [code for mark, language, code in found if language in languages and mark in marks]


def commands(page, marks):
    text = "\n".join(blocks(page, ("bash", "sh"), marks)).replace("\\\n", " ")
    return COMMAND.findall(text)


def scripts(mark):
    """The pages that have Python blocks with this mark, and the example programs."""
    for page in PAGES:
        if blocks(page, ("python",), [mark]):
            yield pytest.param("\n".join(blocks(page, ("python",), ["", mark])), id=page.name)
    for example in sorted(set(ROOT.glob("examples/*.py")) - {LOG_SEARCH}):
        yield pytest.param(example.read_text(), id=example.name)


def runnable(marks):
    lines = {line for page in PAGES for line in commands(page, marks)}
    return sorted(line for line in lines if not NOT_RUN.search(line))


@dataclass
class Reader:
    """Follows the docs in an empty folder, with a server in place of localhost:50051."""

    folder: Path
    address: str

    def run(self, program, text, *arguments):
        path = f"{Path(EDGE0).parent}{os.pathsep}{os.environ['PATH']}"
        variables = {"PATH": path, "EDGE0_LISTEN": self.address, "HF_HUB_OFFLINE": "1"}
        done = subprocess.run(
            [*program, "-c", ADDRESS.sub(self.address, text), *arguments],
            cwd=self.folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout

    def run_python(self, script):
        others = re.findall(rf"(?:Client|_channel)\((?!\s*\"{ADDRESS.pattern}\").*", script)
        assert not others, "an example connects to localhost:50051, or is marked skip"
        self.run([sys.executable], script)


@pytest.fixture
def reader(tmp_path):
    stand_in = tmp_path / DEFAULT_MODEL  # a path that exists wins over a hub name
    stand_in.parent.mkdir()
    template = FULL_TEMPLATE.replace("<think>", "")  # like the default model, it cannot think
    scripted_model(stand_in, ["Hello", " there", "."], template=template)
    with serve(stand_in) as server:
        yield Reader(tmp_path, server.address)


@pytest.fixture
def real_reader(tmp_path, real_model):
    real_model(DEFAULT_MODEL)
    with serve(DEFAULT_MODEL, threads=None, context=2048) as server:
        yield Reader(tmp_path, server.address)


@pytest.mark.parametrize("script", list(scripts("")))
def test_python_examples_run(reader, script):
    reader.run_python(script)


@pytest.mark.parametrize("line", runnable([""]))
def test_commands_run(reader, line):
    reader.run(["sh"], line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_have_real_options(page):
    for line in commands(page, ["", "real_model"]):
        words = shlex.split(line[line.index("edge0 ") :], comments=True)
        command = typer.main.get_command(app)
        for word in words[1:]:
            if hasattr(command, "commands") and not word.startswith("-"):
                command = command.commands[word]
        options = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        given = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert given <= options | {"--help"}, line


@pytest.mark.real_model
@pytest.mark.parametrize("script", list(scripts("real_model")))
def test_python_examples_run_on_the_default_model(real_reader, script):
    real_reader.run_python(script)


@pytest.mark.real_model
def test_the_log_search_finds_the_cause(tmp_path, real_model):
    lines = [f"wlan0: signal is -{number} dBm on channel {number % 11}" for number in range(80)]
    lines[37] = cause = "kernel: the watchdog timer expired, restarting the board"
    (tmp_path / "device.log").write_text("\n".join(lines))
    searchers = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
    models = [real_model(DEFAULT_MODEL), *(real_model(name, "F16") for name in searchers)]
    with serve(*models, threads=None, context=1024) as server:
        printed = Reader(tmp_path, server.address).run(
            [sys.executable], LOG_SEARCH.read_text(), "device.log", "Why did the board restart?"
        )
    found, answer = printed.split("\n\n", 1)
    assert found.splitlines()[0] == cause
    assert "watchdog" in answer


@pytest.mark.real_model
def test_commands_that_need_real_answers_run(real_reader):
    for line in ["edge0 run Hello --max-tokens 4", *runnable(["real_model"])]:
        real_reader.run(["sh"], line)
