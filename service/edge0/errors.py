"""One exception class for each error category."""

from enum import StrEnum, auto
from typing import ClassVar, Self


class ErrorCategory(StrEnum):
    INVALID_ARGUMENT = auto()
    CONFLICT = auto()
    BUSY = auto()
    RUNTIME_ENDED = auto()
    ASSET_INVALID = auto()
    INCOMPATIBLE = auto()
    UNSUPPORTED = auto()
    BUDGET_EXCEEDED = auto()
    CAPACITY_EXCEEDED = auto()
    SESSION_INVALID = auto()
    UNLOADING = auto()
    BACKEND_ERROR = auto()


class Edge0Error(Exception):
    """A refusal or a failure. `field` names the setting or input at fault, if there is one."""

    category: ClassVar[ErrorCategory]

    def __init__(self, message: str, field: str = "") -> None:
        # Messages quote files and callers, whose text must not break a line or drive a terminal.
        self.message = "".join(each if each.isprintable() else repr(each)[1:-1] for each in message)
        super().__init__(self.message)
        self.field = field

    def detached(self) -> Self:
        """A copy to keep. The traceback would keep its frames, and the whole request in them."""
        return type(self)(self.message, self.field)


class InvalidArgumentError(Edge0Error):
    """A value, device or reference is not acceptable."""

    category = ErrorCategory.INVALID_ARGUMENT


class ConflictError(Edge0Error):
    """The call collides with something that already exists."""

    category = ErrorCategory.CONFLICT


class BusyError(Edge0Error):
    """Another call holds the runtime."""

    category = ErrorCategory.BUSY


class RuntimeEndedError(Edge0Error):
    """The runtime has been finished, or is shutting down."""

    category = ErrorCategory.RUNTIME_ENDED


class AssetInvalidError(Edge0Error):
    """A model file is unreadable, damaged, or not the one its manifest describes."""

    category = ErrorCategory.ASSET_INVALID


class IncompatibleError(Edge0Error):
    """A model file is sound, but needs something that the engine lacks."""

    category = ErrorCategory.INCOMPATIBLE


class UnsupportedError(Edge0Error):
    """The request asks for something that the model or the engine cannot do."""

    category = ErrorCategory.UNSUPPORTED


class BudgetExceededError(Edge0Error):
    """The allocation would pass the memory budget."""

    category = ErrorCategory.BUDGET_EXCEEDED


class CapacityExceededError(Edge0Error):
    """The input is longer than the context."""

    category = ErrorCategory.CAPACITY_EXCEEDED


class SessionInvalidError(Edge0Error):
    """The session cannot go on; create a new one."""

    category = ErrorCategory.SESSION_INVALID


class UnloadingError(Edge0Error):
    """The model has been asked to unload."""

    category = ErrorCategory.UNLOADING


class BackendError(Edge0Error):
    """A compute device failed."""

    category = ErrorCategory.BACKEND_ERROR
