import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from edge0.assets import default_cache_dir, locate, model_name, open_assets, pull
from edge0.errors import AssetInvalidError, ConflictError, InvalidArgumentError
from tests.assets.files import edit_json, visible


def no_work(*report):
    pytest.fail(f"unexpected work: {report}")


def run_python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)


def test_names(tiny_model, checkpoint):
    assert model_name(str(tiny_model("llama"))) == "llama"
    assert model_name(f"{checkpoint}/") == "tiny-1.5"
    assert model_name("x" * 9999) == "x" * 9999
    assert model_name("lab/tiny-1.5:Q4_0") == "lab/tiny-1.5:Q4_0"


def test_the_default_cache_follows_xdg(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert default_cache_dir() == tmp_path / "edge0" / "models"


def test_a_path_wins_over_a_hub_name(checkpoint, cache, monkeypatch):
    monkeypatch.chdir(checkpoint.parent.parent)
    relative = f"{checkpoint.parent.name}/{checkpoint.name}"
    assert locate(relative, cache) == locate(str(checkpoint), cache)


@pytest.mark.parametrize("model", ["", "absent", "models/absent.gguf", "./a/b", "a\0b", "x" * 9999])
def test_no_such_model(model, cache):
    with pytest.raises(AssetInvalidError, match=r"no model at|cannot read"):
        locate(model, cache)


def test_ready_models_need_no_writes(directory, cache):
    for path in (directory, directory / "llama.gguf"):
        assert locate(str(path), cache, no_work) == path
    assert not cache.exists()


def test_a_checkpoint_is_converted_once(checkpoint, cache):
    reports = []
    path = locate(str(checkpoint), cache, lambda *report: reports.append(report))
    labels, done, totals = zip(*reports, strict=True)
    assert set(labels) == {"Converting to Q8_0"}
    assert list(done) == sorted(done)
    assert done[0] < done[-1] == totals[-1]
    assert locate(str(checkpoint), cache, no_work) == path


def test_a_cached_model_imports_nothing_heavy(checkpoint, cache):
    locate(str(checkpoint), cache)
    code = """
import pathlib, sys
from edge0.assets import locate, open_assets
open_assets(locate(sys.argv[1], pathlib.Path(sys.argv[2])))
print({"numpy", "gguf", "huggingface_hub", "safetensors", "filelock"} & set(sys.modules))
"""
    assert run_python(code, checkpoint, cache).stdout == "set()\n"


def test_a_changed_checkpoint_is_converted_again(checkpoint, cache):
    config = checkpoint / "config.json"
    before = config.stat()
    locate(str(checkpoint), cache)
    edit_json(config, max_position_embeddings=2048)
    os.utime(config, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert config.stat().st_size == before.st_size

    assert open_assets(locate(str(checkpoint), cache)).metadata["llama.context_length"] == 2048
    assert len(visible(cache)) == 1


def test_a_cut_cache_entry_is_made_again(checkpoint, cache):
    os.truncate(locate(str(checkpoint), cache) / "model.gguf", 1000)
    assert open_assets(locate(str(checkpoint), cache)).verify_digests()[0].bytes > 1000


def test_an_interrupted_pull_leaves_nothing(checkpoint, cache):
    def interrupt(label, done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        locate(str(checkpoint), cache, interrupt)
    assert visible(cache) == []


def test_a_killed_pull_is_cleared_by_the_next(checkpoint, cache):
    code = """
import os, pathlib, sys
from edge0.assets import locate
locate(sys.argv[1], pathlib.Path(sys.argv[2]), lambda *_: os.kill(os.getpid(), 9))
"""
    assert run_python(code, checkpoint, cache).returncode == -signal.SIGKILL
    assert all(name.startswith(".") for name in visible(cache))
    path = locate(str(checkpoint), cache)
    assert visible(cache) == [path.name]
    assert open_assets(path).verify_digests()


def test_two_pulls_at_once_convert_once(checkpoint, cache):
    converting, waiting = threading.Event(), threading.Event()
    second_labels = []

    def first_progress(*_):
        converting.set()
        assert waiting.wait(60)

    def second_progress(label, *_):
        second_labels.append(label)
        waiting.set()

    with ThreadPoolExecutor() as pool:
        first = pool.submit(locate, str(checkpoint), cache, first_progress)
        assert converting.wait(60)
        path = locate(str(checkpoint), cache, second_progress)
    assert first.result() == path
    assert second_labels == ["Waiting for another pull of this model"]
    assert open_assets(path).verify_digests()


def test_out_takes_a_new_or_empty_folder(checkpoint, cache, tmp_path):
    (tmp_path / "empty").mkdir()
    for out in (tmp_path / "new" / "deep", tmp_path / "empty"):
        assert pull(str(checkpoint), out=out, cache_dir=cache) == out
        assert visible(out) == ["manifest.json", "model.gguf"]
        assert pull(str(checkpoint), out=out, cache_dir=cache, progress=no_work) == out
    assert not cache.exists()


def test_out_never_replaces_anything(checkpoint, directory, cache):
    for out in (checkpoint, checkpoint / "config.json", directory):
        with pytest.raises(ConflictError, match="holds something else"):
            pull(str(checkpoint), out=out, cache_dir=cache)
    assert (checkpoint / "config.json").is_file()
    assert open_assets(directory).verify_digests()


def test_a_cache_that_cannot_be_written(checkpoint):
    with pytest.raises(AssetInvalidError, match=r"cannot write .*choose another folder"):
        locate(str(checkpoint), checkpoint / "config.json" / "cache")


@pytest.mark.parametrize("quantize", ["Q3_K", "../up", ""])
def test_an_unknown_type(checkpoint, cache, quantize):
    with pytest.raises(InvalidArgumentError, match="Q4_K_M") as refusal:
        pull(str(checkpoint), quantize=quantize, cache_dir=cache)
    assert refusal.value.field == "quantize"


def test_a_gguf_is_not_quantized_again(tiny_model, cache):
    with pytest.raises(InvalidArgumentError, match="converted already"):
        pull(str(tiny_model("llama")), quantize="Q4_0", cache_dir=cache)
