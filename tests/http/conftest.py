import json
from contextlib import ExitStack

import pytest

from tests.http.clients import Clients
from tests.server.calls import connect
from tests.server.conftest import endless, greeter, models  # noqa: F401 (fixtures)
from tests.support.scripted_model import scripted_model
from tests.support.serving import serve


@pytest.fixture(scope="session")
def thinker(models):  # noqa: F811
    pieces = ["<think>\n", "Hm", "m.", "\n</think>\n\n", "Yes", "!!"]
    return scripted_model(models / "thinker.gguf", pieces)


@pytest.fixture(scope="session")
def caller(models):  # noqa: F811
    """Calls `battery` twice, and says "Full" once it has a result."""
    calls = [json.dumps({"name": "battery", "arguments": {"device": each}}) for each in "ab"]
    pieces = [
        f"<tool_call>{calls[0]}</tool_call>",
        f"\n<tool_call>{calls[1][:-3]}",
        '"}}</tool_call>',
    ]
    return scripted_model(models / "caller.gguf", pieces, after_tool=["Full"])


@pytest.fixture
def start():
    """Starts a server in this process. Gives its HTTP clients, with `.grpc` and `.server`."""
    with ExitStack() as stack:

        def start(*paths, **settings):
            if any(path.stem == "endless" for path in paths):
                settings = {"context": 1 << 17, "prefill_chunk": 64} | settings
            server = stack.enter_context(serve(*paths, **{"http_listen": "127.0.0.1:0"} | settings))
            clients = Clients(server.http.address, settings.get("api_key"))
            clients.server = server
            clients.grpc = stack.enter_context(connect(server.address, key=settings.get("api_key")))
            return clients

        yield start


@pytest.fixture
def received(monkeypatch):
    """The Generate requests that reach the servicer."""
    from edge0.server.servicer import Servicer
    from edge0_client.edge0_pb2 import GenerateRequest

    requests, generate = [], Servicer.Generate

    def recording(self, data, call):
        requests.append(GenerateRequest.FromString(data))
        return generate(self, data, call)

    monkeypatch.setattr(Servicer, "Generate", recording)
    return requests
