"""`edge0 serve`: run the gRPC server until it is told to stop."""

import os
import signal
import sys
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Annotated

import typer

from edge0.cli.grouping import grouped
from edge0.cli.options import LoadOptions, option, parse_size
from edge0.cli.reading import read_key

if TYPE_CHECKING:
    from edge0.server import ServerOptions

# Cancel and Status pass the GIL between threads several times, each of which may wait this long.
_SWITCH_INTERVAL = 0.0005


def _models(context: typer.Context, models: list[str] | None) -> list[str] | None:
    """Commas separate the models of EDGE0_MODEL. typer would split a path at its spaces."""
    source = context.get_parameter_source("model")
    if source and source.name == "ENVIRONMENT":
        return [model.strip() for model in os.environ["EDGE0_MODEL"].split(",") if model.strip()]
    return models


@dataclass(frozen=True)
class ServeOptions:
    model: Annotated[
        list[str] | None,
        option("model", "A model to load at start; repeatable.", metavar="MODEL", callback=_models),
    ] = None
    models_dir: Annotated[Path | None, option("models-dir", "Models that callers may load.")] = None
    lock_models: Annotated[bool, option("lock-models", "Refuse loading and unloading.")] = False
    load_on_demand: Annotated[
        bool, option("load-on-demand", "Load the model that a call names; idle ones make room.")
    ] = False
    listen: Annotated[str, option("listen", "HOST:PORT or unix:PATH.")] = "127.0.0.1:50051"
    http_listen: Annotated[
        str | None, option("http-listen", "Also serve OpenAI's and Anthropic's APIs on HOST:PORT.")
    ] = None
    api_key_file: Annotated[Path | None, option("api-key-file", "The key callers need.")] = None
    tls_cert: Annotated[Path | None, option("tls-cert", "The server's certificate, PEM.")] = None
    tls_key: Annotated[Path | None, option("tls-key", "Its private key, PEM.")] = None
    tls_client_ca: Annotated[
        Path | None, option("tls-client-ca", "Admit only certificates signed by this authority.")
    ] = None
    metrics_listen: Annotated[
        str | None, option("metrics-listen", "Serve Prometheus metrics on HOST:PORT.")
    ] = None
    write_timeout: Annotated[
        float | None, option("write-timeout", "Seconds that a reader may stall.", "30")
    ] = None
    stream_interval: Annotated[
        float | None, option("stream-interval", "Seconds to gather text between messages.", "0.04")
    ] = None
    session_idle_timeout: Annotated[
        float, option("session-idle-timeout", "Seconds until an idle session is released.")
    ] = 1800
    drain_timeout: Annotated[
        float | None, option("drain-timeout", "Seconds for turns to end at shutdown.", "8")
    ] = None
    max_sessions: Annotated[
        int | None, option("max-sessions", "The most named sessions.", "64")
    ] = None
    max_queue: Annotated[int | None, option("max-queue", "The most calls that wait.", "64")] = None
    max_request_bytes: Annotated[
        int | None,
        option(
            "max-request-bytes", "The largest request.", "4MiB", parser=parse_size, metavar="SIZE"
        ),
    ] = None

    def server_options(self, load: LoadOptions) -> "ServerOptions":
        from edge0.server import ServerOptions

        limits = {
            name: value
            for name in ("write_timeout", "stream_interval", "drain_timeout", "max_request_bytes")
            if (value := getattr(self, name)) is not None
        }
        return ServerOptions(
            listen=self.listen,
            http_listen=self.http_listen,
            models=self.model or (),
            models_dir=self.models_dir,
            lock_models=self.lock_models,
            load_on_demand=self.load_on_demand,
            runtime=replace(
                load.runtime_options(),
                max_sessions=self.max_sessions,
                max_queue=self.max_queue,
                session_idle_timeout=self.session_idle_timeout,
            ),
            api_key=read_key(self.api_key_file) if self.api_key_file else None,
            tls_cert=self.tls_cert,
            tls_key=self.tls_key,
            tls_client_ca=self.tls_client_ca,
            metrics_listen=self.metrics_listen,
            **limits,
        )


@grouped
def serve(options: ServeOptions, load: LoadOptions) -> None:
    """Serve models over gRPC. Each option is also a variable: --max-queue is EDGE0_MAX_QUEUE."""
    # Handlers come before the slow imports, since PID 1 ignores a signal that it does not handle.
    news: SimpleQueue[Future[None] | None] = SimpleQueue()  # a finished load, or None: stop
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: news.put(None))  # put is safe in a handler

    from edge0.heap import keep_heap_small
    from edge0.server import Server
    from edge0.server.log import PullLog, log_to_stderr

    log_to_stderr()
    keep_heap_small()
    sys.setswitchinterval(_SWITCH_INTERVAL)
    with Server(options.server_options(load)) as server:
        server.load(PullLog()).add_done_callback(news.put)
        while loading := news.get():
            loading.result()
