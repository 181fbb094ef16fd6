"""Errors as HTTP tells them. Each dialect gives them its own shape."""

from http import HTTPStatus

from edge0.errors import Edge0Error, ErrorCategory
from edge0.server.mapping import error_message

_STATUSES = {
    ErrorCategory.INVALID_ARGUMENT: HTTPStatus.BAD_REQUEST,
    ErrorCategory.UNSUPPORTED: HTTPStatus.BAD_REQUEST,
    ErrorCategory.INCOMPATIBLE: HTTPStatus.BAD_REQUEST,
    ErrorCategory.CAPACITY_EXCEEDED: HTTPStatus.BAD_REQUEST,
    ErrorCategory.CONFLICT: HTTPStatus.CONFLICT,
    ErrorCategory.SESSION_INVALID: HTTPStatus.CONFLICT,
    ErrorCategory.BUSY: HTTPStatus.TOO_MANY_REQUESTS,
    ErrorCategory.ASSET_INVALID: HTTPStatus.INTERNAL_SERVER_ERROR,
    ErrorCategory.BACKEND_ERROR: HTTPStatus.INTERNAL_SERVER_ERROR,
    ErrorCategory.BUDGET_EXCEEDED: HTTPStatus.SERVICE_UNAVAILABLE,
    ErrorCategory.RUNTIME_ENDED: HTTPStatus.SERVICE_UNAVAILABLE,
    ErrorCategory.UNLOADING: HTTPStatus.SERVICE_UNAVAILABLE,
}


class HttpError(Exception):
    """`code` is the engine's category, or a word for what only HTTP refuses."""

    def __init__(self, status: HTTPStatus, code: str, message: str, field: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message
        self.field = field


class HungUpError(Exception):
    """The connection has closed, so there is no one left to tell."""


def as_http_error(error: Edge0Error) -> HttpError:
    clipped = error_message(error)
    if error.category is ErrorCategory.INVALID_ARGUMENT and error.field == "model":
        return HttpError(HTTPStatus.NOT_FOUND, "model_not_found", clipped.message, "model")
    return HttpError(_STATUSES[error.category], error.category, clipped.message, clipped.field)
