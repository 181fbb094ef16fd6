import errno
import os
import shutil

import pytest
from huggingface_hub import close_session, constants, file_download, hf_hub_download, hf_hub_url

from edge0.assets import locate, open_assets, pull
from edge0.assets.inventory import cached_models, remove_cached
from edge0.errors import AssetInvalidError, IncompatibleError, InvalidArgumentError
from tests.assets.files import edit_json, rewrite_gguf, shard, visible
from tests.assets.mock_hub import COMMIT, running_hub
from tests.support import tiny_models

PARTS = [f"Q4_K_M/tiny-Q4_K_M-0000{number}-of-00002.gguf" for number in (1, 2)]


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with running_hub() as server:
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
        yield server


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
    [({"model_type": "gpt2"}, "gpt2"), ({"rope_scaling": {"rope_type": "dynamic"}}, "dynamic")],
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


@pytest.mark.parametrize(
    ("tag", "model", "others"),
    [
        ("Q8_0", "Q8_0/X-Q8_0.gguf", ["mtp-X-Q8_0.gguf"]),
        ("Q8_0", "Q8_0/X-Instruct-Q8_0.gguf", ["eagle3-X-Q8_0.gguf", "dflash-X-Q8_0.gguf"]),
        (
            "Q8_0",
            "X-Instruct-Q8_0.gguf",
            ["imatrix-Q8_0.gguf", "MTP/X-Q8_0.gguf", "X-mtp-Q8_0.gguf"],
        ),
        ("Q8_0", "Q8_0/X-Q8_0.gguf", ["X-UD-Q8_0.gguf"]),
        ("Q8_0", "X-MTP-Q8_0.gguf", ["mtp-X-Q8_0.gguf"]),
        ("Q4_0", "X-imatrix-Q4_0.gguf", ["X-imatrix.gguf"]),
        ("F16", "X-fp16.gguf", ["X-bf16.gguf", "X-mmproj-f16.gguf"]),
        ("fp16", "X-F16.gguf", []),
    ],
)
def test_the_model_is_told_from_its_companions(hub, cache, tiny_model, tag, model, others):
    files = dict.fromkeys(others, b"not this one") | {model: tiny_model("llama").read_bytes()}
    hub.repositories["lab/X"] = files
    locate(f"lab/X:{tag}", cache)
    assert hub.downloads == [model]


def test_a_drafter_does_not_stand_in_for_a_checkpoint(hub, checkpoint, cache):
    (checkpoint / "mtp-tiny-F16.gguf").write_bytes(b"not this one")
    hub.publish("lab/tiny", checkpoint)
    assert open_assets(locate("lab/tiny:fp16", cache)).tensors["blk.0.attn_q.weight"].type == "f16"


@pytest.mark.usefixtures("gguf_repository")
@pytest.mark.parametrize(
    ("model", "filename"),
    [
        ("lab/tiny-GGUF:F16", "tiny.f16.gguf"),
        ("lab/tiny", "model.safetensors"),
        ("lab/tiny", "tokenizer.json"),
    ],
)
def test_bytes_that_differ_from_their_digest(hub, checkpoint, cache, tmp_path, model, filename):
    hub.publish("lab/tiny", checkpoint)
    hub.altered.add(filename)
    with pytest.raises(AssetInvalidError, match=f"{filename} .* differs from the digest"):
        locate(model, cache)
    assert visible(cache) == []
    assert not list((tmp_path / "hub").rglob(filename))

    hub.altered.clear()
    assert open_assets(locate(model, cache)).verify_digests()


def test_a_damaged_file_in_hf_home_is_fetched_again(hub, checkpoint, cache, tiny_model):
    hub.publish("lab/tiny", checkpoint)
    hub.altered.add("model.safetensors")
    hf_hub_download("lab/tiny", "model.safetensors", revision=COMMIT)
    hub.altered.clear()
    made = locate("lab/tiny:F32", cache) / "model.gguf"
    assert made.read_bytes() == tiny_model("llama").read_bytes()


