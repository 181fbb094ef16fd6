"""What `edge0 run` reads, and what it gives to a script."""

import json
import os
import subprocess
import sys
import threading

import pytest
from google.protobuf.json_format import Parse

from edge0.cli import prompt
from edge0_client import edge0_pb2 as pb
from tests.support.scripted_model import FIRST_PIECE
from tests.support.serving import EDGE0


@pytest.fixture
def result(edge0, server):
    def ask(*arguments, **details):
        done = edge0("run", "--json", "--server", server, *arguments, **details)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return ask


@pytest.fixture
def tokens(result):
    """The model's tokens are bytes, so their count tells what it was asked."""
    return lambda *arguments, **details: result(*arguments, **details)["input_tokens"]


def test_every_file_and_the_pipe_are_read(tokens, tmp_path):
    (tmp_path / "a").write_text("first\n")
    (tmp_path / "b").write_text("second\n", encoding="utf-16")
    whole = tokens("Why?\n\nfirst\n\nsecond")
    assert tokens("Why?", "-f", "a", "-f", "b") == whole
    assert tokens("Why?", stdin="first\n\nsecond\n") == whole
    assert tokens("Why?", "-f", "-", "-f", "b", stdin="first") == whole


def test_an_empty_file_gets_a_warning(edge0, server, tmp_path):
    (tmp_path / "log").touch()
    assert "log is empty" in edge0("run", "Why?", "-f", "log", "--server", server).stderr


def test_a_system_file_is_the_system_message(tokens, tmp_path):
    (tmp_path / "rules").write_text("Be brief.\n")
    assert tokens("Hi", "--system-file", "rules") == tokens("Hi", "--system", "Be brief.")


@pytest.mark.parametrize(
    ("loop", "warnings"),
    [
        ('while read n; do "$0" run "$n" --json; done < list', 1),
        ('cat list | while read n; do "$0" run --file "$n" --json; done', 1),
        ('cat list | while read n; do "$0" run "$n" --no-stdin --json; done', 0),
    ],
)
def test_a_loop_keeps_its_list(server, tmp_path, loop, warnings):
    (tmp_path / "list").write_text("a\nb\n")
    for name in "ab":
        (tmp_path / name).write_text(name)
    variables = os.environ | {"EDGE0_SERVER": server}
    done = subprocess.run(
        ["sh", "-c", loop, EDGE0], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    first, second = map(json.loads, done.stdout.splitlines())
    assert first["input_tokens"] == second["input_tokens"]
    assert done.stderr.count("stdin was not read") == warnings


@pytest.fixture
def pipe(monkeypatch):
    """The writing end of this process's stdin."""
    reading, writing = os.pipe()
    original = os.dup(0)
    os.dup2(reading, 0)
    with os.fdopen(reading) as stdin, os.fdopen(writing, "w") as writer:
        monkeypatch.setattr(sys, "stdin", stdin)
        monkeypatch.setattr(prompt, "_SILENCE_SECONDS", 0)
        yield writer
    os.dup2(original, 0)
    os.close(original)


def test_a_pipe_that_nobody_writes_to_is_left_with_a_warning(pipe, capsys):
    assert prompt.PromptOptions("Why?").text() == "Why?"
    assert "--file -" in capsys.readouterr().err


def test_on_a_terminal_a_slow_pipe_is_waited_for(pipe, monkeypatch):
    def write():
        with pipe:
            pipe.write("late")

    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(prompt, "note", lambda _: threading.Thread(target=write).start())
    assert prompt.PromptOptions("Why?").text() == "Why?\n\nlate"


@pytest.mark.parametrize(
    ("options", "mend"),
    [
        ("--json-schema schema --max-tokens 3", "--max-tokens"),
        ("--json-schema schema --max-tokens 3 --json", "--max-tokens"),
        ("--json-schema schema --stop :", "--stop"),
        ("--regex a{20} --max-tokens 3", "--max-tokens"),
        ("--regex a{200} --context 64", "--context"),
    ],
)
def test_half_a_constrained_answer_is_a_failure(edge0, model, tmp_path, options, mend):
    (tmp_path / "schema").write_text('{"const": {"device": "wlan0"}}')
    done = edge0("run", "Hi", "--model", model, "--no-thinking", *options.split())
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(f"edge0: {mend} cut the answer")


def test_prose_that_is_cut_is_a_success(result):
    assert result("Hi", "--max-tokens", 1)["stop_reason"] == "STOP_REASON_LENGTH"


def test_json_is_the_exact_result_on_one_line(edge0, server):
    [line] = edge0("run", "Hi", "--json", "--server", server).stdout.splitlines()
    assert line.isprintable()
    answer = Parse(line, pb.GenerationResult())
    assert (answer.reasoning, answer.text) == ("Hmm", "[red]Hi\x1b[2J!")


def test_json_holds_a_refusal(edge0, server):
    done = edge0("run", "Hi", "--json", "--top-k", -1, "--server", server)
    error = Parse(done.stdout, pb.GenerationResult()).error
    assert (done.returncode, error.category) == (1, pb.ERROR_CATEGORY_INVALID_ARGUMENT)
    assert error.field == "top_k"


def test_settings_reach_the_engine(result, tmp_path):
    (tmp_path / "grammar").write_text('start: "yes"')
    options = """--presence-penalty 0.5 --frequency-penalty 0.25 --logit-bias 7=-inf --no-reuse
        --no-speculation --template-date 2025-01-31 --grammar grammar --no-thinking --clear top-k"""
    answer = result("Hi", *options.split())
    wanted = {
        "presence_penalty": 0.5,
        "frequency_penalty": 0.25,
        "logit_bias": {"7": "-Infinity"},
        "reuse": False,
        "speculation": False,
        "template_date": "2025-01-31",
    }
    assert {name: answer["configuration"][name] for name in wanted} == wanted
    assert answer["text"] == "yes"


def test_logprobs_come_as_json(edge0, server):
    done = edge0("run", "Hi", "--top-logprobs", 2, "--max-tokens", 3, "--server", server)
    logprobs = json.loads(done.stdout)["logprobs"]
    assert [each["token"] - FIRST_PIECE for each in logprobs] == [0, 1, 2]
    assert {len(each["top"]) for each in logprobs} == {2}
