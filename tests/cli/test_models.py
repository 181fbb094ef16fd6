import os
import shutil

import pytest

from edge0.assets import open_assets, pull
from edge0.assets.inventory import remove_cached
from edge0.errors import InvalidArgumentError
from edge0_client import Client
from tests.support import tiny_models
from tests.support.serving import serve


def test_the_cache_is_listed_and_emptied(edge0, tmp_path):
    checkpoint, cache = tiny_models.checkpoint("llama", tmp_path / "tiny"), tmp_path / "cache"
    cut, whole = (pull(str(checkpoint), quantize=kind, cache_dir=cache) for kind in ("F16", "Q8_0"))
    os.truncate(cut / "model.gguf", 10)

    listed = edge0("models", "list", "--cache-dir", cache).stdout.splitlines()
    assert listed[0].split() == [cut.name, "damaged", str(cut)]
    assert listed[1].split()[::3] == [whole.name, str(whole)]

    assert edge0("models", "remove", cut.name, "tiny", "--cache-dir", cache).returncode == 0
    assert not list(cache.glob("[!.]*"))
    assert (checkpoint / "config.json").is_file()
    empty = edge0("models", "list", "--cache-dir", cache)
    assert (empty.stdout, "`edge0 pull`" in empty.stderr) == ("", True)


def test_nothing_outside_the_cache_is_removed(model, tmp_path):
    outside, cache = pull(str(model), out=tmp_path / "mine"), tmp_path / "cache"
    (cache / "notes").mkdir(parents=True)
    for name in (str(outside), "../mine", "..", ".", "", "notes", "*", "lab/absent"):
        with pytest.raises(InvalidArgumentError, match="is not in"):
            remove_cached(name, cache)
    (cache / "link").symlink_to(outside)
    remove_cached("link", cache)
    assert [path.name for path in cache.glob("[!.]*")] == ["notes"]
    assert open_assets(outside).verify_digests()


def test_a_server_loads_and_unloads(edge0, model, tmp_path):
    shutil.copy(model, tmp_path / "other.gguf")
    with serve(model, models_dir=tmp_path, context=512) as server:

        def models(*arguments):
            done = edge0("models", *arguments, EDGE0_LISTEN=server.address)
            return " ".join((done.stdout + done.stderr).split())

        assert models("unload") == "greeter not loaded"
        assert models("load", "other", "--context", 256).endswith("a context of 256")
        assert models("list", "--server", server.address) == (
            "greeter not loaded other loaded on CPU, with a context of 256"
        )
        assert "`edge0 models" in models("load", "absent")


def test_unloading_the_only_model_loads_no_other_on_demand(edge0, model, tmp_path):
    shutil.copy(model, tmp_path / "other.gguf")
    settings = {"models_dir": tmp_path, "context": 512, "load_on_demand": True}
    with serve(model, **settings) as server, Client(server.address) as client:
        client.unload_model("greeter")
        client.load_model("other")
        done = edge0("models", "unload", "--server", server.address)
        assert done.stdout.split() == ["other", "not", "loaded"]
        assert not client.status().models
        assert edge0("models", "unload", "--server", server.address).returncode == 1
