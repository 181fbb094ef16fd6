"""OpenAI's /v1/embeddings."""

import base64
import struct
from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Literal

from edge0.errors import UnsupportedError
from edge0.server.http.dialects import openai
from edge0.server.http.reading import Body, read
from edge0.server.http.service import Service
from edge0.server.http.writing import Json, Reply
from edge0_client import edge0_pb2 as pb


class Request(Body, kw_only=True):
    harmless: ClassVar = openai.HARMLESS

    input: str | list[str | int | list[int]]
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None
    truncate: bool = False


def translate(body: bytes, service: Service) -> Reply:
    request = read(body, Request)
    given = [request.input] if isinstance(request.input, str) else request.input
    texts = [each for each in given if isinstance(each, str)]
    if len(texts) < len(given):
        raise UnsupportedError(
            "input must be text, since a client's tokens are not this model's; in LangChain, set "
            "check_embedding_ctx_length=False",
            "input",
        )
    proto = pb.EmbedRequest(model=request.model, texts=texts, truncate=request.truncate, wait=True)
    request.input = []
    return partial(_embeddings, proto.SerializeToString(), request, service)


def _embeddings(data: bytes, request: Request, service: Service) -> Json:
    reply = service.ask("Embed", data, pb.EmbedResponse)
    service.hold(reply.ByteSize())
    for size in {len(each.values) for each in reply.embeddings}:
        if request.dimensions not in (None, size):
            raise UnsupportedError(f"dimensions can only be {size} for this model", "dimensions")
    encode = _base64 if request.encoding_format == "base64" else list
    return {
        "object": "list",
        "model": request.model,
        "data": (
            {"object": "embedding", "index": index, "embedding": encode(each.values)}
            for index, each in enumerate(reply.embeddings)
        ),
        "usage": {"prompt_tokens": reply.input_tokens, "total_tokens": reply.input_tokens},
    }


def _base64(values: Sequence[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(values)}f", *values)).decode()
