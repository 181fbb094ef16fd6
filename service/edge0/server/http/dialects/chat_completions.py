"""OpenAI's /v1/chat/completions."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import ClassVar, Literal

from msgspec import Raw, Struct

from edge0.server.http.dialects import openai
from edge0.server.http.dialects.settings import Chatting, HasText, joined
from edge0.server.http.reading import NULL, Int32, Several, read
from edge0.server.http.service import Service
from edge0.server.http.turn import ANSWER, REASONING, Logprobs, Piece, Turn
from edge0.server.http.writing import Event, Json, Reply
from edge0_client import edge0_pb2 as pb


class Part(HasText):
    type: Literal["text"]


class Invocation(Struct):
    name: str
    arguments: str = ""


class Call(Struct):
    function: Invocation
    id: str | None = None
    type: Literal["function"] | None = None

    def proto(self) -> pb.ToolCall:
        name, arguments = self.function.name, self.function.arguments
        return pb.ToolCall(id=self.id or "", name=name, arguments_json=arguments)


class Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: Several[Call] | None = None
    tool_call_id: str | None = None
    audio: None = None
    function_call: None = None

    def proto(self) -> pb.TextMessage:
        return pb.TextMessage(
            role=openai.ROLES[self.role],
            content=joined(self.content) or self.refusal or "",
            reasoning_content=self.reasoning_content or self.reasoning or "",
            tool_calls=[call.proto() for call in self.tool_calls or ()],
            tool_call_id=self.tool_call_id or "",
        )


class Tool(Struct):
    function: openai.Function
    type: Literal["function"] = "function"


class Schema(Struct, frozen=True):
    schema: Raw = NULL


class Format(Schema, kw_only=True, frozen=True):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: Schema | None = None


class Request(Chatting, kw_only=True):
    harmless: ClassVar = openai.HARMLESS | {"prediction"}
    neutral: ClassVar = {"modalities": ["text"], "verbosity": "medium"}

    messages: Several[Message]
    tools: Several[Tool] = ()
    tool_choice: openai.Mode | Tool = "auto"
    parallel_tool_calls: bool | None = None
    continue_final_message: bool = False
    response_format: Format = Format(type="text")
    reasoning_effort: str | None = None
    max_tokens: Int32 | None = None
    max_completion_tokens: Int32 | None = None
    stop: str | Sequence[str] = ()
    logprobs: bool = False
    top_logprobs: Int32 | None = None
    n: openai.Choices = 1
    stream_options: openai.StreamOptions = openai.StreamOptions()

    def proto(self) -> pb.GenerateRequest:
        choice, form, limit = self.tool_choice, self.response_format, self.max_completion_tokens
        chat = pb.ChatInput(
            messages=[message.proto() for message in self.messages],
            tools=[tool.function.proto() for tool in self.tools],
            tool_choice=openai.tool_choice(choice.function if isinstance(choice, Tool) else choice),
            parallel_tool_calls=self.parallel_tool_calls,
            continue_final_message=self.continue_final_message,
        )
        return self.generate_request(
            chat,
            max_tokens=self.max_tokens if limit is None else limit,
            stop=openai.stops(self.stop),
            logprobs=self.logprobs,
            top_logprobs=self.top_logprobs,
            json_schema=openai.answer_schema(form.type, (form.json_schema or form).schema),
            **openai.reasoning(self.reasoning_effort),
        )


def translate(body: bytes, service: Service) -> Reply:
    request = read(body, Request)
    data = request.proto().SerializeToString()
    if request.n > 1:
        service.hold(len(data))
    turns = (service.turn(data + each) for each in openai.reseedings(request.seed, request.n))
    heading = openai.heading("chatcmpl-", request.model)
    if request.stream:
        with_usage = request.stream_options.include_usage
        return _chunks(turns, heading | {"object": "chat.completion.chunk"}, with_usage)
    with_logprobs = request.logprobs or bool(request.top_logprobs)
    return partial(_completion, turns, heading, with_logprobs, service)


def _completion(
    turns: Iterator[Turn], heading: Json, with_logprobs: bool, service: Service
) -> Json:
    choices, usage = [], openai.Usage()
    for index, turn in enumerate(turns):
        logprobs = Logprobs(service.hold)
        result = turn.finish(logprobs)
        service.hold(result.ByteSize())
        usage.add(result, is_new_prompt=index == 0)
        message: Json = {"role": "assistant", "content": result.text, "refusal": None}
        if result.reasoning:
            message["reasoning_content"] = result.reasoning
        if result.tool_calls:
            calls = list(map(_call, result.tool_calls))
            message |= {"content": result.text or None, "tool_calls": calls}
        reason = openai.finish_reason(result)
        choices.append(_choice(index, logprobs if with_logprobs else None, reason, message=message))
    about = {"object": "chat.completion", "model": result.model}
    return heading | about | {"choices": choices, "usage": usage.json()}


def _chunks(turns: Iterator[Turn], heading: Json, with_usage: bool | None) -> Iterator[Event]:
    def chunk(choice: Json) -> Event:
        return Event(heading | {"choices": [choice]})

    usage = openai.Usage()
    for index, turn in enumerate(turns):
        yield chunk(_choice(index, delta={"role": "assistant", "content": ""}))
        calls = 0
        for piece in turn.pieces():
            yield chunk(_choice(index, piece.logprobs, delta=_delta(piece, calls)))
            calls += piece.call is not None
        yield chunk(_choice(index, reason=openai.finish_reason(turn.result), delta={}))
        usage.add(turn.result, is_new_prompt=index == 0)
    if with_usage:
        yield Event(heading | {"choices": [], "usage": usage.json()})
    yield openai.DONE


def _choice(
    index: int,
    logprobs: Iterable[pb.TokenLogprob] | None = None,
    reason: str | None = None,
    **output: Json,
) -> Json:
    listed = {"content": map(openai.logprob_entry, logprobs), "refusal": None} if logprobs else None
    return {"index": index, **output, "logprobs": listed, "finish_reason": reason}


def _delta(piece: Piece, earlier_calls: int) -> Json:
    if piece.call:
        return {"tool_calls": [{"index": earlier_calls} | _call(piece.call)]}
    names: dict[int | None, str] = {ANSWER: "content", REASONING: "reasoning_content"}
    return {names[piece.kind]: piece.text} if piece.kind else {}


def _call(call: pb.ToolCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments_json}
    return {"id": call.id, "type": "function", "function": function}
