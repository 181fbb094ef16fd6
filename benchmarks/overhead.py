"""The same greedy decode through each layer, from bare native steps up to the command line."""

import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection

import psutil

import edge0
from benchmarks import texts
from benchmarks.figures import Figures
from benchmarks.servers import EDGE0, Ours, Request
from benchmarks.servers.base import HOST
from edge0 import native
from edge0_client import Client
from edge0_client import edge0_pb2 as pb

HTTP_SETTINGS = f"--http-listen {HOST}:0"  # for the server of `over_http`

_TOKENS = 96
# The system is busy for a while with the memory that the last round's own models gave back.
_SETTLING_SECONDS = 5
_REQUEST = Request([texts.essay()], _TOKENS)


def by_path(server: Ours) -> Figures:
    time.sleep(_SETTLING_SECONDS)
    rates = {
        "gRPC": server.ask(_REQUEST).decode_rate,
        "SDK": _rate(_sdk(server)),
        "CLI": _rate(_cli(server)),
        "native steps": _rate(_native(server)),
        "in process": _rate(_in_process(server)),
    }
    added = (rates["native steps"] / rates["gRPC"] - 1) * 100
    found = {f"{path}, tokens/s": rate for path, rate in rates.items()}
    return found | {"added to a step by Python and gRPC, %": added}


def over_http(server: Ours) -> Figures:
    """In an order that cancels a drift of the machine's speed."""
    rates: dict[str, list[float]] = {"gRPC": [], "HTTP": []}
    for path in ("gRPC", "HTTP", "HTTP", "gRPC"):
        rate = _rate(_http(server)) if path == "HTTP" else server.ask(_REQUEST).decode_rate
        rates[path].append(rate)
    grpc, http = map(statistics.harmonic_mean, rates.values())
    return {
        "gRPC, tokens/s": grpc,
        "HTTP, tokens/s": http,
        "added to a step by HTTP, %": (grpc / http - 1) * 100,
    }


def _rate(arrivals: Iterator[float]) -> float:
    first, *_, last = arrivals
    return (_TOKENS - 1) / (last - first)


def _native(server: Ours) -> Iterator[float]:
    question = pb.RenderPromptRequest(input=server.message(_REQUEST).input)
    tokens = list(server.stub.RenderPrompt(question).tokens)
    sampler = native.Sampler(temperature=0)
    with server.bare_model() as (model, state):
        for _ in range(_TOKENS):
            model.step([(state, tokens, 1, None)])
            tokens = [sampler.sample(model.logits(0))]
            yield time.perf_counter()


def _in_process(server: Ours) -> Iterator[float]:
    messages = [edge0.TextMessage(edge0.Role(role), text) for role, text in _REQUEST.messages()]
    arrivals: list[float] = []
    with edge0.Runtime(edge0.RuntimeOptions(threads=server.setup.threads)) as runtime:
        runtime.load_model(server.file, edge0.LoadOverrides(context=server.setup.context))
        runtime.generate(
            edge0.ChatInput(messages),
            edge0.GenerationOverrides(temperature=0, max_tokens=_TOKENS, speculation=False),
            receiver=lambda _: arrivals.append(time.perf_counter()),
        )
    return iter(arrivals)


def _sdk(server: Ours) -> Iterator[float]:
    with Client(server.address) as client:
        chat = client.chat(texts.SYSTEM)
        with chat.stream(
            texts.essay(), temperature=0, max_tokens=_TOKENS, speculation=False
        ) as turn:
            for _ in turn.text_stream:
                yield time.perf_counter()


def _http(server: Ours) -> Iterator[float]:
    sockets = psutil.Process(server.process.pid).net_connections()
    [port] = {each.laddr.port for each in sockets if each.status == "LISTEN"} - {server.port}
    body = {
        "messages": [{"role": role, "content": text} for role, text in _REQUEST.messages()],
        "stream": True,
        "temperature": 0,
        "max_tokens": _TOKENS,
        "ignore_eos": True,
        "speculation": False,
        "cache_prompt": False,
    }
    headers = {"Content-Type": "application/json"}
    with closing(HTTPConnection(HOST, port)) as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
        for line in connection.getresponse():
            if line.startswith(b"data: {"):
                [choice] = json.loads(line.removeprefix(b"data: "))["choices"]
                if choice["delta"].get("content") or choice["finish_reason"]:
                    yield time.perf_counter()


def _cli(server: Ours) -> Iterator[float]:
    command = [*EDGE0, "run", texts.essay(), "--server", server.address, "--system", texts.SYSTEM]
    command += [
        "--temperature",
        "0",
        "--max-tokens",
        str(_TOKENS),
        "--no-speculation",
        "--no-stdin",
    ]
    with subprocess.Popen(command, 0, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as cli:
        assert cli.stdout
        while cli.stdout.read(4096):
            yield time.perf_counter()
