"""/v1/rerank, as llama-server has it."""

from functools import partial
from typing import Annotated, ClassVar

from msgspec import Meta

from edge0.server.http.reading import Body, read
from edge0.server.http.service import Service
from edge0.server.http.writing import Json, Reply
from edge0_client import edge0_pb2 as pb


class Request(Body, kw_only=True):
    neutral: ClassVar = {"return_documents": False}

    query: str
    documents: list[str]
    top_n: Annotated[int, Meta(ge=0)] | None = None
    truncate: bool = False


def translate(body: bytes, service: Service) -> Reply:
    request = read(body, Request)
    data = pb.RerankRequest(
        model=request.model,
        query=request.query,
        documents=request.documents,
        truncate=request.truncate,
        wait=True,
    ).SerializeToString()
    return partial(_ranking, data, request.model, request.top_n, service)


def _ranking(data: bytes, model: str, top_n: int | None, service: Service) -> Json:
    reply = service.ask("Rerank", data, pb.RerankResponse)
    scores = reply.scores
    best = sorted(range(len(scores)), key=lambda index: -scores[index])[:top_n]
    return {
        "object": "list",
        "model": model,
        "results": ({"index": index, "relevance_score": scores[index]} for index in best),
        "usage": {"prompt_tokens": reply.input_tokens, "total_tokens": reply.input_tokens},
    }
