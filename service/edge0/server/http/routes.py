"""Which dialect answers which path."""

from collections.abc import Callable
from http import HTTPStatus
from typing import NamedTuple

from edge0.server.http.dialects import (
    chat_completions,
    completions,
    embeddings,
    messages,
    rerank,
    responses,
)
from edge0.server.http.problems import HttpError
from edge0.server.http.service import Service
from edge0.server.http.writing import Reply

HEALTH, MODELS, MESSAGES = "/health", "/v1/models", "/v1/messages"


class Route(NamedTuple):
    """`translate` runs while no other request is parsed. Its reply keeps only bytes of the body."""

    translate: Callable[[bytes, Service], Reply]
    is_turn: bool = False


POSTS = {
    "/v1/chat/completions": Route(chat_completions.translate, is_turn=True),
    "/v1/completions": Route(completions.translate, is_turn=True),
    "/v1/responses": Route(responses.translate, is_turn=True),
    MESSAGES: Route(messages.translate, is_turn=True),
    f"{MESSAGES}/count_tokens": Route(messages.count_tokens),
    "/v1/embeddings": Route(embeddings.translate),
    "/v1/rerank": Route(rerank.translate),
}


def method_of(path: str) -> str:
    if path in POSTS:
        return "POST"
    if path in (HEALTH, MODELS) or path.startswith(f"{MODELS}/"):
        return "GET"
    paths = ", ".join([*POSTS, MODELS, HEALTH])
    raise HttpError(HTTPStatus.NOT_FOUND, "not_found", f"there is no such path; use {paths}")
