"""What cannot be honoured is refused, and no body is a fault of the server's."""

import copy
import json
import random
import socket

import pytest

from edge0.server.http.reading import MAX_PARTS
from tests.http.clients import CHAT, DEVICE, HI, JSON

RESPONSES, MESSAGES, COMPLETIONS = "/v1/responses", "/v1/messages", "/v1/completions"
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
SETTINGS = {"temperature": 0.5, "seed": 1, "top_k": 3, "logit_bias": {"1": 1}, "stream": False}
VALID = {
    CHAT: SETTINGS
    | {
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
            {"role": "assistant", "content": None, "tool_calls": [CALL]},
            {"role": "tool", "content": "1", "tool_call_id": "c"},
        ],
        "tools": [{"type": "function", "function": {"name": "f", "parameters": DEVICE}}],
        "response_format": {"type": "json_schema", "json_schema": {"schema": DEVICE}},
        "chat_template_kwargs": {"enable_thinking": False, "tone": "dry"},
        "max_tokens": 2,
        "n": 1,
        "stop": ["x"],
        "logprobs": True,
        "top_logprobs": 1,
    },
    RESPONSES: {
        "input": [
            *HI,
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]},
            {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c", "output": "1"},
        ],
        "tools": [{"type": "function", "name": "f", "parameters": DEVICE}],
        "instructions": "Be brief.",
        "max_output_tokens": 2,
        "reasoning": {"effort": "low"},
        "text": {"format": {"type": "json_object"}},
        "stream": True,
        "background": False,
    },
    MESSAGES: {
        "messages": [
            *HI,
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {}}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c"}]},
        ],
        "tools": [{"name": "f", "input_schema": DEVICE}],
        "max_tokens": 2,
        "thinking": {"type": "adaptive"},
        "tool_choice": {"type": "auto"},
    },
    COMPLETIONS: SETTINGS | {"prompt": [[1, 2], "a"], "echo": True, "logprobs": 1, "max_tokens": 2},
}
ODD = [None, True, 0, -1, 2**31, 2**70, 1e308, "", "é\0", "\ud800", [], [None], {}, {"type": "x"}]


def saying(part):
    return [{"role": "user", "content": [part]}]


UNHONOURED = [
    (CHAT, {"messages": saying({"type": "image_url", "image_url": {"url": "x"}})}, "image_url"),
    (CHAT, {"messages": [*HI, {"role": "assistant", "audio": {"id": "a"}}]}, "audio"),
    (CHAT, {"modalities": ["text", "audio"]}, "modalities"),
    (CHAT, {"functions": [{"name": "f"}]}, "functions"),
    (CHAT, {"tools": [{"type": "custom", "custom": {"name": "f"}}]}, "custom"),
    (CHAT, {"web_search_options": {}}, "web_search_options"),
    (CHAT, {"mirostat": 2}, "mirostat"),
    (CHAT, {"regex": "a"}, "only one of json_schema and regex"),
    (CHAT, {"response_format": {"type": "json_schema"}}, "no schema"),
    (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id"),
    (RESPONSES, {"conversation": "conv_1"}, "conversation"),
    (RESPONSES, {"background": True}, "background"),
    (RESPONSES, {"input": [{"type": "item_reference", "id": "msg_1"}]}, "item_reference"),
    (RESPONSES, {"input": saying({"type": "input_image", "image_url": "x"})}, "input_image"),
    (RESPONSES, {"tools": [{"type": "web_search"}]}, "web_search"),
    (MESSAGES, {"messages": saying({"type": "image", "source": {}})}, "image"),
    (MESSAGES, {"tools": [{"type": "bash_20250124", "name": "bash"}]}, "bash_20250124"),
    (MESSAGES, {"mcp_servers": [{}]}, "mcp_servers"),
    (COMPLETIONS, {"suffix": "end"}, "suffix"),
    (COMPLETIONS, {"best_of": 2}, "best_of"),
]


def test_what_would_change_the_answer_is_refused_by_name(start, thinker):
    clients = start(thinker)
    for path, fields, words in UNHONOURED:
        answer = clients.send(path, VALID[path] | fields)
        assert answer.status == 400, fields
        assert words in answer.json["error"]["message"]
    totals = clients.grpc.Status().totals
    assert (totals.turns, totals.refusals) == (0, len(UNHONOURED))


def test_bytes_that_are_no_request_are_refused(start, greeter):
    clients = start(greeter)
    good = json.dumps(VALID[CHAT]).encode()
    for data in (
        *(b"", b"[]", b"null", good[:-1], good + b"x", good.decode().encode("utf-16")),
        *(good.replace(word, b"\xff") for word in (b"Hi", b"device", b"dry", b"seed")),
        good.replace(b"0.5", b"NaN"),
        b'{"metadata": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
        b'{"metadata": [' + b"0," * MAX_PARTS + b"0]}",
        json.dumps({"x" * 10**6: 1}).encode(),
    ):
        answer = clients.send(CHAT, data)
        assert answer.status == 400, data[:100]
        assert len(answer.data) < 1200


def places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize("path", VALID)
def test_no_change_to_a_request_is_a_fault(start, thinker, path):
    clients, draw = start(thinker, context=1024), random.Random(0)
    assert clients.send(path, VALID[path]).status == 200
    for _ in range(120):
        body = copy.deepcopy(VALID[path])
        owner, key = draw.choice(list(places(body)))
        owner[key] = draw.choice(ODD)
        if draw.random() < 0.1:
            del owner[key]
        answer = clients.send(path, body)
        assert answer.status in (200, 400), body
        assert b"backend_error" not in answer.data, body


def test_a_path_or_method_that_is_none_is_named(start):
    clients = start()
    assert CHAT in clients.send("/chat/completions", {}).json["error"]["message"]
    assert clients.send(CHAT).status == clients.send("/health", {}).status == 405


def test_a_body_past_the_limit_is_refused_however_it_is_sent(start, greeter):
    clients = start(greeter, max_request_bytes=1000)
    fitting = json.dumps({"messages": HI}).encode().ljust(1000)
    for data, status in ((fitting, 200), (fitting + b" ", 413), (fitting * 9000, 413)):
        assert clients.send(CHAT, data).status == status
        assert clients.send(CHAT, iter([data[:600], data[600:]])).status == status  # chunked


@pytest.mark.parametrize(("length", "status"), [(2, b"100"), (10**12, b"413")])
def test_a_sender_that_asks_first_is_told(start, length, status):
    address = start().server.http.address
    headers = JSON | {"Host": address, "Expect": "100-continue", "Content-Length": length}
    lines = [f"POST {CHAT} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    with socket.create_connection((address.host, address.port), 60) as connection:
        connection.sendall("\r\n".join([*lines, "", ""]).encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 " + status)


def test_a_reply_that_outgrows_its_memory_is_refused(start, endless):
    clients = start(endless)
    clients.server._intake.holdings.large_limit_bytes = 100_000
    answer = clients.send(CHAT, {"messages": HI, "logprobs": True, "top_logprobs": 20})
    assert (answer.status, "ask for less" in answer.json["error"]["message"]) == (400, True)
    clients.grpc.wait_for_load(running=0)
