import pytest

from edge0.assets import pull
from tests.support import tiny_models


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def checkpoint(tmp_path):
    return tiny_models.checkpoint("llama", tmp_path / "tiny-1.5")


@pytest.fixture
def directory(tiny_model, tmp_path):
    """An asset directory that holds `llama.gguf`."""
    return pull(str(tiny_model("llama")), out=tmp_path / "assets")
