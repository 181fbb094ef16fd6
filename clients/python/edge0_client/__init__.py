"""The Python client of edge0. Every message of the protocol is in `edge0_client.edge0_pb2`."""

from edge0_client.blocking import Chat, Client, Turn
from edge0_client.channel import DEFAULT_ADDRESS, Tls
from edge0_client.chat import AsyncChat
from edge0_client.client import AsyncClient
from edge0_client.edge0_pb2 import (
    GenerationProgress,
    GenerationResult,
    OutputEvent,
    OutputKind,
    Role,
    StopReason,
    TextMessage,
    Tool,
    ToolCall,
)
from edge0_client.errors import (
    AssetInvalidError,
    AuthenticationError,
    BackendError,
    BudgetExceededError,
    BusyError,
    CapacityExceededError,
    ConflictError,
    DeadlineExceededError,
    Edge0Error,
    IncompatibleError,
    InvalidArgumentError,
    ParseError,
    RuntimeEndedError,
    SessionInvalidError,
    ToolCallError,
    UnavailableError,
    UnloadingError,
    UnsupportedError,
)
from edge0_client.options import LoadOptions, TurnOptions
from edge0_client.turn import AsyncTurn

__all__ = [
    "DEFAULT_ADDRESS",
    "AssetInvalidError",
    "AsyncChat",
    "AsyncClient",
    "AsyncTurn",
    "AuthenticationError",
    "BackendError",
    "BudgetExceededError",
    "BusyError",
    "CapacityExceededError",
    "Chat",
    "Client",
    "ConflictError",
    "DeadlineExceededError",
    "Edge0Error",
    "GenerationProgress",
    "GenerationResult",
    "IncompatibleError",
    "InvalidArgumentError",
    "LoadOptions",
    "OutputEvent",
    "OutputKind",
    "ParseError",
    "Role",
    "RuntimeEndedError",
    "SessionInvalidError",
    "StopReason",
    "TextMessage",
    "Tls",
    "Tool",
    "ToolCall",
    "ToolCallError",
    "Turn",
    "TurnOptions",
    "UnavailableError",
    "UnloadingError",
    "UnsupportedError",
]
