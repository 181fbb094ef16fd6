"""Models for every test package. Each is made once a session: copy one before changing it."""

from functools import cache

import pytest

from tests.support import tiny_models


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """Gives the GGUF file `FAMILY.gguf`. Keywords replace settings of its config.json."""

    @cache
    def make(family, quantize="F32", **settings):
        from edge0.assets.conversion import convert

        folder = tmp_path_factory.mktemp(family)
        source = tiny_models.checkpoint(family, folder / "checkpoint", **settings)
        return convert(source, quantize, folder).rename(folder / f"{family}.gguf")

    return make


@pytest.fixture(scope="session")
def real_model():
    """Gives a published model's asset directory, from the user's cache."""

    def find(hub_name, quantize="Q8_0"):
        from edge0.assets import pull

        return pull(hub_name, quantize=quantize)

    return find
