"""Requests of every shape that takes memory, as bytes: some would take the sender long to build."""

import itertools
import json
import random
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import grpc

from edge0.server.health import EDGE0_SERVICE
from edge0.server.options import MAX_REQUEST_BYTES
from edge0_client import edge0_pb2 as pb

Raw = tuple[str, bytes]  # a method, and its request

NEAR_LIMIT = MAX_REQUEST_BYTES - 1000
SIZES = (100, 100, 3000, 117_000, 250_000, 1 << 20, NEAR_LIMIT, 5 << 20)


def chat(text: str) -> dict[str, Any]:
    return {"messages": [{"role": "ROLE_USER", "content": text}]}


def generate(text: str = "Hi", **fields: Any) -> Raw:
    fields = {"input": chat(text), "wait": True, "overrides": {"max_tokens": 2}} | fields
    return "Generate", pb.GenerateRequest(**fields).SerializeToString()


def words(size: int) -> str:
    draw = random.Random(0)
    vocabulary = ["".join(draw.choices("etaoinshrdlu", k=draw.randint(2, 9))) for _ in range(999)]
    return " ".join(draw.choices(vocabulary, k=size // 5))[:size]


def html_with_an_emoji(size: int) -> str:
    """One such character makes Python keep each of the others in four bytes."""
    return ("<p class='x'>a & b</p>" * (size // 20))[: size - 4] + "🦀"


def tools(count: int, properties: int) -> list[dict[str, str]]:
    schema = {"properties": {f"p{number}": {"type": "string"} for number in range(properties)}}
    text = json.dumps(schema, separators=(",", ":"))
    return [{"name": f"t{number}", "parameters_json": text} for number in range(count)]


def empty_messages(size: int) -> Raw:
    """Repeating a message's bytes merges it with itself."""
    some = pb.GenerateRequest(input={"messages": [{}] * 10_000}).SerializeToString()
    return "Generate", some * (size // len(some))


def large_enum(size: int) -> Raw:
    schema = json.dumps({"enum": [f"value {number:06}" for number in range(size // 16)]})
    return generate(overrides={"max_tokens": 2, "json_schema": schema})


def unary(method: str, **fields: Any) -> Raw:
    return method, getattr(pb, f"{method}Request")(**fields).SerializeToString()


SHAPES: dict[str, Callable[[int], Raw]] = {
    "html": lambda size: generate(html_with_an_emoji(size)),
    "words": lambda size: generate(words(size)),
    "emoji": lambda size: generate("🦀" * (size // 4)),
    "empty messages": empty_messages,
    "enum": large_enum,
    "tools": lambda size: generate(input=chat("Hi") | {"tools": tools(128, size // 128 // 26)}),
    "counted tools": lambda size: unary(
        "CountTokens", input=chat("Hi") | {"tools": tools(128, size // 128 // 26)}
    ),
    "counted html": lambda size: unary("CountTokens", input=chat(html_with_an_emoji(size))),
    "rendered words": lambda size: unary("RenderPrompt", input=chat(words(size))),
    "tokenized words": lambda size: unary("Tokenize", text=words(size)),
    "tokens": lambda size: unary("Detokenize", tokens=[100] * size),
    "biases": lambda size: generate(
        overrides={"max_tokens": 2, "logit_bias": dict.fromkeys(range(size // 12), 1)}
    ),
    "long name": lambda size: unary("Cancel", cancel_token="x" * size),
    "noise": lambda size: ("Generate", random.Random(size).randbytes(size)),
}


@cache
def request(shape: str, size: int) -> Raw:
    return SHAPES[shape](size)


def send(channel: grpc.Channel, method: str, data: bytes, timeout: float = 100) -> str:
    """The outcome: OK, a refusal's category, or the status of what gRPC ended itself."""
    try:
        list(channel.unary_stream(f"/{EDGE0_SERVICE}/{method}")(data, timeout=timeout))
    except grpc.RpcError as failed:
        detail = dict(failed.trailing_metadata() or ()).get("edge0-error-bin")
        if not isinstance(detail, bytes):
            return failed.code().name
        category = pb.Error.FromString(detail).category
        return pb.ErrorCategory.Name(category).removeprefix("ERROR_CATEGORY_")
    return "OK"


def mixed_calls(address: str, seed: int, count: int) -> Counter[str]:
    """Counts the outcomes of one caller's requests. Some of them give up early."""
    draw, outcomes = random.Random(seed), Counter[str]()
    own_connection = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(address, own_connection) as channel:
        for _ in range(count):
            shape, size = draw.choice(list(SHAPES)), draw.choice(SIZES)
            timeout = draw.choice([0.3, 3, 10])
            outcomes[send(channel, *request(shape, size), timeout=timeout)] += 1
    return outcomes


def flood(address: str, seeds: range, count: int) -> Counter[str]:
    """A caller for each seed, all at once."""
    for shape, size in itertools.product(SHAPES, SIZES):
        request(shape, size)  # made beforehand, so that the callers only send
    with ThreadPoolExecutor(len(seeds)) as callers:
        return sum(callers.map(lambda seed: mixed_calls(address, seed, count), seeds), Counter())
