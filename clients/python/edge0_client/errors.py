"""One exception class for each error category, and for each fault on the way to the server."""

from typing import Any

import grpc

from edge0_client import edge0_pb2 as pb

_ERROR_TRAILER = "edge0-error-bin"


class Edge0Error(Exception):
    """A refusal or a failure.

    `field` names the setting or input at fault, if there is one. `result` is what a turn had
    produced when it broke off.
    """

    def __init__(
        self, message: str, field: str = "", result: pb.GenerationResult | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.field = field
        self.result = result


class UnavailableError(Edge0Error):
    """The server cannot be reached, or the connection broke."""


class AuthenticationError(Edge0Error):
    """The API key is missing or wrong."""


class DeadlineExceededError(Edge0Error):
    """The call's timeout passed."""


class ParseError(Edge0Error):
    """An answer does not fit the type that was asked for."""


class ToolCallError(Edge0Error):
    """The model's tool call was cut short, or is not valid."""


class InvalidArgumentError(Edge0Error):
    """A value or a name is not acceptable."""


class ConflictError(Edge0Error):
    """The call collides with something that exists, such as a loaded model."""


class BusyError(Edge0Error):
    """The server's queue is full, or the call was told not to wait."""


class RuntimeEndedError(UnavailableError):
    """The server is starting or shutting down."""


class AssetInvalidError(Edge0Error):
    """A model file is unreadable or damaged."""


class IncompatibleError(Edge0Error):
    """A model file needs something that the server lacks."""


class UnsupportedError(Edge0Error):
    """This model or server cannot do what was asked."""


class BudgetExceededError(Edge0Error):
    """The call would pass the server's memory budget."""


class CapacityExceededError(Edge0Error):
    """The conversation is longer than the context."""


class SessionInvalidError(Edge0Error):
    """The session has expired, or is unknown to this server."""


class UnloadingError(Edge0Error):
    """The model has been asked to unload."""


class BackendError(Edge0Error):
    """A compute device, or the server itself, failed."""


_CATEGORIES: dict[int, type[Edge0Error]] = {
    pb.ERROR_CATEGORY_INVALID_ARGUMENT: InvalidArgumentError,
    pb.ERROR_CATEGORY_CONFLICT: ConflictError,
    pb.ERROR_CATEGORY_BUSY: BusyError,
    pb.ERROR_CATEGORY_RUNTIME_ENDED: RuntimeEndedError,
    pb.ERROR_CATEGORY_ASSET_INVALID: AssetInvalidError,
    pb.ERROR_CATEGORY_INCOMPATIBLE: IncompatibleError,
    pb.ERROR_CATEGORY_UNSUPPORTED: UnsupportedError,
    pb.ERROR_CATEGORY_BUDGET_EXCEEDED: BudgetExceededError,
    pb.ERROR_CATEGORY_CAPACITY_EXCEEDED: CapacityExceededError,
    pb.ERROR_CATEGORY_SESSION_INVALID: SessionInvalidError,
    pb.ERROR_CATEGORY_UNLOADING: UnloadingError,
    pb.ERROR_CATEGORY_BACKEND_ERROR: BackendError,
}

# Statuses that gRPC or a proxy gives, with no Error of ours.
_STATUSES: dict[grpc.StatusCode, type[Edge0Error]] = {
    grpc.StatusCode.UNAUTHENTICATED: AuthenticationError,
    grpc.StatusCode.DEADLINE_EXCEEDED: DeadlineExceededError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: InvalidArgumentError,  # the request is too large
    grpc.StatusCode.UNIMPLEMENTED: UnsupportedError,
}

_LIMITS = {
    pb.STOP_REASON_LENGTH: ("max_tokens", "max_tokens; raise it"),
    pb.STOP_REASON_CAPACITY: ("input", "the end of the context; shorten the conversation"),
}


def from_message(error: pb.Error, result: pb.GenerationResult | None = None) -> Edge0Error:
    return _CATEGORIES.get(error.category, Edge0Error)(error.message, error.field, result)


def from_status(status: grpc.RpcError, address: str) -> Edge0Error:
    trailers: Any = status.trailing_metadata() or ()
    for key, value in trailers:
        if key == _ERROR_TRAILER:
            return from_message(pb.Error.FromString(value))
    if kind := _STATUSES.get(status.code()):
        return kind(f"{address}: {status.details()}")
    # A proxy reports a lost replica by resetting the stream, which has several codes.
    return UnavailableError(f"no answer from {address}; is the server up? ({status.details()})")


def from_result(result: pb.GenerationResult, rejected_call: bool) -> Edge0Error | None:
    """Why a turn broke off, unless it ended well or its caller stopped it."""
    if result.stop_reason == pb.STOP_REASON_FAILED:
        if result.error.field.startswith("input.tool"):
            return ToolCallError(result.error.message, result.error.field, result)
        return from_message(result.error, result)
    if result.stop_reason in _LIMITS and (rejected_call or result.tool_calls):
        field, remedy = _LIMITS[result.stop_reason]
        return ToolCallError(f"the model's tool call was cut short by {remedy}", field, result)
    if result.stop_reason == pb.STOP_REASON_END_OF_GENERATION and rejected_call and not result.text:
        return ToolCallError("the model wrote nothing but a malformed tool call", result=result)
    if result.cancel_cause == pb.CANCEL_CAUSE_SHUTDOWN:
        return RuntimeEndedError("the server shut down during the answer", result=result)
    if result.cancel_cause == pb.CANCEL_CAUSE_UNLOAD:
        return UnloadingError("the model was unloaded during the answer", result=result)
    return None


def is_too_long(error: Edge0Error) -> bool:
    """The request was refused for its size: by the context, or by gRPC, which names no field."""
    is_too_large = isinstance(error, InvalidArgumentError) and not error.field and not error.result
    return is_too_large or isinstance(error, CapacityExceededError)
