"""Our files against those of llama.cpp's converter and quantizer, and in its own engine."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from gguf import GGUFReader

from benchmarks import peer
from edge0.errors import AssetInvalidError
from tests.reference import engine, expected
from tests.support.tiny_models import CONFIGS, FAMILIES, checkpoint

# Its converter drops the tensors of LongRoPE from any family but Phi.
WHOLE = [family for family in FAMILIES if family != "llama_longrope"]

# The first run builds llama.cpp.
pytestmark = [pytest.mark.system, pytest.mark.slow, pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def peer_model(tmp_path_factory):
    if not find_spec("torch"):
        pytest.skip("llama.cpp's converter needs the `reference` extra")
    root = tmp_path_factory.mktemp("peer")
    folders = [checkpoint(family, root / family) for family in FAMILIES]
    script = Path(__file__).with_name("peer_convert.py")
    subprocess.run([sys.executable, script, peer.source_tree(), *folders], check=True)
    return lambda family: root / f"{family}.gguf"


def tensors_of(path):
    return {tensor.name: tensor for tensor in GGUFReader(path).tensors}


def test_its_llama_without_longrope_factors_is_refused(peer_model):
    with pytest.raises(AssetInvalidError, match="rope_factors_long"):
        engine.graph_of(peer_model("llama_longrope"))


@pytest.mark.parametrize("family", WHOLE)
def test_its_files_match_transformers(peer_model, family):
    # Its converter drops Mistral's window, so such a file is right only inside that.
    window = CONFIGS[family].get("sliding_window") or len(expected.TOKENS)
    positions = [position for position in expected.POSITIONS if position < window]
    found = engine.logits(peer_model(family), expected.TOKENS)[positions]
    wanted = expected.load("tiny")[family][: len(positions)]
    np.testing.assert_allclose(found, wanted, atol=expected.TOLERANCE)


@pytest.mark.parametrize("family", WHOLE)
def test_we_write_the_same_tensors(peer_model, tiny_model, family):
    ours, theirs = tensors_of(tiny_model(family)), tensors_of(peer_model(family))
    assert ours.keys() == theirs.keys()
    for name, tensor in theirs.items():
        np.testing.assert_allclose(
            ours[name].data, tensor.data, rtol=1e-5, err_msg=name, strict=True
        )


@pytest.mark.parametrize("family", FAMILIES)
def test_we_write_the_same_settings(peer_model, tiny_model, family):
    ours, theirs = GGUFReader(tiny_model(family)).fields, GGUFReader(peer_model(family)).fields
    architecture = theirs["general.architecture"].contents()
    keys = [key for key in theirs if key.startswith((f"{architecture}.", "tokenizer."))]
    assert {key: (ours[key].types, ours[key].contents()) for key in keys if key in ours} == {
        key: (theirs[key].types, theirs[key].contents()) for key in keys
    }


@pytest.mark.parametrize("family", FAMILIES)
def test_it_runs_our_files(tiny_model, family):
    options = ["-p", "8", "-n", "0", "-r", "1", "-t", "1"]
    command = [peer.program("llama-bench"), "-m", tiny_model(family, "Q8_0"), *options]
    assert "pp8" in subprocess.run(command, check=True, capture_output=True, text=True).stdout


WIDE = {"hidden_size": 256, "intermediate_size": 256}


@pytest.mark.parametrize("quantize", ["Q4_K_M", "Q4_0", "Q8_0", "F16"])
@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {"hidden_size": 256, "intermediate_size": 288, "num_hidden_layers": 9}),
        ("llama3", {"intermediate_size": 80}),
        ("mixtral", WIDE),
        ("mixtral", {}),
        ("granitemoe", WIDE),
        ("qwen35moe", WIDE),
    ],
)
def test_we_quantize_to_the_same_bytes(tiny_model, tmp_path, family, settings, quantize):
    command = [peer.program("llama-quantize"), tiny_model(family, **settings), tmp_path / "peer"]
    subprocess.run([*command, quantize, "1"], check=True, capture_output=True)
    ours, theirs = (
        tensors_of(tiny_model(family, quantize, **settings)),
        tensors_of(tmp_path / "peer"),
    )
    assert {name: tensor.tensor_type for name, tensor in ours.items()} == {
        name: tensor.tensor_type for name, tensor in theirs.items()
    }
    assert [n for n in ours if ours[n].data.tobytes() != theirs[n].data.tobytes()] == []
