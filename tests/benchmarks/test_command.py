import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def benchmark(*arguments):
    command = [sys.executable, "-m", "benchmarks", "--threads", "1", "--rounds", "1", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.fixture
def model(tiny_model):
    return tiny_model("llama", max_position_embeddings=8192)


def test_a_quick_run_prints_our_side_and_saves_nothing(model, tmp_path):
    run = benchmark("--quick", "--model", model, "--json", tmp_path / "results.json")
    assert run.returncode == 0, run.stderr
    assert "| Row | Figure | edge0 |\n" in run.stdout
    assert "| llama.gguf, 512 tokens | prefill, tokens/s |" in run.stdout
    assert not any(tmp_path.iterdir())


def test_a_server_that_cannot_start_fails_the_run_with_its_reason(model):
    run = benchmark("*-decode", "--quick", "--model", model, "--our-settings=--device Abacus")
    assert run.returncode == 1
    assert "llama-decode failed" in run.stderr
    assert "Abacus" in run.stderr
