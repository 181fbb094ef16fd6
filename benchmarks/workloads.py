"""Measurements that either server can make."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import psutil

from benchmarks import figures, machine, texts
from benchmarks.figures import DECODE, MIB, PREFILL, Figures
from benchmarks.servers import Ours, Request, Server


def decode(server: Server, tokens: int = 128, **sampling: Any) -> Figures:
    return {DECODE: server.ask(Request([texts.essay()], tokens, sampling)).decode_rate}


def decode_at_depth(server: Server, depth: int) -> Figures:
    """Only the first round computes the prompt, which is no part of the figure."""
    return {DECODE: server.ask(Request(server.prompt_of(depth), 64, reuse=True)).decode_rate}


def prefill(server: Server, tokens: int) -> Figures:
    return {PREFILL: server.ask(Request(server.prompt_of(tokens), 1)).prefill_rate}


def both_phases(server: Server) -> Figures:
    return decode(server) | prefill(server, 512)


def start_up(server: Server) -> Figures:
    return {"command to first token, ms": server.start_up_seconds * 1e3}


def beside_a_neighbour(server: Server) -> Figures:
    with machine.busy_neighbour():
        return {"decode beside a busy core, tokens/s": decode(server, 24)[DECODE]}


def last_turn(server: Server, turns: int) -> Figures:
    *history, _, question = texts.conversation(turns)
    answer = server.ask(Request(history, 16, reuse=True)).text
    reply = server.ask(Request([*history, answer, question], 1, reuse=True))
    return {
        "first token, ms": reply.first_token_seconds * 1e3,
        "input computed, tokens": reply.computed_tokens,
    }


def at_once(server: Server, tokens: int = 96, **sampling: Any) -> Figures:
    """As many turns as the server has places."""
    subjects = itertools.islice(itertools.cycle(texts.SUBJECTS), server.setup.parallel)
    requests = [
        Request([texts.essay(subject)], tokens, {**sampling, "seed": seed})
        for seed, subject in enumerate(subjects)
    ]
    with ThreadPoolExecutor(len(requests)) as pool:
        replies = list(pool.map(server.ask, requests))
    seconds = max(reply.ended for reply in replies) - min(reply.sent for reply in replies)
    gaps = (b - a for reply in replies for a, b in itertools.pairwise(reply.arrivals))
    return {
        "total with prompts, tokens/s": sum(reply.generated_tokens for reply in replies) / seconds,
        "slowest first token, ms": max(reply.first_token_seconds for reply in replies) * 1e3,
        "longest gap, ms": max(gaps) * 1e3,
    }


def with_drafts(server: Server, prompt: str, tokens: int = 192, **sampling: Any) -> Figures:
    request = Request([prompt], tokens, sampling, drafts=True, may_end=True)
    rate = server.ask(request).decode_rate
    found = {"decode with drafts, tokens/s": rate}
    if isinstance(server, Ours):
        plain = server.ask(replace(request, drafts=False)).decode_rate
        found["gain over plain decode, %"] = (rate / plain - 1) * 100
    return found


def from_storage(server: Server, prompt: int, tokens: int, **sampling: Any) -> Figures:
    """One turn, with the bytes that each of its phases read."""
    request = Request(server.prompt_of(prompt), tokens, sampling)
    process = psutil.Process(server.process.pid)
    read = [process.io_counters().read_bytes]
    reply = server.ask(request, lambda: read.append(process.io_counters().read_bytes))
    read.append(process.io_counters().read_bytes)
    found = {
        DECODE: reply.decode_rate,
        PREFILL: reply.prefill_rate,
        figures.READ_IN_DECODE: (read[2] - read[1]) / (reply.generated_tokens - 1) / 1e6,
        figures.READ_IN_PREFILL: (read[1] - read[0]) / reply.computed_tokens / 1e6,
        "process peak, MiB": machine.peak_memory(process.pid) / MIB,
    }
    if isinstance(server, Ours):
        found[figures.STORAGE] = machine.storage_rate(server.file) / 1e6
    return found
