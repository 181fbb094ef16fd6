"""Measurements of edge0 alone: how promptly it answers, and what it holds."""

import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks import large_requests, machine, peer, texts
from benchmarks.figures import MIB, Figures
from benchmarks.servers import EDGE0, Ours, Request
from edge0_client import edge0_pb2 as pb

_PAUSE = 0.005  # between polls


def polling(server: Ours) -> Figures:
    with ThreadPoolExecutor(1) as pool:
        return _poll_during(server, pool.submit(server.ask, Request(server.prompt_of(1024), 256)))


def flooded(server: Ours) -> Figures:
    """The callers have a process of their own, so that the polls do not wait for its GIL."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(large_requests.flood, server.address, range(64), 2).result()
        flood = pool.submit(large_requests.flood, server.address, range(64, 128), 12)
        found = _poll_during(server, flood)
    return found | {"process peak, MiB": machine.peak_memory(server.process.pid) / MIB}


def _poll_during(server: Ours, work: Future[Any]) -> Figures:
    calls: dict[str, Callable[[], object]] = {
        "Status": lambda: server.stub.Status(pb.StatusRequest()),
        "Progress": lambda: server.stub.Progress(pb.ProgressRequest()),
    }
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    while not work.done():
        for name, call in calls.items():
            time.sleep(_PAUSE)
            start = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - start)
    work.result()
    return {
        f"{name}, 99th percentile, ms": statistics.quantiles(times, n=100, method="inclusive")[98]
        * 1e3
        for name, times in seconds.items()
    }


def cancelling(server: Ours) -> Figures:
    """Prefill is cancelled deep in the prompt, where its steps are longest."""
    short = Request([texts.essay()], 256)
    in_decode, result = _cancel(server, short, lambda at: at.generated_tokens >= 16)
    long = Request(server.prompt_of(4000), 1, reuse=True)
    in_prefill, _ = _cancel(server, long, lambda at: 0 < at.pending_tokens <= 1500)
    return {
        "cancel to result in decode, ms": in_decode * 1e3,
        "the same, tokens": in_decode * result.request_summary.decode_tokens_per_second,
        "cancel to result in a 4,000-token prefill, ms": in_prefill * 1e3,
    }


def _cancel(
    server: Ours, request: Request, is_due: Callable[[pb.GenerationProgress], bool]
) -> tuple[float, pb.GenerationResult]:
    stream = server.stub.Generate(server.message(request))
    token = next(stream).started.cancel_token
    poll = pb.ProgressRequest(cancel_token=token)
    with ThreadPoolExecutor(1) as pool:
        rest = pool.submit(lambda: ([*stream][-1].result.value, time.perf_counter()))
        while not (rest.done() or is_due(server.stub.Progress(poll).progress)):
            time.sleep(_PAUSE)
        time.sleep(4 * _PAUSE)  # into the next step
        start = time.perf_counter()
        server.stub.Cancel(pb.CancelRequest(cancel_token=token))
        result, end = rest.result()
    if result.stop_reason != pb.STOP_REASON_CANCELLED:
        raise ChildProcessError("the turn ended before it could be cancelled")
    return end - start, result


def cancelling_beside_prefill(server: Ours) -> Figures:
    """The cancelled turn is waiting for its first step, behind the chunks of a long prompt."""
    long = server.stub.Generate(server.message(Request(server.prompt_of(4000), 1)))
    next(long)
    time.sleep(1)
    seconds, _ = _cancel(server, Request([texts.essay()], 256), lambda _: True)
    long.cancel()
    return {"cancel to result beside another turn's prefill, ms": seconds * 1e3}


def restart(server: Ours) -> Figures:
    """Two more servers share a folder of state, one after the other. Its files are read cold."""
    request = Request(server.prompt_of(4000), 1, reuse=True)
    seconds = []
    with tempfile.TemporaryDirectory(dir=peer.CACHE) as folder:
        for _ in range(2):
            command = [*EDGE0, "serve", "--state-dir", folder]
            with Ours.started(command, server.setup, server.file) as own, own.awake():
                seconds.append(own.ask(request).first_token_seconds)
                own.stub.UnloadModel(pb.UnloadModelRequest(wait=True))  # finishes the writing
            for file in Path(folder).glob("*/*"):
                machine.evict(file)
    cold, restored = seconds
    return {
        "first token when cold, ms": cold * 1e3,
        "first token after a restart, ms": restored * 1e3,
        "times sooner": cold / restored,
    }


def memory(server: Ours) -> Figures:
    """With a full context."""
    server.ask(Request(server.prompt_of(server.setup.context - 128), 64))
    ledger = server.stub.Status(pb.StatusRequest()).memory.ledger.peak_bytes
    process = machine.peak_memory(server.process.pid)
    return {
        "ledger peak, MiB": ledger / MIB,
        "process peak, MiB": process / MIB,
        "above the ledger, MiB": (process - ledger) / MIB,
    }


def constrained(server: Ours) -> Figures:
    free = Request([texts.CITIES], 128)
    bound = replace(free, sampling={"json_schema": texts.CITIES_SCHEMA}, may_end=True)
    rate = server.ask(bound).decode_rate
    return {
        "constrained decode, tokens/s": rate,
        "cost, %": (1 - rate / server.ask(free).decode_rate) * 100,
    }


def labels(server: Ours) -> Figures:
    request = Request(server.prompt_of(1000), 1)
    alone = server.ask(request).first_token_seconds
    turn = server.message(request)
    question = pb.ScoreRequest(
        input=turn.input, continuations=texts.LABELS, overrides=turn.overrides
    )
    start = time.perf_counter()
    server.stub.Score(question)
    seconds = time.perf_counter() - start
    return {"scores, ms": seconds * 1e3, "over the prompt alone, %": (seconds / alone - 1) * 100}
