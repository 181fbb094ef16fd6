"""/v1/models, with the fields of both OpenAI and Anthropic."""

import reprlib

from edge0.errors import InvalidArgumentError
from edge0.server.http.service import Service
from edge0.server.http.writing import Json


def listing(service: Service, with_unloaded: bool) -> Json:
    """The models that a request may name."""
    status = service.status()
    contexts: dict[str, int | None] = {model.name: model.context for model in status.models}
    if with_unloaded:
        contexts |= {name: None for name in status.available_models if name not in contexts}
    started = status.instance.started
    models = [
        {
            "id": name,
            "object": "model",
            "created": started.seconds,
            "owned_by": "edge0",
            "type": "model",
            "display_name": name,
            "created_at": started.ToJsonString(),
            "lifecycle": "active",
            "max_input_tokens": context,
        }
        for name, context in contexts.items()
    ]
    return {"object": "list", "data": models, "has_more": False}


def pick(name: str, listing: Json) -> Json:
    models: list[Json] = listing["data"]
    for model in models:
        if model["id"] == name:
            return model
    raise InvalidArgumentError(f"no model is named {reprlib.repr(name)}; see /v1/models", "model")