@pytest.fixture(params=["offline", "unreachable"])
def lose_hub(request, hub, monkeypatch):
    if request.param == "offline":
        return lambda: monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return lambda: disconnect(hub)


def test_a_checkpoint_in_hf_home_needs_no_hub(hub, checkpoint, cache, tiny_model, lose_hub):
    shard(checkpoint)
    hub.publish("lab/tiny", checkpoint)
    locate("lab/tiny", cache)
    lose_hub()
    made = locate("lab/tiny:F32", cache) / "model.gguf"
    assert made.read_bytes() == tiny_model("llama").read_bytes()


@pytest.mark.usefixtures("gguf_repository")
def test_a_gguf_in_hf_home_needs_no_hub(cache, tiny_model, lose_hub):
    hf_hub_download("lab/tiny-GGUF", "tiny.f16.gguf", revision=COMMIT)
    lose_hub()
    made = locate("lab/tiny-GGUF:F16", cache) / "tiny.f16.gguf"
    assert made.read_bytes() == tiny_model("llama").read_bytes()
    with pytest.raises(AssetInvalidError, match=r"no Q4_K_M file.*cannot download"):
        locate("lab/tiny-GGUF:Q4_K_M", cache)


def test_offline_names_its_variable_and_what_is_lacking(hub, checkpoint, cache, monkeypatch):
    shard(checkpoint)
    hub.publish("lab/tiny", checkpoint)
    hub.failing.add("model-2-of-2.safetensors")
    with pytest.raises(AssetInvalidError):
        locate("lab/tiny", cache)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(AssetInvalidError, match=r"model-2-of-2.* is missing.*HF_HUB_OFFLINE"):
        locate("lab/tiny", cache)
    with pytest.raises(AssetInvalidError, match=r"^cannot download lab/other while HF_HUB_OFFLINE"):
        locate("lab/other", cache)


@pytest.mark.parametrize(
    "failure",
    [
        OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
        RuntimeError(f"I/O error: {os.strerror(errno.ENOSPC)} (os error 28)"),
    ],
)
def test_a_full_hf_home_is_named(hub, checkpoint, cache, tmp_path, monkeypatch, failure):
    def write(*_, **__):
        raise failure

    monkeypatch.setattr(file_download, "http_get", write)
    hub.publish("lab/tiny", checkpoint)
    with pytest.raises(AssetInvalidError, match=f"{tmp_path / 'hub'}: No space.*HF_HOME"):
        locate("lab/tiny", cache)


@pytest.fixture
def half_pulled(hub, gguf_repository, cache):
    hub.failing.add(PARTS[1])
    with pytest.raises(AssetInvalidError):
        locate("lab/tiny-GGUF:Q4_K_M", cache)
    hub.failing.clear()
    return "lab/tiny-GGUF:Q4_K_M"


def test_a_split_download_keeps_its_finished_parts(hub, half_pulled, cache):
    path = locate(half_pulled, cache)
    assert hub.downloads == PARTS
    assert visible(cache) == [path.name]


def test_the_parts_of_a_failed_download_can_be_removed(half_pulled, cache):
    assert visible(cache)
    remove_cached(half_pulled, cache)
    assert visible(cache) == []


def test_a_hub_model_is_listed_and_removed_by_its_name(hub, checkpoint, cache):
    hub.publish("lab/tiny", checkpoint)
    locate("lab/tiny", cache)
    locate("lab/tiny:q4_0", cache)
    assert [each.name for each in cached_models(cache)] == ["lab/tiny:Q4_0", "lab/tiny:Q8_0"]
    remove_cached("lab/tiny", cache)
    assert [each.name for each in cached_models(cache)] == ["lab/tiny:Q4_0"]


def test_an_embedding_model_comes_with_its_pooling(hub, tiny_model, tmp_path, cache):
    hub.publish("lab/embedder", tiny_models.checkpoint("bert_cls", tmp_path / "embedder"))
    folder = pull("lab/embedder:F32", cache_dir=cache)
    assert (folder / "model.gguf").read_bytes() == tiny_model("bert_cls").read_bytes()
