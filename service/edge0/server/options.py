"""What a server is started with."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from edge0.engine import RuntimeOptions
from edge0.engine.settings.declare import integer, number
from edge0.errors import InvalidArgumentError

MAX_REQUEST_BYTES = 4 << 20
HTTP_MARGIN = 32 << 20  # its libraries, and bodies of JSON, which parse larger than messages
_BUFFERS = 12  # requests of the largest size that are read, copied and held at most


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    listen: str  # HOST:PORT or unix:PATH; port 0 takes a free one
    http_listen: str | None = None  # HOST:PORT
    models: Sequence[str] = ()  # loaded at start-up
    models_dir: Path | None = None
    lock_models: bool = False
    load_on_demand: bool = False
    runtime: RuntimeOptions = field(default_factory=RuntimeOptions)
    api_key: str | None = field(default=None, repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    metrics_listen: str | None = None
    write_timeout: float = 30
    stream_interval: float = 0.04
    drain_timeout: float = 8  # inside the 10 seconds that Docker allows a container to stop
    max_request_bytes: int = MAX_REQUEST_BYTES

    def __post_init__(self) -> None:
        number(0.001, 1e9).check("write_timeout", self.write_timeout)
        number(0, 1).check("stream_interval", self.stream_interval)
        number(0, 1e9).check("drain_timeout", self.drain_timeout)
        integer(1).check("max_request_bytes", self.max_request_bytes)
        if self.lock_models and self.load_on_demand:
            raise InvalidArgumentError("give only one of --lock-models and --load-on-demand")

    def runtime_options(self) -> RuntimeOptions:
        """The usual margin covers gRPC requests of the usual size."""
        more = _BUFFERS * max(self.max_request_bytes - MAX_REQUEST_BYTES, 0)
        return replace(
            self.runtime, extra_margin_bytes=more + (HTTP_MARGIN if self.http_listen else 0)
        )
