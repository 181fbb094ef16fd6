"""Where a client connects, and with which credentials."""

import ipaddress
from codecs import BOM_UTF8
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from urllib.parse import urlsplit

import grpc

from edge0_client.errors import InvalidArgumentError

DEFAULT_ADDRESS = "localhost:50051"

Metadata = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Tls:
    """PEM files. Without `ca`, the public roots are trusted; `cert` and `key` name the client."""

    ca: str | PathLike[str] | None = None
    cert: str | PathLike[str] | None = None
    key: str | PathLike[str] | None = None

    def credentials(self) -> grpc.ChannelCredentials:
        if bool(self.cert) != bool(self.key):
            raise InvalidArgumentError("give a client certificate together with its key", "tls")
        try:
            ca, key, cert = (
                Path(path).read_bytes().removeprefix(BOM_UTF8) if path else None
                for path in (self.ca, self.key, self.cert)
            )
        except OSError as error:
            raise InvalidArgumentError(
                f"cannot read {error.filename}: {error.strerror}", "tls"
            ) from error
        return grpc.ssl_channel_credentials(ca, key, cert)


def channel_options(address: str) -> list[tuple[str, int]]:
    return [
        ("grpc.enable_http_proxy", int(not _is_local(address))),
        ("grpc.max_receive_message_length", -1),
        # Find a restarted server soon, whatever other clients in this process have met.
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
        ("grpc.use_local_subchannel_pool", 1),
        # Notice a machine that vanishes during a long, silent prefill.
        ("grpc.keepalive_time_ms", 20_000),
        ("grpc.keepalive_timeout_ms", 20_000),
        ("grpc.http2.ping_timeout_ms", 20_000),  # the wait for an answer, by default a minute
        ("grpc.http2.max_pings_without_data", 0),
    ]


def authorization(api_key: str | None) -> Metadata:
    if api_key is None:
        return ()
    key = api_key.lstrip("\ufeff").strip()  # as read from a file
    if not (key and key.isascii() and key.isprintable()):
        raise InvalidArgumentError("the API key must be one line of printable ASCII", "api_key")
    return (("authorization", f"Bearer {key}"),)


def _is_local(address: str) -> bool:
    if address.startswith(("unix:", "unix-abstract:")):
        return True
    try:
        host = urlsplit("//" + address.rpartition("/")[2]).hostname or ""
        return host in ("localhost", "0.0.0.0", "::") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
