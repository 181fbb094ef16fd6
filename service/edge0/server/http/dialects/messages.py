"""Anthropic's /v1/messages, and its count_tokens."""

from collections.abc import Callable, Iterator, Sequence
from http import HTTPStatus
from typing import Any, ClassVar, Literal

from msgspec import Raw, Struct

from edge0.errors import ErrorCategory
from edge0.server.http.dialects.settings import Chatting, HasText, joined, new_id
from edge0.server.http.problems import HttpError
from edge0.server.http.reading import Int32, Several, json_text, read
from edge0.server.http.service import Service
from edge0.server.http.turn import ANSWER, CALL, REASONING, Piece
from edge0.server.http.writing import Event, Json, Reply, named
from edge0_client import edge0_pb2 as pb

_ROLES = {"system": pb.ROLE_SYSTEM, "user": pb.ROLE_USER, "assistant": pb.ROLE_ASSISTANT}
_MODES = {
    "auto": pb.TOOL_CHOICE_MODE_AUTOMATIC,
    "none": pb.TOOL_CHOICE_MODE_NONE,
    "any": pb.TOOL_CHOICE_MODE_REQUIRED,
    "tool": pb.TOOL_CHOICE_MODE_FUNCTION,
}
_STOP_REASONS = {
    pb.STOP_REASON_END_OF_GENERATION: "end_turn",
    pb.STOP_REASON_LENGTH: "max_tokens",
    pb.STOP_REASON_CAPACITY: "model_context_window_exceeded",
    pb.STOP_REASON_STOP_STRING: "stop_sequence",
    pb.STOP_REASON_TOOL_CALLS: "tool_use",
}
_ERROR_TYPES = {
    HTTPStatus.UNAUTHORIZED: "authentication_error",
    HTTPStatus.FORBIDDEN: "permission_error",
    HTTPStatus.NOT_FOUND: "not_found_error",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "request_too_large",
    HTTPStatus.TOO_MANY_REQUESTS: "rate_limit_error",
    HTTPStatus.INTERNAL_SERVER_ERROR: "api_error",
    HTTPStatus.SERVICE_UNAVAILABLE: "overloaded_error",
}


class Text(HasText, tag="text"):
    pass


class Thought(Struct, tag="thinking"):
    thinking: str


class ToolUse(Struct, tag="tool_use"):
    id: str
    name: str
    input: Raw


class ToolResult(Struct, tag="tool_result"):
    tool_use_id: str
    content: str | list[Text] | None = None
    is_error: bool | None = None

    def proto(self) -> pb.TextMessage:
        text = ("Error: " if self.is_error else "") + joined(self.content)
        return pb.TextMessage(role=pb.ROLE_TOOL, content=text, tool_call_id=self.tool_use_id)


class Message(Struct):
    role: Literal["system", "user", "assistant"]
    content: str | Several[Text | Thought | ToolUse | ToolResult]

    def protos(self) -> Iterator[pb.TextMessage]:
        """Each result is a message of its own, before the rest."""
        blocks = [Text(self.content)] if isinstance(self.content, str) else self.content
        results = [block.proto() for block in blocks if isinstance(block, ToolResult)]
        yield from results
        if len(results) < len(blocks) or not blocks:
            yield pb.TextMessage(
                role=_ROLES[self.role],
                content=joined(block for block in blocks if isinstance(block, Text)),
                reasoning_content="".join(b.thinking for b in blocks if isinstance(b, Thought)),
                tool_calls=[
                    pb.ToolCall(id=block.id, name=block.name, arguments_json=json_text(block.input))
                    for block in blocks
                    if isinstance(block, ToolUse)
                ],
            )


class Tool(Struct):
    name: str
    input_schema: Raw
    description: str | None = None
    type: Literal["custom"] | None = None

    def proto(self) -> pb.Tool:
        schema = json_text(self.input_schema)
        return pb.Tool(name=self.name, description=self.description or "", parameters_json=schema)


class ToolChoice(Struct, frozen=True):
    type: Literal["auto", "none", "any", "tool"] = "auto"
    name: str = ""
    disable_parallel_tool_use: bool | None = None


class Thinking(Struct):
    type: Literal["enabled", "disabled", "adaptive"]
    budget_tokens: Int32 | None = None


class Format(Struct):
    type: Literal["json_schema"]
    schema: Raw


class OutputConfig(Struct, frozen=True):
    format: Format | None = None
    effort: str | None = None


