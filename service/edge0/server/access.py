"""Who may call: the API key, TLS and client certificates."""

import hmac
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import grpc

from edge0.errors import InvalidArgumentError
from edge0.server.address import Address
from edge0.server.health import HEALTH_SERVICE
from edge0.server.options import ServerOptions


def check_exposure(address: Address, options: ServerOptions, field: str) -> None:
    if not (address.is_local or options.api_key or options.tls_client_ca):
        raise InvalidArgumentError(
            f"other machines could reach {address}; give --api-key-file or --tls-client-ca, "
            "or listen on loopback or a Unix socket",
            field,
        )


def bearer_key(authorization: str) -> str:
    scheme, _, key = authorization.partition(" ")
    return key.strip() if scheme.lower() == "bearer" else ""


def is_same_key(given: bytes, key: str) -> bool:
    return hmac.compare_digest(given, key.encode())


class KeyCheck(grpc.ServerInterceptor):
    """Refuses every call but health that lacks the key, before its request is read."""

    def __init__(self, key: str) -> None:
        self._key = key

    def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Any],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        call = handler_call_details
        if call.method.startswith(f"/{HEALTH_SERVICE}/") or self._has_key(call):
            return continuation(call)
        return grpc.stream_stream_rpc_method_handler(_deny)  # fits methods of every shape

    def _has_key(self, call: grpc.HandlerCallDetails) -> bool:
        header = str(dict(call.invocation_metadata).get("authorization", ""))
        return is_same_key(bearer_key(header).encode(), self._key)


def _deny(requests: object, context: grpc.ServicerContext) -> NoReturn:
    context.abort(
        grpc.StatusCode.UNAUTHENTICATED,
        "the API key is missing or wrong; send it as `authorization: Bearer KEY`",
    )


def tls_context(options: ServerOptions) -> ssl.SSLContext | None:
    cert, key, client_ca = options.tls_cert, options.tls_key, options.tls_client_ca
    if not (cert or key or client_ca):
        return None
    if not (cert and key):
        raise InvalidArgumentError(
            "TLS needs both --tls-cert and --tls-key", "tls_key" if cert else "tls_cert"
        )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, password=b"")
    except OSError as error:
        raise InvalidArgumentError(
            f"{cert} and {key} must be a PEM certificate and its unencrypted key: {error}",
            "tls_cert",
        ) from error
    try:
        if client_ca:
            context.load_verify_locations(client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        raise InvalidArgumentError(
            f"{client_ca} must hold PEM certificates: {error}", "tls_client_ca"
        ) from error
    return context


def tls_credentials(options: ServerOptions) -> grpc.ServerCredentials | None:
    cert, key, client_ca = options.tls_cert, options.tls_key, options.tls_client_ca
    # gRPC reports an unusable file only as a failure to bind, so Python's ssl reads them first.
    if not (tls_context(options) and cert and key):
        return None
    return grpc.ssl_server_credentials(
        [(_pem(key), _pem(cert))],
        root_certificates=_pem(client_ca) if client_ca else None,
        require_client_auth=bool(client_ca),
    )


def _pem(path: Path) -> bytes:
    return path.read_text("utf-8-sig", errors="replace").encode()
