from contextlib import ExitStack

import pytest

from tests.server.calls import connect
from tests.support.scripted_model import PLAIN_TEMPLATE, scripted_model
from tests.support.serving import serve

_LONG_CONTEXT = 1 << 17  # so that a turn outlasts any test


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="session")
def greeter(models):
    return scripted_model(
        models / "greeter.gguf", ["Hello", ",", " wörld"], template=PLAIN_TEMPLATE
    )


@pytest.fixture(scope="session")
def endless(models):
    """Never ends, and fills a stalled reader's window in a few tokens."""
    return scripted_model(
        models / "endless.gguf",
        ["a" * 200, "b" * 200],
        template=PLAIN_TEMPLATE,
        context=_LONG_CONTEXT,
        loop=True,
    )


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start(cleanup):
    """Starts a server in this process. Gives a caller, with the server as `.server`."""

    def start(*models, **settings):
        if any(model.stem == "endless" for model in models):
            settings = {"context": _LONG_CONTEXT, "prefill_chunk": 64} | settings
        server = cleanup.enter_context(serve(*models, **settings))
        caller = cleanup.enter_context(connect(server.address, key=settings.get("api_key")))
        caller.server = server
        return caller

    return start
