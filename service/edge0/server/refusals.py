"""From the engine's errors to gRPC statuses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import grpc
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from grpc import StatusCode

from edge0.errors import BackendError, Edge0Error, ErrorCategory
from edge0.server.log import log_fault
from edge0.server.mapping import error_message

_CODES = {
    ErrorCategory.INVALID_ARGUMENT: StatusCode.INVALID_ARGUMENT,
    ErrorCategory.CONFLICT: StatusCode.ALREADY_EXISTS,
    ErrorCategory.BUSY: StatusCode.ABORTED,
    ErrorCategory.RUNTIME_ENDED: StatusCode.UNAVAILABLE,
    ErrorCategory.ASSET_INVALID: StatusCode.FAILED_PRECONDITION,
    ErrorCategory.INCOMPATIBLE: StatusCode.FAILED_PRECONDITION,
    ErrorCategory.UNSUPPORTED: StatusCode.UNIMPLEMENTED,
    ErrorCategory.BUDGET_EXCEEDED: StatusCode.RESOURCE_EXHAUSTED,
    ErrorCategory.CAPACITY_EXCEEDED: StatusCode.OUT_OF_RANGE,
    ErrorCategory.SESSION_INVALID: StatusCode.FAILED_PRECONDITION,
    ErrorCategory.UNLOADING: StatusCode.FAILED_PRECONDITION,
    ErrorCategory.BACKEND_ERROR: StatusCode.INTERNAL,
}

# A gRPC retry policy acts only on calls that have received no message.
RETRYABLE = (ErrorCategory.BUSY, ErrorCategory.RUNTIME_ENDED)


def as_refusal(error: Exception) -> Edge0Error:
    """Anything but an Edge0Error is a fault of ours, which is logged."""
    if isinstance(error, Edge0Error):
        return error.detached()
    log_fault(error)
    return BackendError(f"the server failed with {type(error).__name__}; its log shows where")


@contextmanager
def refusing(context: grpc.ServicerContext) -> Iterator[None]:
    """Lets pass what ends a call that is refused or cancelled already."""
    try:
        yield
    except Exception as error:
        if isinstance(error, grpc.RpcError) or type(error) is Exception:  # as `abort` raises
            raise
        refuse(context, as_refusal(error))


def refuse(context: grpc.ServicerContext, error: Edge0Error) -> NoReturn:
    code, detail = _CODES[error.category], error_message(error)
    status = Status(code=code.value[0], message=detail.message)
    status.details.add().Pack(detail)
    context.set_trailing_metadata(
        (
            ("grpc-status-details-bin", status.SerializeToString()),
            ("edge0-error-bin", detail.SerializeToString()),  # needs no googleapis protos to read
        )
    )
    context.abort(code, detail.message)
