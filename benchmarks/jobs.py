"""Whole jobs, as a lab runs them: from a server that knows nothing to the last answer."""

import random
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks import texts
from benchmarks.figures import Figures
from benchmarks.servers import Request, Server
from benchmarks.servers.base import Reply

AT_ONCE = 4
_TOOL_SECONDS = 0.05  # long enough for another agent to take the place

_SOURCES = ("kernel", "sshd", "systemd", "dockerd", "thermald", "NetworkManager")
_EVENTS = (
    "link down on eth{}",
    "worker {} exited with status 137",
    "temperature above the limit on zone {}",
    "I/O error on mmcblk{}",
    "accepted a key for user lab{}",
    "watchdog did not stop on cpu {}",
    "started the nightly job {}",
)


def _log(seed: object, lines: int) -> str:
    draw = random.Random(str(seed))
    return "\n".join(
        f"{draw.randrange(24):02}:{draw.randrange(60):02} {draw.choice(_SOURCES)}: "
        + draw.choice(_EVENTS).format(draw.randrange(10))
        for _ in range(lines)
    )


def triage(server: Server, logs: int) -> Figures:
    """Short logs, each judged under one system prompt of about 1,500 tokens."""
    rules = f"Judge each log by this manual. {texts.DOCUMENT[:6400]}"

    def judge(number: int) -> list[Reply]:
        question = f"What failed, if anything?\n{_log(number, 6)}"
        return [server.ask(Request([question], 24, system=rules, reuse=True))]

    return _whole_job(partial(judge, number) for number in range(logs))


def agents(server: Server, count: int, rounds: int) -> Figures:
    """They share their tools and each has its own task. Every round adds a result and a reply."""

    def work(number: int) -> list[Reply]:
        start = 8000 + 1200 * number
        rules = f"{texts.DOCUMENT[:3000]} Your own task: {texts.DOCUMENT[start : start + 1200]}"
        said, replies = [], []
        for step in range(rounds):
            said.append(f"The tool gave this. What next?\n{_log((number, step), 6)}")
            with places:
                replies.append(server.ask(Request(said, 32, system=rules, reuse=True)))
            said.append(replies[-1].text)
            time.sleep(_TOOL_SECONDS)
        return replies

    places = threading.BoundedSemaphore(AT_ONCE)
    return _whole_job((partial(work, number) for number in range(count)), threads=count)


def _whole_job(tasks: Iterable[Callable[[], list[Reply]]], threads: int = AT_ONCE) -> Figures:
    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        replies = [reply for some in pool.map(lambda task: task(), tasks) for reply in some]
    return {
        "whole job, s": time.perf_counter() - start,
        "input computed, tokens": sum(reply.computed_tokens for reply in replies),
    }
