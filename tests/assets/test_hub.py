import shutil
import threading

import pytest
from huggingface_hub import close_session, constants, hf_hub_url

from edge0.assets import locate, open_assets, pull
from edge0.errors import AssetInvalidError, IncompatibleError, InvalidArgumentError
from tests.assets.files import edit_json, rewrite_gguf, shard, visible
from tests.assets.mock_hub import MockHub


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with MockHub() as server:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        close_session()
        assert hf_hub_url("a/b", "c").startswith(server.url)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def gguf_repository(hub, tiny_model, tmp_path):
    folder = tmp_path / "published"
    (folder / "Q4_K_M").mkdir(parents=True)
    rewrite_gguf(tiny_model("llama"), folder / "Q4_K_M" / "tiny-Q4_K_M.gguf", split_max_tensors=11)
    shutil.copy(tiny_model("llama"), folder / "tiny.f16.gguf")
    for decoy in ("tiny.bf16.gguf", "mmproj-F16.gguf", "tiny-UD-F16.gguf"):
        (folder / decoy).write_bytes(b"not this one")
    hub.publish("lab/tiny-GGUF", folder)


def disconnect(hub):
    hub.shutdown()
    hub.server_close()


def test_a_checkpoint_is_fetched_and_converted(hub, checkpoint, cache, tiny_model):
    shard(checkpoint)
    (checkpoint / "consolidated.safetensors").write_bytes(b"the same weights again")
    hub.publish("lab/tiny", checkpoint)
    reports = []
    path = locate("lab/tiny", cache, lambda *report: reports.append(report))

    assert (path / "model.gguf").read_bytes() == tiny_model("llama", "Q8_0").read_bytes()
    assert "consolidated.safetensors" not in hub.downloads
    size = (checkpoint / "model-1-of-2.safetensors").stat().st_size
    assert ("Downloading model-1-of-2.safetensors", size, size) in reports


def test_a_tag_picks_the_type_of_a_conversion(hub, checkpoint, cache):
    hub.publish("lab/tiny", checkpoint)
    path = locate("lab/tiny:q4_0", cache)
    assert open_assets(path).tensors["blk.0.attn_q.weight"].type == "q4_0"
    assert pull("lab/tiny", quantize="Q4_0", cache_dir=cache) == path


def test_a_cached_model_needs_no_network(hub, checkpoint, cache, tmp_path):
    hub.publish("lab/tiny", checkpoint)
    path = locate("lab/tiny", cache)
    disconnect(hub)
    assert locate("lab/tiny", cache) == path
    copy = pull("lab/tiny", out=tmp_path / "copy", cache_dir=cache)
    assert open_assets(copy).verify_digests() == open_assets(path).files


@pytest.mark.usefixtures("gguf_repository")
@pytest.mark.parametrize(
    ("tag", "filenames"),
    [
        ("F16", ["tiny.f16.gguf"]),
        ("Q4_K_M", ["tiny-Q4_K_M-00001-of-00002.gguf", "tiny-Q4_K_M-00002-of-00002.gguf"]),
    ],
)
def test_a_tag_fetches_a_gguf(cache, tiny_model, tag, filenames):
    path = locate(f"lab/tiny-GGUF:{tag}", cache)
    assert visible(path) == ["manifest.json", *filenames]
    assert open_assets(path).tensors.keys() == open_assets(tiny_model("llama")).tensors.keys()


@pytest.mark.usefixtures("gguf_repository")
def test_an_absent_type_lists_the_others(cache):
    with pytest.raises(InvalidArgumentError, match=r"no Q8_0 file.*Q4_K_M"):
        locate("lab/tiny-GGUF", cache)


def test_a_damaged_download_is_not_kept(hub, cache):
    hub.repositories["lab/page"] = {"page-Q8_0.gguf": b"<html>Sign in</html>"}
    with pytest.raises(AssetInvalidError, match=r"page-Q8_0\.gguf"):
        locate("lab/page", cache)
    assert visible(cache) == []


@pytest.mark.parametrize(
    ("change", "named"),
    [({"model_type": "gpt2"}, "gpt2"), ({"rope_scaling": {"rope_type": "yarn"}}, "yarn")],
)
def test_an_incompatible_model_is_refused_before_its_weights(hub, checkpoint, cache, change, named):
    edit_json(checkpoint / "config.json", **change)
    hub.publish("lab/other", checkpoint)
    with pytest.raises(IncompatibleError, match=named):
        locate("lab/other", cache)
    assert hub.downloads == ["config.json"]


def test_a_repository_without_weights(hub, cache):
    hub.repositories["lab/pickled"] = {"config.json": b"{}", "pytorch_model.bin": b""}
    with pytest.raises(IncompatibleError, match=r"neither a GGUF file nor model\.safetensors"):
        locate("lab/pickled", cache)


def test_a_missing_repository(hub, cache):
    with pytest.raises(AssetInvalidError, match="lab/absent is neither a path nor a repository"):
        locate("lab/absent", cache)


def test_a_gated_repository(hub, checkpoint, cache):
    hub.publish("lab/tiny", checkpoint)
    hub.gated.add("lab/tiny")
    with pytest.raises(AssetInvalidError, match=r"lab/tiny is gated.*HF_TOKEN"):
        locate("lab/tiny", cache)


def test_no_network(hub, cache):
    disconnect(hub)
    with pytest.raises(AssetInvalidError, match=r"^cannot download lab/tiny.*check the network"):
        locate("lab/tiny", cache)


def test_a_full_disk(hub, checkpoint, cache):
    def fill_disk(*_):
        [staging] = cache.glob(".*.partial")
        if not (staging / "model.gguf").is_symlink():
            (staging / "model.gguf").symlink_to("/dev/full")

    hub.publish("lab/tiny", checkpoint)
    with pytest.raises(AssetInvalidError, match="No space left on device; free some space"):
        locate("lab/tiny", cache, fill_disk)
    assert visible(cache) == []
