"""Starting a server, and what a timed turn consists of."""

import bisect
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from signal import SIGCONT, SIGSTOP
from typing import Any, Self

from benchmarks import machine, texts
from benchmarks.models import Model, Pulled

HOST = "127.0.0.1"
FLASH_ON_AND_OFF = ("-fa on", "-fa off")


@dataclass(frozen=True)
class Setup:
    """What the servers of a race are started with."""

    model: Model
    threads: int = 0  # 0: the run's
    context: int = 4608  # for each turn
    parallel: int = 1
    memory: int | None = None  # bytes really available
    storage: int | None = None  # bytes a second that reads are held to
    cpus: int | None = None  # a quota, in cores
    embeds: bool = False  # the model does, and writes no text
    draft_model: Pulled | None = None
    our_settings: str = ""
    peer_settings: tuple[str, ...] = FLASH_ON_AND_OFF  # alternatives; the best one counts


@dataclass(frozen=True)
class Request:
    said: Sequence[str]  # by the user and the assistant in turn
    tokens: int
    sampling: Mapping[str, Any] = field(default_factory=dict)  # by our names; else greedy
    system: str = texts.SYSTEM
    reuse: bool = False
    drafts: bool = False  # ours; the peer's are a start-up setting
    may_end: bool = False  # else exactly `tokens` are generated

    def messages(self) -> list[tuple[str, str]]:
        turns = [(("user", "assistant")[index % 2], text) for index, text in enumerate(self.said)]
        return [("system", self.system), *turns]


@dataclass
class Reply:
    sent: float = field(default_factory=time.perf_counter)
    arrivals: list[float] = field(default_factory=list)
    ended: float = 0.0
    text: str = ""
    computed_tokens: int = 0
    generated_tokens: int = 0

    @property
    def first_token_seconds(self) -> float:
        return self.arrivals[0] - self.sent

    @property
    def prefill_rate(self) -> float:
        return self.computed_tokens / self.first_token_seconds

    @property
    def decode_rate(self) -> float:
        return (self.generated_tokens - 1) / (self.ended - self.arrivals[0])


class Server(ABC):
    """A server's process. It is frozen outside `awake`, so that it cannot slow its rival."""

    DRAFT_OPTION: str

    def __init__(self, setup: Setup, file: Path, process: subprocess.Popen[bytes], port: int):
        self.setup = setup
        self.file = file
        self.process = process
        self.port = port
        self.start_up_seconds = 0.0  # from the command to a first token

    @classmethod
    @contextmanager
    def started(
        cls, command: Sequence[str], setup: Setup, file: Path, settings: Sequence[str] = ()
    ) -> Iterator[Self]:
        """`settings` come last, and so replace the usual arguments."""
        port = free_port()
        with ExitStack() as stack:
            prefix = stack.enter_context(machine.confinement(setup.memory, setup.cpus))
            if setup.storage:
                prefix += stack.enter_context(machine.slow_storage(file, setup.storage))
            log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            arguments = cls._arguments(setup, file, port)
            if setup.draft_model:
                arguments += [cls.DRAFT_OPTION, stack.enter_context(setup.draft_model.file())]
            command = [*prefix, *command, *map(str, arguments), *settings]
            start = time.perf_counter()
            process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(process.kill)
            server = stack.enter_context(closing(cls(setup, file, process, port)))
            while not server._ready():
                if process.poll() is not None:
                    log.seek(0)
                    raise ChildProcessError(f"exit {process.returncode}: {log.read()[-600:]}")
                time.sleep(0.005)
            if setup.embeds:
                server.embed([texts.essay()])
            else:
                first_token = server.ask(Request([texts.essay()], 4)).arrivals[0]
                server.start_up_seconds = first_token - start
            process.send_signal(SIGSTOP)
            yield server

    @contextmanager
    def awake(self) -> Iterator[None]:
        self.process.send_signal(SIGCONT)
        try:
            yield
        finally:
            self.process.send_signal(SIGSTOP)

    def prompt_of(self, tokens: int) -> list[str]:
        """Real text that makes this many input tokens, template included."""

        def count(characters: int) -> int:
            return self._count(Request([texts.summary(characters)], 1))

        return [texts.summary(bisect.bisect_left(range(tokens * 6), tokens, key=count))]

    def ask(self, request: Request, on_first_token: Callable[[], object] | None = None) -> Reply:
        reply = Reply()
        for text in self._stream(request, reply):
            reply.arrivals.append(time.perf_counter())
            reply.text += text
            if on_first_token and len(reply.arrivals) == 1:
                on_first_token()
        reply.ended = time.perf_counter()
        return reply

    @abstractmethod
    def logprobs(self, tokens: Sequence[int], last: int, top: int) -> list[dict[int, float]]:
        """The likeliest tokens after each of the `last` tokens, which are decoded one by one."""

    @abstractmethod
    def embed(self, passages: Sequence[str]) -> list[Sequence[float]]: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _stream(self, request: Request, reply: Reply) -> Iterator[str]:
        """Yields text as it arrives, then fills in the reply's counts."""

    @abstractmethod
    def _count(self, request: Request) -> int: ...

    @abstractmethod
    def _ready(self) -> bool: ...

    @staticmethod
    @abstractmethod
    def _arguments(setup: Setup, file: Path, port: int) -> list[object]: ...


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])