class Request(Chatting, kw_only=True):
    harmless: ClassVar = {
        *("metadata", "cache_control", "service_tier", "speed", "inference_geo", "diagnostics"),
        *("user_profile_id", "workspace_id"),
    }
    neutral: ClassVar = {
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}
    }

    messages: Several[Message]
    system: str | list[Text] = ""
    tools: Several[Tool] = ()
    tool_choice: ToolChoice = ToolChoice()
    max_tokens: Int32 | None = None
    stop_sequences: Sequence[str] = ()
    thinking: Thinking | None = None
    output_config: OutputConfig = OutputConfig()

    def proto(self) -> pb.GenerateRequest:
        """A final message of the assistant is the start of the reply."""
        system = [Message("system", joined(self.system))] if self.system else []
        choice, thinking, form = self.tool_choice, self.thinking, self.output_config.format
        chat = pb.ChatInput(
            messages=(each for message in (*system, *self.messages) for each in message.protos()),
            tools=[tool.proto() for tool in self.tools],
            tool_choice=pb.ToolChoice(mode=_MODES[choice.type], name=choice.name),
            parallel_tool_calls=not choice.disable_parallel_tool_use,
            continue_final_message=bool(self.messages) and self.messages[-1].role == "assistant",
        )
        return self.generate_request(
            chat,
            max_tokens=self.max_tokens,
            stop=self.stop_sequences,
            thinking=thinking and thinking.type == "enabled",
            thinking_budget=thinking and thinking.budget_tokens,
            reasoning_effort=self.output_config.effort,
            json_schema=form and json_text(form.schema),
        )


def translate(body: bytes, service: Service) -> Reply:
    request = read(body, Request)
    data = _prepared(request, request.proto().SerializeToString(), service)
    if request.stream:
        return _events(data, request.model, service)
    return lambda: _message(service.turn(data()).finish())


def count_tokens(body: bytes, service: Service) -> Reply:
    request = read(body, Request)
    turn = request.proto()
    question = pb.CountTokensRequest(model=turn.model, input=turn.input, overrides=turn.overrides)
    data = _prepared(request, question.SerializeToString(), service, pb.CountTokensRequest)
    return lambda: {
        "input_tokens": service.ask("CountTokens", data(), pb.CountTokensResponse).input_tokens
    }


def error_body(error: HttpError) -> Json:
    is_too_long = error.code == ErrorCategory.CAPACITY_EXCEEDED
    message = f"prompt is too long: {error.message}" if is_too_long else error.message
    kind = _ERROR_TYPES.get(error.status, "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def _prepared(
    request: Request, data: bytes, service: Service, kind: type[Any] = pb.GenerateRequest
) -> Callable[[], bytes]:
    """Adaptive thinking is for a model that can think. Asking may load it, so that comes later."""
    if not (request.thinking and request.thinking.type == "adaptive"):
        return lambda: data
    model = request.model
    service.hold(len(data))

    def adapted() -> bytes:
        overrides = pb.GenerationOverrides(thinking=service.describe(model).thinking_supported)
        return data + bytes(kind(overrides=overrides).SerializeToString())  # protobuf merges them

    return adapted


def _message(result: pb.GenerationResult) -> Json:
    texts = Piece(REASONING, result.reasoning), Piece(ANSWER, result.text)
    pieces = [piece for piece in texts if piece.text]
    pieces += [Piece(CALL, call=call) for call in result.tool_calls]
    return _opening(result.model, result) | {"content": list(map(_block, pieces))} | _stop(result)


def _events(data: Callable[[], bytes], model: str, service: Service) -> Iterator[Event]:
    turn = service.turn(data())
    yield named("message_start", message=_opening(model, turn.progress))
    for index, (first, pieces) in enumerate(turn.blocks()):
        empty = _block(first._replace(text=""))
        if first.call:
            empty["input"] = {}
        yield named("content_block_start", index=index, content_block=empty)
        for piece in pieces:
            yield named("content_block_delta", index=index, delta=_delta(piece))
        yield named("content_block_stop", index=index)
    yield named("message_delta", delta=_stop(turn.result), usage=_usage(turn.result))
    yield named("message_stop")


def _opening(model: str, sizes: pb.GenerationProgress | pb.GenerationResult) -> Json:
    return {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": _usage(sizes),
    }


def _block(piece: Piece) -> Json:
    if call := piece.call:
        arguments = Raw(call.arguments_json)
        return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}
    if piece.kind == REASONING:
        return {"type": "thinking", "thinking": piece.text, "signature": ""}
    return {"type": "text", "text": piece.text}


def _delta(piece: Piece) -> Json:
    if piece.call:
        return {"type": "input_json_delta", "partial_json": piece.call.arguments_json}
    if piece.kind == REASONING:
        return {"type": "thinking_delta", "thinking": piece.text}
    return {"type": "text_delta", "text": piece.text}


def _stop(result: pb.GenerationResult) -> Json:
    reason = _STOP_REASONS[result.stop_reason]
    return {"stop_reason": reason, "stop_sequence": result.matched_stop or None}


def _usage(sizes: pb.GenerationProgress | pb.GenerationResult) -> Json:
    """Here the input does not include what was cached."""
    return {
        "input_tokens": sizes.input_tokens - sizes.reused_tokens,
        "cache_read_input_tokens": sizes.reused_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": sizes.generated_tokens,
    }
