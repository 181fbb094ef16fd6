"""What goes into a turn and what comes out of it, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from edge0.errors import InvalidArgumentError


class Role(StrEnum):
    SYSTEM = auto()
    USER = auto()
    ASSISTANT = auto()
    TOOL = auto()


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str = ""
    name: str = ""
    arguments_json: str = ""


@dataclass(frozen=True, slots=True)
class TextMessage:
    role: Role
    content: str = ""
    reasoning_content: str = ""
    tool_calls: Sequence[ToolCall] = ()
    tool_call_id: str = ""


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str = ""
    parameters_json: str = ""  # a JSON Schema of an object; empty: no parameters


class ToolChoiceMode(StrEnum):
    AUTOMATIC = auto()
    NONE = auto()
    REQUIRED = auto()
    FUNCTION = auto()


@dataclass(frozen=True, slots=True)
class ToolChoice:
    mode: ToolChoiceMode = ToolChoiceMode.AUTOMATIC
    name: str = ""  # of the tool, for FUNCTION


@dataclass(frozen=True, slots=True)
class ChatInput:
    messages: Sequence[TextMessage] = ()
    tools: Sequence[Tool] = ()
    tool_choice: ToolChoice = ToolChoice()
    parallel_tool_calls: bool | None = None  # None: allowed
    continue_final_message: bool = False  # the model goes on with it, and begins no new one
    template_variables_json: str = ""  # an object

    def __post_init__(self) -> None:
        if not all(isinstance(message, TextMessage) for message in self.messages):
            raise InvalidArgumentError(
                "the input must be a list such as [TextMessage(Role.USER, text)]", "input.messages"
            )


@dataclass(frozen=True, slots=True)
class RawPrompt:
    """Text or tokens for the model to go on from, with no template."""

    text: str = ""
    parse_special: bool = False  # control tokens in the text are read as such
    tokens: Sequence[int] = ()


class OutputKind(StrEnum):
    ANSWER = auto()
    REASONING = auto()
    TOOL_CALL_BEGIN = auto()
    TOOL_CALL_ARGUMENTS = auto()
    TOOL_CALL_END = auto()
    TOOL_CALL_REJECTED = auto()
    TOKEN_LOGPROB = auto()


@dataclass(frozen=True, slots=True)
class TokenLogprob:
    token: int
    bytes: bytes
    logprob: float
    top: Sequence["TokenLogprob"] = ()


@dataclass(frozen=True, slots=True)
class OutputEvent:
    kind: OutputKind
    text: str = ""
    index: int = 0  # of the call, for the tool-call kinds
    tool_call: ToolCall | None = None  # id and name at its beginning, complete at its end
    logprob: TokenLogprob | None = None
