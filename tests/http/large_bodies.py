"""Bodies of every shape that takes memory."""

import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from benchmarks.large_requests import SIZES, html_with_an_emoji, words
from edge0.server.http.reading import MAX_PARTS
from tests.http.clients import CHAT, Clients, answer_of

RESULT = {"type": "tool_result", "tool_use_id": "a"}


def chat(text="Hi", **fields):
    return {"messages": [{"role": "user", "content": text}], "max_tokens": 2} | fields


def many(item, size, parts):
    """As many as fit both in the size and in the limit on keys and values."""
    return [item] * min(size // (len(json.dumps(item)) + 2), MAX_PARTS // parts - 20)


def tools(size):
    schema = {
        "properties": {f"p{number}": {"type": "string"} for number in range(size // 128 // 32)}
    }
    return [{"type": "function", "name": f"t{n}", "parameters": schema} for n in range(128)]


SHAPES = {
    "html": lambda size: (CHAT, chat(html_with_an_emoji(size - 100))),
    "messages": lambda size: (CHAT, chat(messages=many({"role": "user"}, size, 3))),
    "items": lambda size: ("/v1/responses", {"input": many({}, size, 2)}),
    "results": lambda size: (
        "/v1/messages",
        chat(messages=many({"role": "user", "content": [RESULT] * 100}, size, 510)),
    ),
    "too many items": lambda size: ("/v1/responses", {"input": [{}] * (size // 4)}),
    "fields": lambda size: (CHAT, dict.fromkeys(map(str, range(min(size // 16, 130_000))))),
    "biases": lambda size: (
        CHAT,
        chat(logit_bias=dict.fromkeys(range(min(size // 16, 130_000)), 1)),
    ),
    "tools": lambda size: (
        "/v1/responses",
        {"input": "Hi", "tools": tools(size), "max_output_tokens": 2},
    ),
    "counted": lambda size: ("/v1/messages/count_tokens", chat(html_with_an_emoji(size - 100))),
    "echo": lambda size: (
        "/v1/completions",
        {"prompt": words(size - 100), "echo": True, "logprobs": 20, "max_tokens": 0},
    ),
    "tokens": lambda size: ("/v1/completions", {"prompt": many(300, size, 1), "max_tokens": 2}),
    "texts": lambda size: ("/v1/embeddings", {"input": many("ab", size, 1)}),
}


@cache
def body(shape, size):
    path, fields = SHAPES[shape](size)
    return path, json.dumps(fields, ensure_ascii=False).encode()


def flood(address, seeds, count):
    """Counts the statuses of a caller for each seed, all at once. Some of them give up early."""

    def send(draw):
        request = body(draw.choice(list(SHAPES)), draw.choice(SIZES))
        try:
            with Clients(address).sending(*request) as connection:
                connection.sock.settimeout(draw.choice([0.3, 3, 10]))
                return answer_of(connection).status
        except TimeoutError:
            return "gave up"

    def call(draw):
        return Counter(send(draw) for _ in range(count))

    with ThreadPoolExecutor(len(seeds)) as callers:
        return sum(callers.map(call, map(random.Random, seeds)), Counter())
