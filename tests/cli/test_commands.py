import json
import re

import pytest
import trustme

from edge0 import __version__
from tests.support import tiny_models
from tests.support.serving import serve

ANSWER = "[red]Hi␛[2J!\n"


def imported(stderr):
    return {line.rpartition("|")[2].strip() for line in stderr.splitlines()}


def test_run_answers_on_stdout_from_a_private_server(edge0, model, tmp_path):
    done = edge0("run", "Hello", "--model", model, "--thinking", TMPDIR=str(tmp_path))
    assert (done.returncode, done.stdout) == (0, ANSWER)
    assert re.fullmatch(r"Hmm\n\d+ tokens in, 7 out, first after .* tokens/s\n", done.stderr)
    assert list(tmp_path.iterdir()) == [model]


def test_run_imports_nothing_heavy_on_the_way_to_an_answer(edge0, model):
    modules = imported(edge0("run", "Hi", "--model", model, PYTHONPROFILEIMPORTTIME="1").stderr)
    assert "tokenizers" in modules
    assert not modules & {"numpy", "rich", "pydantic", "huggingface_hub", "llguidance"}


def test_tls_with_a_client_certificate(edge0, model, tmp_path):
    authority = trustme.CA()
    ca, both = tmp_path / "ca.pem", tmp_path / "both.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(both)
    for path in ca, both:  # as saved on Windows
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    with serve(model, tls_cert=both, tls_key=both, tls_client_ca=ca) as server:
        ask = "run", "Hi", "--server", server.address, "--tls-ca", ca
        assert edge0(*ask, "--tls-client-cert", both, "--tls-client-key", both).stdout == ANSWER
        refused = edge0(*ask)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)


def test_a_prompt_comes_from_stdin_or_a_file(edge0, server, tmp_path):
    (tmp_path / "log").write_text("two\n")
    runs = [
        edge0("run", "one\n\ntwo", "--server", server),
        edge0("run", "--server", server, stdin="\ufeffone\r\n\r\ntwo\r\n"),
        edge0("run", "one", "--file", "log", "--server", server),
    ]
    assert [done.returncode for done in runs] == [0, 0, 0]
    assert len({done.stderr.split()[0] for done in runs}) == 1  # the number of input tokens


def test_a_piped_chat_answers_each_line(edge0, server):
    script = "one\ntwo\n/undo\ntwo\n\n/reset\none\n/exit\nunread\n"
    done = edge0("chat", "--server", server, "--thinking", stdin=script)
    assert done.stdout == ANSWER * 4
    first, second, undone, reset = map(int, re.findall(r"(\d+) tokens in", done.stderr))
    assert first == reset < second == undone


def test_chat_keeps_unknown_commands_from_the_model(edge0, server):
    script = "/rest\n/model big\n/etc/hosts is empty\n /no_think\n"
    done = edge0("chat", "--server", server, stdin=script)
    assert (done.returncode, done.stdout) == (0, ANSWER * 2)
    assert re.findall(r"'(.*)' is no command", done.stderr) == ["/rest", "/model big"]


def test_version(edge0):
    assert edge0("--version").stdout == f"edge0 {__version__}\n"


def test_load_options_that_a_server_ignores_are_named(edge0, server):
    done = edge0("run", "Hi", "--server", server, "--context", 99)
    assert done.stdout == ANSWER
    assert "ignoring --context" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("run Hi --model absent.gguf", 1, "absent.gguf"),
        ("run Hi --model cut.gguf", 1, "cut.gguf"),
        ("run Hi --model alien.gguf", 1, "alien"),
        ("run Hi --model greeter.gguf --temperature nan", 1, "--temperature"),
        ("run Hi --model greeter.gguf --memory-budget 1KiB", 1, "--memory-budget"),
        ("run Hi --model greeter.gguf --device CUDA7", 1, "CUDA7"),
        ("run Hi --memory-budget lots", 2, "600MiB"),
        ("run --file absent.txt", 1, "absent.txt"),
        ("run", 1, "no prompt"),
        ("run Hi --model greeter.gguf --top-p 7", 1, "--top-p must be"),
        ("run Hi --model greeter.gguf --context 8", 1, "--context"),
        ("run Hi --model greeter.gguf --regex (", 1, "--regex"),
        ("run Hi --logit-bias yes", 1, "42=-5"),
        ("run Hi --regex a --grammar g", 1, "only one of"),
        ("run Hi --system a --system-file b", 1, "not both"),
        ("run Hi --colour", 2, "`edge0 run --help`"),
        ("run --batch - --parallel 0", 1, "--parallel"),
        ("models remove greeter.gguf --cache-dir .", 1, "`edge0 models list`"),
        ("models load greeter --server unix:absent", 1, "`edge0 serve`"),
        ("inspect greeter.gguf --memory-budget 1KiB", 1, "--memory-budget"),
        ("health --server unix:absent", 1, "unix:absent"),
    ],
)
def test_a_fault_gets_one_line(edge0, model, tmp_path, arguments, code, cause):
    (tmp_path / "cut.gguf").write_bytes(model.read_bytes()[:-1000])
    (tmp_path / "alien.gguf").write_bytes(model.read_bytes().replace(b"llama", b"alien"))
    done = edge0(*arguments.split())
    [line] = done.stderr.splitlines()
    assert done.returncode == code
    assert line.startswith("edge0: ")
    assert cause in line


def test_status_agrees_with_its_json(edge0, model, tmp_path):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfsesame\r\n")
    with serve(model, api_key="sesame", memory_budget_bytes=600 << 20) as server:
        variables = {"EDGE0_LISTEN": server.address, "EDGE0_API_KEY_FILE": "key"}
        status = json.loads(edge0("status", "--json", **variables).stdout)
        text = edge0("status", **variables).stdout
    assert int(status["memory"]["ledger"]["limit_bytes"]) == 600 << 20
    assert status["sessions"] == 0
    assert re.search(r"Budget +600.0 MiB", text)
    assert re.search(r"Model +greeter \(llama", text)
    assert "resident_weights" in text


def test_health_passes_without_loading_the_engine(edge0, server):
    done = edge0("health", "--server", server, PYTHONPROFILEIMPORTTIME="1")
    assert (done.returncode, done.stdout) == (0, "SERVING\n")
    assert "grpc" in imported(done.stderr)
    assert not imported(done.stderr) & {"edge0.native", "edge0.engine", "rich", "pydantic"}


def test_info_is_the_same_here_and_from_a_server(edge0, server):
    here = edge0("info").stdout
    assert "granitemoe" in here
    assert edge0("info", "--server", server).stdout == here


def test_pull_makes_what_inspect_plans(edge0, tmp_path):
    tiny_models.checkpoint("llama", tmp_path / "checkpoint")
    pulled = edge0("pull", "checkpoint", "--quantize", "F16", "--out", "made")
    assert (tmp_path / pulled.stdout.strip()).samefile(tmp_path / "made")
    [file] = json.loads((tmp_path / "made/manifest.json").read_text())["files"]
    plan = edge0("inspect", "made", "--context", 256, "--verify").stdout
    assert file["sha256"] in plan
    assert re.search(r"context +256 +application", plan)


def test_bench_computes_every_run_in_full(edge0, server):
    done = edge0("bench", "--server", server, "--prompt-tokens", 40, "--max-tokens", 12)
    assert re.search(r"Decode +[\d.]+ tokens/s over 12", done.stdout)
    assert done.stderr.count("12 out") == 3
    assert "reused" not in done.stderr
