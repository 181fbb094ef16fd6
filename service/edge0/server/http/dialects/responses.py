"""OpenAI's /v1/responses. Nothing is stored, so each request brings the whole conversation."""

import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from typing import ClassVar, Literal

from msgspec import Raw, Struct, json

from edge0.errors import Edge0Error
from edge0.server.http.dialects import openai
from edge0.server.http.dialects.settings import Chatting, HasText, joined, new_id
from edge0.server.http.problems import as_http_error
from edge0.server.http.reading import NULL, Int32, Several, read
from edge0.server.http.service import Service
from edge0.server.http.turn import REASONING, Logprobs, Piece, is_cut
from edge0.server.http.writing import Event, Json, Mapped, Reply, named
from edge0_client import edge0_pb2 as pb

_ECHOED = (
    *("instructions", "tools", "tool_choice", "parallel_tool_calls"),
    *("temperature", "top_p", "max_output_tokens"),
)
_ItemEvents = Generator[Event, None, Json]  # returns the finished item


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
    response = _Response(data, request.model, echoed, service)
    return response.numbered_events() if request.stream else response.whole


class _Response:
    """Builds its body while it tells of each step."""

    def __init__(
        self, request: bytes, model: str, echoed: dict[str, Raw], service: Service
    ) -> None:
        self._request = request
        self._service = service
        self._body: Json = {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "status": "in_progress",
            "output": [],
            "store": False,
            **dict.fromkeys(("error", "incomplete_details", "usage")),
            **echoed,
        }

    def whole(self) -> Json:
        deque(self._events(), maxlen=0)
        return self._body

    def numbered_events(self) -> Iterator[Event]:
        number = 0
        try:
            for event in self._events():
                yield event._replace(data=event.data | {"sequence_number": number})
                number += 1
        except Edge0Error as error:
            if not number:
                raise
            # The SDK raises at the field `error`, and other clients read the rest.
            told = openai.error_body(as_http_error(error))
            yield Event(
                told["error"] | told | {"type": "error", "sequence_number": number}, "error"
            )
            failure = {"code": "server_error", "message": told["error"]["message"]}
            failed = self._body | {"status": "failed", "error": failure}
            yield named("response.failed", response=failed, sequence_number=number + 1)

    def _events(self) -> Iterator[Event]:
        turn = self._service.turn(self._request)
        yield named("response.created", response=self._body)
        yield named("response.in_progress", response=self._body)
        for index, (first, pieces) in enumerate(turn.blocks()):
            if first.call:
                item = yield from _call_events(index, first.call)
            elif first.kind == REASONING:
                item = yield from _reasoning_events(index, pieces)
            else:
                item = yield from _message_events(index, pieces, Logprobs(self._service.hold))
            if is_cut(turn.result) and not first.call:
                item["status"] = "incomplete"
            self._body["output"].append(item)
            yield named("response.output_item.done", output_index=index, item=item)
        result = turn.result
        self._service.hold(result.ByteSize())
        self._body |= {"model": result.model, "status": "completed", "usage": self._usage(result)}
        if is_cut(result):
            details = {"reason": "max_output_tokens"}
            self._body |= {"status": "incomplete", "incomplete_details": details}
        yield named(f"response.{self._body['status']}", response=self._body)

    def _usage(self, result: pb.GenerationResult) -> Json:
        """A result does not say how many of its tokens were reasoning, so that is tokenized."""
        thought = 0
        if result.reasoning:
            request = pb.TokenizeRequest(model=result.model, text=result.reasoning)
            with suppress(Edge0Error):  # no reason to lose the answer
                reply = self._service.ask(
                    "Tokenize", request.SerializeToString(), pb.TokenizeResponse
                )
                thought = min(len(reply.tokens), result.generated_tokens)
        return {
            "input_tokens": result.input_tokens,
            "input_tokens_details": {
                "cached_tokens": result.reused_tokens,
                "cache_write_tokens": 0,
            },
            "output_tokens": result.generated_tokens,
            "output_tokens_details": {"reasoning_tokens": thought},
            "total_tokens": result.input_tokens + result.generated_tokens,
        }


def _call_events(index: int, call: pb.ToolCall) -> _ItemEvents:
    item = {"type": "function_call", "id": new_id("fc_"), "call_id": call.id, "name": call.name}
    place, text = {"item_id": item["id"], "output_index": index}, call.arguments_json
    yield _added(index, item | {"arguments": ""})
    yield named("response.function_call_arguments.delta", **place, delta=text)
    yield named("response.function_call_arguments.done", **place, name=call.name, arguments=text)
    return item | {"arguments": text, "status": "completed"}


def _reasoning_events(index: int, pieces: Iterator[Piece]) -> _ItemEvents:
    item: Json = {"type": "reasoning", "id": new_id("rs_"), "summary": []}
    return _text_events(index, item, {"type": "reasoning_text"}, pieces, None)


def _message_events(index: int, pieces: Iterator[Piece], logprobs: Logprobs) -> _ItemEvents:
    item: Json = {"type": "message", "id": new_id("msg_"), "role": "assistant"}
    part = {
        "type": "output_text",
        "annotations": [],
        "logprobs": Mapped(openai.logprob_entry, logprobs),
    }
    return _text_events(index, item, part, pieces, logprobs)


def _text_events(
    index: int, item: Json, part: Json, pieces: Iterator[Piece], logprobs: Logprobs | None
) -> _ItemEvents:
    place = {"item_id": item["id"], "output_index": index, "content_index": 0}
    yield _added(index, item | {"content": []})
    yield named("response.content_part.added", **place, part=part | {"text": ""})
    texts = []
    for piece in pieces:
        texts.append(piece.text)
        if logprobs:
            logprobs.extend(piece.logprobs)
        listed = list(map(openai.logprob_entry, piece.logprobs))
        yield named(f"response.{part['type']}.delta", **place, delta=piece.text, logprobs=listed)
    part["text"] = "".join(texts)
    listed = part.get("logprobs", [])
    yield named(f"response.{part['type']}.done", **place, text=part["text"], logprobs=listed)
    yield named("response.content_part.done", **place, part=part)
    return item | {"content": [part], "status": "completed"}


def _added(index: int, item: Json) -> Event:
    item = item | {"status": "in_progress"}
    return named("response.output_item.added", output_index=index, item=item)
