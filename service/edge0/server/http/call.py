"""What the servicer needs of a gRPC call, for one that is made within the process."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from edge0.errors import Edge0Error
from edge0_client import edge0_pb2 as pb

_ERRORS = {
    pb.ErrorCategory.Value(f"ERROR_CATEGORY_{kind.category.name}"): kind
    for kind in Edge0Error.__subclasses__()
}


def as_exception(error: pb.Error) -> Edge0Error:
    return _ERRORS[error.category](error.message, error.field)


class LocalCall:
    def __init__(self, hang_up: Callable[[], None]) -> None:
        self._hang_up = hang_up
        self._lock = threading.Lock()
        self._callbacks: list[Callable[[], None]] | None = []  # None once it has ended
        self._trailers: dict[str, bytes] = {}

    def is_active(self) -> bool:
        return self._callbacks is not None

    def cancel(self) -> None:
        self._hang_up()

    def add_callback(self, callback: Callable[[], None]) -> bool:
        with self._lock:
            if self._callbacks is None:
                return False
            self._callbacks.append(callback)
            return True

    def set_trailing_metadata(self, trailers: Sequence[tuple[str, bytes]]) -> None:
        self._trailers = dict(trailers)

    def abort(self, code: object, details: str) -> NoReturn:
        raise as_exception(pb.Error.FromString(self._trailers["edge0-error-bin"]))

    def end(self) -> None:
        with self._lock:
            callbacks, self._callbacks = self._callbacks, None
        for callback in callbacks or ():
            callback()

    @contextmanager
    def part(self) -> Iterator["LocalCall"]:
        """A call that ends with its block, or with this one."""
        part = LocalCall(self._hang_up)
        if not self.add_callback(part.end):
            part.end()
        try:
            yield part
        finally:
            part.end()
