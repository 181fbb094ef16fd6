"""A conversation that holds its own history."""

import dataclasses
import json
import secrets
from collections.abc import Iterable
from typing import Self, TypeVar, Unpack

from edge0_client import edge0_pb2 as pb
from edge0_client.choices import check_choices, probabilities
from edge0_client.errors import Edge0Error, InvalidArgumentError, ParseError, is_too_long
from edge0_client.link import Link
from edge0_client.options import (
    M,
    ToolLike,
    TurnOptions,
    build,
    chat_input,
    generation_overrides,
    texts_of,
    with_defaults,
)
from edge0_client.session import Session
from edge0_client.shapes import Shape
from edge0_client.tools import Toolbox
from edge0_client.trimming import surplus, without
from edge0_client.turn import AsyncTurn

T = TypeVar("T")

CONVERSATION_HEADER = "edge0-conversation"
_MAX_TOOL_ROUNDS = 8
_ASK_FOR_JSON = "Answer with JSON that fits this schema:"
_TOO_LONG = "Error: the result is too long for the context."


class AsyncChat:
    """Sends `messages` on each turn, and appends the reply as returned, so that it is reused.

    A turn that fails leaves `messages` as they were, but for tool results that are too long to
    send. The list is the caller's to edit. With `trim`, a full context drops the oldest exchanges.
    """

    def __init__(
        self,
        link: Link,
        system: str | None,
        model: str,
        tools: Iterable[ToolLike],
        messages: Iterable[pb.TextMessage],
        session: bool,
        defaults: TurnOptions,
    ) -> None:
        self.messages = [*_said(pb.ROLE_SYSTEM, system), *messages]
        header = (CONVERSATION_HEADER, secrets.token_hex(16))  # a balancer hashes it
        self._link = dataclasses.replace(link, metadata=(header,))
        self._model = model
        self._tools = Toolbox(tools)
        self._session = Session(self._link, model, session)
        self._defaults = defaults
        self._date = ""  # the prompt keeps the first turn's date, past midnight and on any replica
        self._turn: AsyncTurn | None = None
        self._answers = 0  # that have joined the history

    def stream(self, text: str | None = None, **options: Unpack[TurnOptions]) -> AsyncTurn:
        """One turn, which stops any earlier one. Without `text`, it answers the history."""
        options = with_defaults(options, self._defaults)
        question = _said(pb.ROLE_USER, text)
        dropped: set[int] = set()

        async def prepare(turn: AsyncTurn) -> pb.GenerateRequest:
            nonlocal dropped
            if self._turn and self._turn is not turn:
                await self._turn.close()
            self._turn = turn
            messages = self.messages + question
            dropped = await self._surplus(messages, options)
            return self._request(pb.GenerateRequest, without(messages, dropped), options)

        def record(end: pb.GenerationResult | Edge0Error) -> None:
            if not isinstance(end, Edge0Error):
                self._record(question, end, dropped, options.get("continue_final_message", False))
            elif not question and is_too_long(end):
                self._drop_results()

        return AsyncTurn(self._link, self._session, options, prepare, record)

    async def send(
        self, text: str | None = None, **options: Unpack[TurnOptions]
    ) -> pb.GenerationResult:
        """The whole answer, after running the Python functions that the model calls."""
        rounds = (self._defaults | options).get("max_tool_rounds", _MAX_TOOL_ROUNDS)
        while True:
            async with self.stream(text, **options) as turn:
                result = await turn.finish()
            if rounds <= 0 or not await self.run_tools(result) or turn.cancel_requested:
                return result
            text, rounds = None, rounds - 1
            options["tool_choice"] = "automatic" if rounds else "none"
            options["continue_final_message"] = False

    async def parse(self, text: str | None, into: type[T], **options: Unpack[TurnOptions]) -> T:
        """The answer as a dataclass, a Pydantic model or another type that JSON can hold."""
        shape = Shape.of(into)
        options["json_schema"] = shape.schema
        try:
            result = await self._send_with_schema(text, shape, options)
        except InvalidArgumentError as error:
            if error.result is None or error.field != "json_schema":
                raise
            raise ParseError(error.message, result=error.result) from error
        try:
            value: T = shape.loads(result.text)
        except ValueError as error:
            ending = pb.StopReason.Name(result.stop_reason)
            raise ParseError(
                f"the answer, which ended with {ending}, does not fit: {error}", result=result
            ) from error
        return value

    async def score(
        self, text: str | None, continuations: Iterable[str], **options: Unpack[TurnOptions]
    ) -> pb.ScoreResponse:
        """How likely the answer is to begin with each continuation. The history does not change."""
        options = with_defaults(options, self._defaults | TurnOptions(thinking=False))
        request = self._request(
            pb.ScoreRequest,
            await self._asking(text, options),
            options,
            continuations=texts_of("continuations", continuations),
            wait=self._link.wait,
        )
        return await self._link.ask(request, pb.ScoreResponse, options.get("timeout"))

    async def choose(
        self, text: str | None, options: Iterable[str], **settings: Unpack[TurnOptions]
    ) -> dict[str, float]:
        """Each option's probability of being the answer. They sum to 1. See `score`."""
        choices = texts_of("options", options)
        check_choices(choices)
        response = await self.score(text, choices, **settings)
        return dict(zip(choices, probabilities(response.scores), strict=True))

    async def run_tools(self, result: pb.GenerationResult) -> bool:
        """Runs a turn's calls of Python functions. True if all are answered, for another turn."""
        if result.stop_reason != pb.STOP_REASON_TOOL_CALLS:
            return False
        calls = [call for call in result.tool_calls if self._tools.answers(call)]
        for call in calls:
            self.add_tool_result(call, await self._tools.run(call, self._link.transport))
        return len(calls) == len(result.tool_calls)

    def add_tool_result(self, call: pb.ToolCall, content: str) -> None:
        """Answers a call of a tool that the caller runs itself."""
        self.messages.append(_result(call.id, content))

    async def count_tokens(
        self, text: str | None = None, **options: Unpack[TurnOptions]
    ) -> pb.CountTokensResponse:
        """The size of the turn that `send` would run, and how much of it would be reused."""
        request = self._request(pb.CountTokensRequest, await self._asking(text, options), options)

        async def count() -> pb.CountTokensResponse:
            async with self._session.use() as request.session:
                return await self._link.call(request, pb.CountTokensResponse)

        return await self._link.recovering(count)

    async def render(
        self, text: str | None = None, **options: Unpack[TurnOptions]
    ) -> pb.RenderPromptResponse:
        """The prompt that the model would see."""
        request = self._request(pb.RenderPromptRequest, await self._asking(text, options), options)
        return await self._link.call(request, pb.RenderPromptResponse)

    async def stop(self) -> None:
        """Cancels the running turn, if any, from any task or thread."""
        if self._turn:
            await self._turn.cancel()

    async def reset(self) -> None:
        """Forgets everything but the system message."""
        await self.close()
        self.messages[:] = [m for m in self.messages[:1] if m.role == pb.ROLE_SYSTEM]
        self._date = ""

    async def close(self) -> None:
        """Stops the running turn, and releases the session."""
        if self._turn:
            await self._turn.close()
        await self._session.release()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _send_with_schema(
        self, text: str | None, shape: Shape, options: TurnOptions
    ) -> pb.GenerationResult:
        """A model cannot fill keys that it does not know.

        The schema goes before the question, where chats that ask for the same type can reuse it.
        """
        request = f"{_ASK_FOR_JSON}\n{json.dumps(shape.schema, ensure_ascii=False)}"
        if text is not None or not self.messages or self.messages[-1].role != pb.ROLE_USER:
            return await self.send(f"{request}\n\n{text}" if text else request, **options)
        question = self.messages.pop()  # many templates refuse two in a row
        answered = self._answers
        try:
            return await self.send(f"{request}\n\n{question.content}", **options)
        finally:
            if self._answers == answered:
                self.messages.append(question)

    async def _asking(self, text: str | None, options: TurnOptions) -> list[pb.TextMessage]:
        """The messages that a turn would send."""
        messages = self.messages + _said(pb.ROLE_USER, text)
        dropped = await self._link.recovering(lambda: self._surplus(messages, options))
        return without(messages, dropped)

    async def _surplus(self, messages: list[pb.TextMessage], options: TurnOptions) -> set[int]:
        async def count(kept: list[pb.TextMessage]) -> pb.CountTokensResponse:
            request = self._request(pb.CountTokensRequest, kept, options)
            return await self._link.call(request, pb.CountTokensResponse)

        given = self._defaults | options
        if not given.get("trim"):
            return set()
        return await surplus(messages, count, given.get("max_tokens"))

    def _request(
        self, kind: type[M], messages: list[pb.TextMessage], options: TurnOptions, **more: object
    ) -> M:
        options = with_defaults(
            options, TurnOptions(template_date=self._date or None) | self._defaults
        )
        conversation = chat_input(messages, self._tools.definitions, options)
        overrides = generation_overrides(options)
        return build(kind, model=self._model, input=conversation, overrides=overrides, **more)

    def _record(
        self,
        question: list[pb.TextMessage],
        result: pb.GenerationResult,
        dropped: set[int],
        continues: bool,
    ) -> None:
        if result.stop_reason == pb.STOP_REASON_CANCELLED and not result.text:
            return  # many templates refuse an empty reply, or two questions in a row
        awaits_results = result.stop_reason == pb.STOP_REASON_TOOL_CALLS
        reply = pb.TextMessage(
            role=pb.ROLE_ASSISTANT,
            content=result.text,
            reasoning_content=result.reasoning,
            tool_calls=result.tool_calls if awaits_results else (),
        )
        if continues:
            begun = self.messages.pop()
            reply.content = begun.content + reply.content
            reply.reasoning_content = begun.reasoning_content + reply.reasoning_content
        self.messages[:] = [*without(self.messages, dropped), *question, reply]
        self._answers += 1
        self._date = self._date or result.configuration.template_date

    def _drop_results(self) -> None:
        """Tool results that the server cannot take would fail every later turn too."""
        for at, message in reversed(list(enumerate(self.messages))):
            if message.role != pb.ROLE_TOOL:
                break
            if len(message.content) > len(_TOO_LONG):
                self.messages[at] = _result(message.tool_call_id, _TOO_LONG)


def _result(call_id: str, content: str) -> pb.TextMessage:
    return build(pb.TextMessage, role=pb.ROLE_TOOL, content=content, tool_call_id=call_id)


def _said(role: pb.Role.ValueType, text: str | None) -> list[pb.TextMessage]:
    return [] if text is None else [build(pb.TextMessage, role=role, content=text)]
