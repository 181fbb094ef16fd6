"""How a command reaches a server: one that runs already, or a private one of its own."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge0.cli.download import local_models
from edge0.cli.mends import explain
from edge0.cli.options import LoadOptions, option, with_default
from edge0.cli.reading import read_key
from edge0.cli.terminal import complain

if TYPE_CHECKING:
    from edge0_client import Client
    from edge0_client.edge0_pb2 import ModelDescription

QUERY_SECONDS = 10.0

ServedModel = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="MODEL",
        help=with_default(
            "A GGUF file, a model's folder or a hub name. With --server, a loaded model's name.",
            "granite 3.1 1B, or the server's only model",
        ),
    ),
]


@dataclass(frozen=True)
class Connection:
    server: Annotated[
        str | None, option("server", "A running server: HOST:PORT or unix:PATH.", metavar="ADDRESS")
    ] = None
    api_key_file: Annotated[Path | None, option("api-key-file", "A file with its API key.")] = None
    tls: Annotated[bool, option("tls", "Use TLS; any --tls-... option implies it.")] = False
    tls_ca: Annotated[Path | None, option("tls-ca", "Who signed its certificate.")] = None
    tls_client_cert: Annotated[Path | None, option("tls-client-cert", "Our certificate.")] = None
    tls_client_key: Annotated[Path | None, option("tls-client-key", "Its private key.")] = None

    @contextmanager
    def open(self, timeout: float | None = None) -> Iterator["Client"]:
        """Without --server, looks where `edge0 serve` would listen in this environment."""
        from edge0_client import DEFAULT_ADDRESS, Client, Edge0Error, Tls

        address = self.server or os.environ.get("EDGE0_LISTEN") or DEFAULT_ADDRESS
        files = self.tls_ca, self.tls_client_cert, self.tls_client_key
        tls = Tls(*files) if self.tls or any(files) else None
        key = read_key(self.api_key_file) if self.api_key_file else None
        try:
            with Client(address, api_key=key, tls=tls, timeout=timeout) as client:
                yield client
        except Edge0Error as error:
            raise typer.TyperException(explain(error)) from error

    @contextmanager
    def open_model(self, model: str | None, load: LoadOptions) -> Iterator[tuple["Client", str]]:
        """A client and the name to ask it for. Without --server, starts a private server."""
        with ExitStack() as stack:
            if self.server:
                if ignored := load.typed():
                    complain(f"the server has its own settings; ignoring {', '.join(ignored)}")
                yield stack.enter_context(self.open()), model or ""
            else:
                address = stack.enter_context(_private_server(model, load))
                yield stack.enter_context(Connection(address).open()), ""


def describe(client: "Client", name: str) -> "ModelDescription":
    """With no name, of the model that would answer a turn, though others embed beside it."""
    from edge0_client import Ability, InvalidArgumentError

    try:
        return client.query_model(name)
    except InvalidArgumentError:
        models = client.status().models
        writers = [model for model in models if Ability.ABILITY_GENERATE in model.abilities]
        if name or len(writers) != 1:
            raise
        return writers[0]


@contextmanager
def _private_server(model: str | None, load: LoadOptions) -> Iterator[str]:
    """Runs in this process, so it cannot outlive it, on a socket that only this user can open."""
    import tempfile

    from edge0.assets import DEFAULT_MODEL
    from edge0.server import ServerOptions, serving

    model = DEFAULT_MODEL if model is None else model
    runtime = load.runtime_options()
    local_models(model, load)
    with tempfile.TemporaryDirectory(prefix="edge0-") as folder:
        address = f"unix:{folder}/socket"
        options = ServerOptions(listen=address, models=[model], runtime=runtime, drain_timeout=0)
        with serving(options):
            yield address
