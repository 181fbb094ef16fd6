"""OpenAI's /v1/responses. Nothing is stored, so each request brings the whole conversation."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from msgspec import Raw, Struct, json

from edge0.server.http.dialects import openai
from edge0.server.http.dialects.response_events import Response
from edge0.server.http.dialects.settings import Chatting, HasText, joined
from edge0.server.http.reading import NULL, Int32, Several, read
from edge0.server.http.service import Service
from edge0.server.http.writing import Reply
from edge0_client import edge0_pb2 as pb

_ECHOED = (
    *("instructions", "tools", "tool_choice", "parallel_tool_calls"),
    *("temperature", "top_p", "max_output_tokens"),
)


class Part(HasText):
    type: Literal["input_text", "output_text", "text", "reasoning_text", "summary_text"]


class Item(Struct):
    """One class for all kinds, since a message may come without its type."""

    type: Literal["message", "reasoning", "function_call", "function_call_output"] = "message"
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: str | list[Part] | None = None
    summary: list[Part] | None = None
    call_id: str = ""
    name: str | None = None
    arguments: str = ""
    output: str | list[Part] | None = None


class Tool(openai.Function, kw_only=True):
    type: Literal["function"]


class Format(Struct, frozen=True):
    type: Literal["text", "json_object", "json_schema"] = "text"
    schema: Raw = NULL


class TextOptions(Struct, frozen=True):
    format: Format = Format()
    verbosity: Literal["medium"] | None = None


class Reasoning(Struct, frozen=True):
    effort: str | None = None


class Request(Chatting, kw_only=True):
    harmless: ClassVar = openai.HARMLESS | {
        *("stream_options", "truncation", "max_tool_calls", "client_metadata")
    }
    neutral: ClassVar = {"background": False}

    input: str | Several[Item]
    instructions: str | None = None
    tools: Several[Tool] = ()
    tool_choice: openai.Mode | Tool = "auto"
    parallel_tool_calls: bool = True
    text: TextOptions = TextOptions()
    reasoning: Reasoning = Reasoning()
    max_output_tokens: Int32 | None = None
    include: Sequence[str] = ()
    top_logprobs: Int32 | None = None

    def proto(self) -> pb.GenerateRequest:
        items = (
            [Item(role="user", content=self.input)] if isinstance(self.input, str) else self.input
        )
        chat = pb.ChatInput(
            messages=_conversation(self.instructions, items),
            tools=[tool.proto() for tool in self.tools],
            tool_choice=openai.tool_choice(self.tool_choice),
            parallel_tool_calls=self.parallel_tool_calls,
        )
        return self.generate_request(
            chat,
            max_tokens=self.max_output_tokens,
            logprobs="message.output_text.logprobs" in self.include or bool(self.top_logprobs),
            top_logprobs=self.top_logprobs,
            json_schema=openai.answer_schema(self.text.format.type, self.text.format.schema),
            **openai.reasoning(self.reasoning.effort),
        )


def _conversation(instructions: str | None, items: Sequence[Item]) -> list[pb.TextMessage]:
    """A reply's items become one message. So do the system's first, as many templates need."""
    system = [instructions] if instructions else []
    messages: list[pb.TextMessage] = []
    for item in items:
        role = openai.ROLES[item.role] if item.role else pb.ROLE_UNSPECIFIED
        in_reply = bool(messages) and messages[-1].role == pb.ROLE_ASSISTANT
        if item.type == "reasoning":
            thought = joined(item.content or item.summary)
            messages.append(pb.TextMessage(role=pb.ROLE_ASSISTANT, reasoning_content=thought))
        elif item.type == "function_call":
            if not in_reply:
                messages.append(pb.TextMessage(role=pb.ROLE_ASSISTANT))
            messages[-1].tool_calls.add(
                id=item.call_id, name=item.name, arguments_json=item.arguments
            )
        elif item.type == "function_call_output":
            text = joined(item.output)
            messages.append(
                pb.TextMessage(role=pb.ROLE_TOOL, content=text, tool_call_id=item.call_id)
            )
        elif role == pb.ROLE_SYSTEM and not messages:
            system.append(joined(item.content))
        elif role == pb.ROLE_ASSISTANT and in_reply and not messages[-1].content:
            messages[-1].content = joined(item.content)
        else:
            messages.append(pb.TextMessage(role=role, content=joined(item.content)))
    opening = pb.TextMessage(role=pb.ROLE_SYSTEM, content="\n".join(system))
    return [opening, *messages] if system else messages


def translate(body: bytes, service: Service) -> Reply:
    request = read(body, Request)
    data = request.proto().SerializeToString()
    echoed = {name: Raw(json.encode(getattr(request, name))) for name in _ECHOED}
    service.hold(sum(map(len, echoed.values())))
    response = Response(data, request.model, echoed, service)
    return response.numbered_events() if request.stream else response.whole
