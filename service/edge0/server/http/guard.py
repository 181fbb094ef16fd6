"""Who may call over HTTP.

A browser lets any page send to loopback, and presents the user's client certificate for it. Only a
key is beyond a page's reach, so a server without one refuses whatever a page could have sent.
"""

from http import HTTPStatus

from tornado.httputil import HTTPHeaders, split_host_and_port

from edge0.server.access import bearer_key, is_same_key
from edge0.server.address import is_loopback
from edge0.server.http.problems import HttpError
from edge0.server.options import ServerOptions


def check_key(headers: HTTPHeaders, key: str) -> None:
    given = bearer_key(headers.get("Authorization", "")), headers.get("X-Api-Key", "")
    if not any(is_same_key(each.encode("latin-1"), key) for each in given):
        raise HttpError(
            HTTPStatus.UNAUTHORIZED,
            "invalid_api_key",
            "the API key is missing or wrong; send it as `Authorization: Bearer KEY` or "
            "`x-api-key: KEY`",
        )


def check_not_from_page(method: str, headers: HTTPHeaders, options: ServerOptions) -> None:
    if "Origin" in headers:
        raise HttpError(HTTPStatus.FORBIDDEN, "forbidden", "web pages may not call this server")
    # A page whose own name has been pointed at loopback sends that name. It has no certificate.
    host, _ = split_host_and_port(headers.get("Host", "localhost")[:300])
    if not (options.tls_client_ca or is_loopback(host.removeprefix("[").removesuffix("]"))):
        raise HttpError(
            HTTPStatus.FORBIDDEN,
            "forbidden",
            "the Host header must be localhost or a loopback address; for other names, start the "
            "server with --api-key-file",
        )
    media_type = headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if method == "POST" and media_type != "application/json":
        raise HttpError(
            HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
            "unsupported_media_type",
            "send the header `Content-Type: application/json`",
        )
