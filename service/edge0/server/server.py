"""A server's life: it listens, loads its models, serves, drains and stops."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self

import grpc
from grpc_health.v1.health_pb2_grpc import add_HealthServicer_to_server
from grpc_reflection.v1alpha import reflection

from edge0.assets import Progress, locate, model_name
from edge0.engine import Runtime
from edge0.errors import ConflictError, RuntimeEndedError
from edge0.server.access import KeyCheck, check_exposure, tls_context, tls_credentials
from edge0.server.address import Address, TcpAddress, binding, parse_address
from edge0.server.catalog import Catalog
from edge0.server.health import EDGE0_SERVICE, HEALTH_SERVICE, MAX_WATCHES, Health
from edge0.server.intake import MAX_WAITING_CALLS, Intake
from edge0.server.log import log
from edge0.server.options import ServerOptions
from edge0.server.outbox import Pace
from edge0.server.residents import Residents
from edge0.server.servicer import Servicer
from edge0.server.streams import MAX_UNREAD, Outcome, Streams
from edge0_client.edge0_pb2_grpc import add_Edge0Servicer_to_server

if TYPE_CHECKING:
    from edge0.server.http.listener import Listener
    from edge0.server.metrics import Metrics

_SPARE_THREADS = 128  # for short calls, beside all those that may stay open
_PARTING_SECONDS = 2.0  # for callers to read their results, and for a pull to tidy up

_CHANNEL_OPTIONS = {
    # A call that waits to be read has sent no more than this. The window opens once it is read.
    "grpc.http2.bdp_probe": 0,
    "grpc.http2.lookahead_bytes": 32 << 10,
    "grpc.so_reuseport": 0,  # or a second server would silently share the port
    "grpc.http2.min_ping_interval_without_data_ms": 100,  # a long prefill is silent
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.keepalive_time_ms": 20_000,  # finds callers whose machine has gone
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.http2.ping_timeout_ms": 20_000,  # the wait for a ping's answer, by default a minute
}


class Server:
    """Answers from the moment that it is made. Leaving a `with` block drains and stops it."""

    def __init__(self, options: ServerOptions) -> None:
        address = parse_address(options.listen)
        check_exposure(address, options, "listen")
        credentials = tls_credentials(options)
        self._options = options
        self._catalog = Catalog(options.models_dir)
        self._health = Health()
        self._intake = Intake(options.max_request_bytes)
        self._loads: list[Future[None]] = []
        self._stopping = False
        with ExitStack() as resources:
            self.runtime = resources.enter_context(Runtime(options.runtime_options()))
            self.metrics = self._open_metrics(resources)
            pace = Pace(options.write_timeout, options.stream_interval)
            residents = Residents(self.runtime, self._catalog, options.load_on_demand)
            streams = Streams(self.runtime, residents, self._intake, pace, self._observe)
            self._servicer = Servicer(
                self.runtime, self._catalog, residents, streams, self._intake, options.lock_models
            )
            self._servicer.starting = True
            self.http = self._open_http(resources, streams)
            self._grpc = self._create_grpc_server(resources)
            self.address = self._bind(address, credentials)
            self._grpc.start()
            self._resources = resources.pop_all()
        log(
            "listening",
            address=self.address,
            http=self.http and str(self.http.address),
            tls=bool(credentials),
            metrics=self.metrics and str(self.metrics.address),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def load(self, progress: Progress | None = None) -> Future[None]:
        """Loads the start-up models in the background, since a download may never return."""
        loading: Future[None] = Future()

        def run() -> None:
            try:
                self._load(progress)
                loading.set_result(None)
            except Exception as error:
                loading.set_exception(error)

        self._loads.append(loading)
        threading.Thread(target=run, daemon=True).start()
        return loading

    def stop(self) -> None:
        if self._stopping:
            return
        self._stopping = True
        with self._resources:
            self._health.withdraw()
            log("draining")
            try:
                self.runtime.shutdown(self._options.drain_timeout)
            finally:
                self._health.close()
                stopped = self._grpc.stop(_PARTING_SECONDS)
                if self.http:
                    self.http.stop(_PARTING_SECONDS)
                stopped.wait()
            wait(self._loads, _PARTING_SECONDS)
        log("stopped")

    def _load(self, progress: Progress | None) -> None:
        def report(label: str, done: int, total: int) -> None:
            if self._stopping:
                raise RuntimeEndedError("the server is shutting down")
            if progress:
                progress(label, done, total)

        paths: dict[str, Path] = {}
        for model in self._options.models:
            name = model_name(model)
            if name in paths:
                raise ConflictError(f"two models are named {name}; give it once", "model")
            paths[name] = locate(model, self._options.runtime.cache_dir, report)
        if draft := self._options.runtime.draft_model:  # here, so that its download is reported
            locate(os.fspath(draft), self._options.runtime.cache_dir, report)
        self.runtime.load_models(paths)
        if paths:
            self.runtime.check_adapters()
        for name, path in paths.items():
            self._catalog.add(name, path)
        self._servicer.starting = False
        self._health.announce()
        log("ready")

    def _open_metrics(self, resources: ExitStack) -> "Metrics | None":
        if not self._options.metrics_listen:
            return None
        from edge0.server.metrics import Metrics

        address = TcpAddress.parse(self._options.metrics_listen, "metrics_listen")
        return resources.enter_context(closing(Metrics(self.runtime, self._intake, address)))

    def _open_http(self, resources: ExitStack, streams: Streams) -> "Listener | None":
        options = self._options
        if not options.http_listen:
            return None
        from edge0.server.http.front import Front
        from edge0.server.http.listener import Listener

        address = TcpAddress.parse(options.http_listen, "http_listen")
        check_exposure(address, options, "http_listen")
        front = Front(options, self._servicer, streams, self._intake, self._health)
        listener = Listener(address, tls_context(options), options, front.serve)
        resources.callback(listener.stop, 0)
        return listener

    def _observe(self, outcome: Outcome) -> None:
        if self.metrics:
            self.metrics.observe(outcome)

    def _create_grpc_server(self, resources: ExitStack) -> grpc.Server:
        """Every kind of call that stays open is bounded, so a Cancel always finds a thread."""
        options, limits = self._options, self.runtime.configuration
        lasting = limits.parallel + limits.max_queue + MAX_UNREAD + MAX_WATCHES
        most_calls = lasting + MAX_WAITING_CALLS + _SPARE_THREADS
        threads = ThreadPoolExecutor(most_calls, "edge0-call")  # started on demand
        resources.callback(threads.shutdown, wait=False)
        size_limit = ("grpc.max_receive_message_length", options.max_request_bytes)
        key_check = [KeyCheck(options.api_key)] if options.api_key else []
        server = grpc.server(
            threads,
            interceptors=[*key_check, self._intake],
            maximum_concurrent_rpcs=most_calls,
            options=[*_CHANNEL_OPTIONS.items(), size_limit],
        )
        add_Edge0Servicer_to_server(self._servicer, server)
        add_HealthServicer_to_server(self._health, server)
        services = EDGE0_SERVICE, HEALTH_SERVICE, reflection.SERVICE_NAME
        reflection.enable_server_reflection(services, server)
        return server

    def _bind(self, address: Address, credentials: grpc.ServerCredentials | None) -> str:
        with binding(address, "listen"):
            address.check_free()
            if credentials:
                port = self._grpc.add_secure_port(str(address), credentials)
            else:
                port = self._grpc.add_insecure_port(str(address))
        return str(address.bound_to(port))


@contextmanager
def serving(options: ServerOptions, progress: Progress | None = None) -> Iterator[Server]:
    """A server in this process, with its start-up models loaded."""
    with Server(options) as server:
        server.load(progress).result()
        yield server
