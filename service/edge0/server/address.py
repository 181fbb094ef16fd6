"""Addresses to listen on."""

import errno
import ipaddress
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self
from urllib.parse import quote

from edge0.errors import ConflictError, InvalidArgumentError

_HOST_PORT = re.compile(r"(?:\[([\w:.]+)\]|([\w.-]{1,253})):(\d{1,5})", re.ASCII)


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


@dataclass(frozen=True)
class TcpAddress:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, field: str) -> Self:
        match = _HOST_PORT.fullmatch(text)
        if not match or int(match[3]) > 65535:
            raise InvalidArgumentError(
                f"{field} must be an address like 127.0.0.1:50051, not {text!r}", field
            )
        return cls(match[1] or match[2], int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_local(self) -> bool:
        return is_loopback(self.host)

    def bound_to(self, port: int) -> Self:
        return replace(self, port=port)

    def check_free(self) -> None:
        """gRPC gives no reason when it cannot bind, and is content with a part of `localhost`."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        socket.create_server((self.host, self.port), family=family).close()


@dataclass(frozen=True)
class UnixAddress:
    path: Path
    is_local = True

    def __str__(self) -> str:
        return f"unix:{quote(os.fsencode(self.path))}"  # gRPC reads addresses as URIs

    def bound_to(self, port: int) -> Self:
        return self

    def check_free(self) -> None:
        """gRPC would take the path from a server that still listens on it."""
        with socket.socket(socket.AF_UNIX) as probe:
            if not self.path.is_socket():
                probe.bind(str(self.path))
                self.path.unlink()
            elif probe.connect_ex(str(self.path)) != errno.ECONNREFUSED:
                raise OSError(errno.EADDRINUSE, "in use")


Address = TcpAddress | UnixAddress


def parse_address(text: str) -> Address:
    if path := re.fullmatch(r"unix:(?://)?(.+)", text):
        return UnixAddress(Path(path[1]))
    return TcpAddress.parse(text, "listen")


@contextmanager
def binding(address: Address, field: str) -> Iterator[None]:
    """Turns a failure to bind into an error that names the address."""
    try:
        yield
    except (OSError, RuntimeError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ConflictError(
                f"{address} is in use; stop what listens there, or choose another address", field
            ) from error
        raise InvalidArgumentError(f"cannot listen on {address}: {error}", field) from error
