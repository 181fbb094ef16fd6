import json
import subprocess

import pytest

from edge0_client import Client
from tests.support.scripted_model import PLAIN_TEMPLATE, scripted_model
from tests.support.serving import EDGE0, serve, wait_until

BAD_LINES = [
    "not JSON",
    "[1]",
    "{}",
    '{"prompt": 7}',
    '{"prompt": "\\ud800"}',
    '{"prompt": "Hi", "id": NaN}',
    '{"prompt": "Hi", "temprature": 1}',
    '{"prompt": "Hi", "\\ud800": 1}',
    '{"prompt": "Hi", "temperature": "\\ud800"}',
    '{"prompt": "Hi", "temperature": -1}',
    '{"prompt": "Hi", "max_tokens": 1e99}',
    '{"prompt": "Hi", "logit_bias": {"a": []}}',
    '{"prompt": "Hi", "regex": "a", "json_schema": {}}',
    '{"prompt": "Hi", "regex": "a{9}", "max_tokens": 1}',
    '{"messages": ["Hi"]}',
    '{"messages": [{"role": "robot", "content": "Hi"}]}',
    "[" * 100_000,
    json.dumps("too long " * 1000),
]


def lines(*requests):
    return "".join(json.dumps(request) + "\n" for request in requests)


def results(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture
def endless(tmp_path):
    path = tmp_path / "endless.gguf"
    return scripted_model(path, ["a", "b"], template=PLAIN_TEMPLATE, loop=True, context=200_000)


def test_results_keep_the_order_of_the_file(edge0, endless, tmp_path):
    lengths = [300, 1, 40, 2, 3, 20]
    requests = ({"id": f"n{n}", "prompt": "Go", "max_tokens": n} for n in lengths)
    (tmp_path / "batch").write_text(lines(*requests) + "\n", encoding="utf-16", newline="\r\n")
    done = edge0("run", "--batch", "batch", "--model", endless, "--context", 512)
    assert (done.returncode, done.stderr) == (0, "6 answered, 0 failed\n")
    assert [(r["id"], len(r["text"])) for r in results(done)] == [(f"n{n}", n) for n in lengths]


def test_requests_run_at_once_and_a_lost_server_ends_the_batch(endless, tmp_path):
    (tmp_path / "batch").write_text(lines(*["Go"] * 5))
    with serve(endless, parallel=3, context=200_000) as server, Client(server.address) as client:
        command = [EDGE0, "run", "--batch", tmp_path / "batch", "--server", server.address]
        batch = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        wait_until(lambda: client.progress().running == 3)
    output, errors = batch.communicate()
    assert (batch.returncode, output, errors.count("\n")) == (1, "", 1)


def test_a_bad_line_costs_only_itself(edge0, server):
    batch = "".join(f'{line}\n"Hi"\n' for line in BAD_LINES)
    done = edge0("run", "--batch", "-", "--server", server, stdin=batch)
    assert done.returncode == 1
    assert ["error" in each for each in results(done)] == [True, False] * len(BAD_LINES)
    *complaints, total = done.stderr.splitlines()
    assert [int(each.split()[2][:-1]) for each in complaints] == list(range(1, 36, 2))
    assert total == "18 answered, 18 failed"


def test_a_request_adds_to_the_command_line(edge0, server):
    same = [
        "log",
        {"prompt": "log", "system": "Rules"},
        {"prompt": "log", "messages": [{"role": "system", "content": "Other"}], "top_k": None},
    ]
    own = {"prompt": "log", "json_schema": {"const": 7}, "stop": "x", "logit_bias": {"1": 2}}
    options = "--server", server, "--system", "Rules", "--regex", "ok", "--top-k", 5
    done = edge0("run", "Why?", "--batch", "-", *options, "--no-thinking", stdin=lines(*same, own))
    [alone] = results(edge0("run", "Why?\n\nlog", "--json", *options, "--no-thinking"))
    assert [each["text"] for each in results(done)] == ["ok", "ok", "ok", "7"]
    assert {each["input_tokens"] for each in results(done)[:3]} == {alone["input_tokens"]}
    assert {each["configuration"]["top_k"] for each in results(done)} == {5}


def test_a_bad_option_is_told_once(edge0, server):
    done = edge0("run", "--batch", "-", "--top-p", 7, "--server", server, stdin=lines("a", "b"))
    assert (done.returncode, done.stdout, done.stderr.count("--top-p")) == (1, "", 1)
