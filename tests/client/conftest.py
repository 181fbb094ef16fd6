from contextlib import ExitStack

import pytest

from edge0_client import Client
from tests.support.scripted_model import scripted_model
from tests.support.serving import serve


@pytest.fixture
def model(tmp_path):
    return scripted_model(tmp_path / "greeter.gguf", ["Hello", " there", "."])


@pytest.fixture
def endless_model(tmp_path):
    return scripted_model(tmp_path / "endless.gguf", ["tick", " "], loop=True, context=200_000)


@pytest.fixture
def connect():
    """Serves a model until the test ends, and gives a client of it."""
    with ExitStack() as stack:

        def start(model, wait=True, **settings):
            server = stack.enter_context(serve(model, **settings))
            return stack.enter_context(Client(server.address, wait=wait))

        yield start
