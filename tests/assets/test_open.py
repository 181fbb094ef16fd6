import hashlib
import json
import os

import numpy as np
import pytest

from edge0.assets import AssetFile, open_assets, pull
from edge0.errors import AssetInvalidError, IncompatibleError
from tests.assets.files import edit_json, rewrite_gguf
from tests.reference import engine


@pytest.fixture
def parts(tiny_model, tmp_path):
    return rewrite_gguf(tiny_model("mixtral"), tmp_path / "split.gguf", split_max_tensors=9)


def test_a_gguf_file(tiny_model):
    path = tiny_model("llama")
    assets, data = open_assets(path), path.read_bytes()
    assert assets.name == "llama"
    assert assets.metadata["llama.block_count"] == 2
    assert assets.metadata.get("absent") is None
    assert assets.tensors["blk.1.ffn_down.weight"].shape == [96, 64]
    assert assets.files == (AssetFile("weights", "llama.gguf", len(data), ""),)
    assert assets.verify_digests()[0].sha256 == hashlib.sha256(data).hexdigest()


def test_a_gguf_recommends_its_sampling_keys(tiny_model, tmp_path):
    keys = {"general.sampling.temp": 0.6, "general.sampling.top_k": 20}
    unusable = {"general.sampling.top_p": "high", "general.sampling.min_p": float("nan")}
    [path] = rewrite_gguf(tiny_model("llama"), tmp_path / "a.gguf", keys | unusable)
    assert open_assets(path).recommended == {"temperature": 0.6, "top_k": 20}


@pytest.mark.parametrize("keep", [0, 3, 20, 5000, -100])
def test_a_gguf_cut_short(tiny_model, tmp_path, keep):
    (tmp_path / "cut.gguf").write_bytes(tiny_model("llama").read_bytes()[:keep])
    with pytest.raises(AssetInvalidError, match=r"cut\.gguf"):
        open_assets(tmp_path / "cut.gguf")


def test_html_saved_as_a_gguf(tmp_path):
    (tmp_path / "page.gguf").write_text("<!DOCTYPE html><html><body>Sign in</body></html>")
    with pytest.raises(AssetInvalidError, match=r"page\.gguf"):
        open_assets(tmp_path / "page.gguf")


@pytest.mark.parametrize(
    "key", ["embedding_length", "block_count", "attention.head_count", "attention.head_count_kv"]
)
def test_shapes_that_contradict_the_metadata(tiny_model, tmp_path, key):
    [path] = rewrite_gguf(tiny_model("llama"), tmp_path / "a.gguf", {f"llama.{key}": 8})
    with pytest.raises((AssetInvalidError, IncompatibleError)):
        engine.logits(path, [1])


@pytest.mark.parametrize("options", [{}, {"expert_slots": 2}])
def test_a_split_gguf_runs_like_a_whole_one(parts, tiny_model, tmp_path, options):
    whole = engine.logits(tiny_model("mixtral"), [1, 2, 3])
    for path in (parts[0], parts[-1], pull(str(parts[0]), out=tmp_path / "assets")):
        assert [file.filename for file in open_assets(path).files] == [p.name for p in parts]
        np.testing.assert_array_equal(engine.logits(path, [1, 2, 3], **options), whole)


def test_a_missing_part_is_named(parts):
    parts[1].unlink()
    with pytest.raises(AssetInvalidError, match=r"split-00002-of-00003\.gguf is missing"):
        open_assets(parts[0])


def test_a_part_under_another_name(parts, tmp_path):
    with pytest.raises(AssetInvalidError, match="keep the parts of a split GGUF together"):
        open_assets(parts[0].rename(tmp_path / "alone.gguf"))


def test_the_manifest_describes_the_files(directory):
    data = (directory / "llama.gguf").read_bytes()
    file = AssetFile("weights", "llama.gguf", len(data), hashlib.sha256(data).hexdigest())
    manifest = json.loads((directory / "manifest.json").read_text())
    assert (manifest["format_version"], manifest["files"]) == (1, [vars(file)])
    assert (open_assets(directory).name, open_assets(directory).files) == ("assets", (file,))


def test_a_manifest_as_windows_saves_it(directory):
    path, settings = directory / "manifest.json", {"temperature": 1, "thinking": False}
    clean = open_assets(directory).files
    edit_json(path, recommended=settings)
    text = json.dumps(json.loads(path.read_text()), indent=2)
    path.write_text(f"{text}\n\n", encoding="utf-8-sig", newline="\r\n")
    assert (open_assets(directory).files, open_assets(directory).recommended) == (clean, settings)


def test_a_later_format_version(directory):
    edit_json(directory / "manifest.json", format_version=2, files="something new")
    with pytest.raises(IncompatibleError, match="format version 2"):
        open_assets(directory)


OUTSIDE = {"role": "weights", "filename": "../llama.gguf", "bytes": 1, "sha256": "0" * 64}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"format_version": "1"}, "format_version"),
        ({"files": []}, "weights"),
        ({"files": [OUTSIDE]}, "same folder"),
        ({"recommended": {"temprature": 1.0}}, "temprature"),
        ({"recommended": {"top_k": 0.5}}, "top_k"),
        ({"recommended": {"top_p": float("nan")}}, "top_p"),
        ({"source": "x" * (1 << 20)}, "limit"),
    ],
)
def test_a_wrong_manifest(directory, change, named):
    edit_json(directory / "manifest.json", **change)
    with pytest.raises(AssetInvalidError, match=rf"manifest\.json.*{named}"):
        open_assets(directory)


def test_a_wrong_size_is_found_at_once(directory):
    os.truncate(directory / "llama.gguf", 100)
    with pytest.raises(AssetInvalidError, match=r"llama\.gguf has 100 bytes"):
        open_assets(directory)


def test_a_changed_weight_is_found_by_its_digest(directory):
    path = directory / "llama.gguf"
    path.write_bytes(path.read_bytes()[:-4] + b"1234")
    assets = open_assets(directory)
    with pytest.raises(AssetInvalidError, match=r"llama\.gguf does not match"):
        assets.verify_digests()
