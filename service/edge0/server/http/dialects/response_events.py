"""The reply of /v1/responses: an object, and the events that tell how it grows."""

import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress

from msgspec import Raw

from edge0.errors import Edge0Error
from edge0.server.http.dialects import openai
from edge0.server.http.dialects.settings import new_id
from edge0.server.http.problems import as_http_error
from edge0.server.http.service import Service
from edge0.server.http.turn import REASONING, Logprobs, Piece, is_cut
from edge0.server.http.writing import Event, Json, Mapped, named
from edge0_client import edge0_pb2 as pb

_ItemEvents = Generator[Event, None, Json]  # returns the finished item


class Response:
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
            yield named("error", **told["error"] | told, sequence_number=number)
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
