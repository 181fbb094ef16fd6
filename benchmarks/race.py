"""Runs rows: both sides in turn, round after round."""

import shlex
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import grpc

from benchmarks import limits, machine, peer
from benchmarks.figures import Figures, is_speed
from benchmarks.results import BASELINE, OURS, Result, Samples, best_side
from benchmarks.rows import Row
from benchmarks.servers import EDGE0, Ours, Peer, Server, Setup


@dataclass(frozen=True)
class Options:
    threads: int
    rounds: int | None = None  # None: each row's own
    alone: bool = False
    our_settings: str = ""
    peer_settings: str = ""
    peer_program: Path | None = None
    baseline: Path | None = None  # the `edge0` command of another build


def race(rows: Sequence[Row], options: Options) -> Iterator[tuple[Row, Result | Exception]]:
    """A row that fails does not stop the others."""
    by_setup = defaultdict(list)
    for row in rows:
        by_setup[row.setup].append(row)
    for setup, sharing in by_setup.items():
        with setup.model.file() as file, ExitStack() as stack:
            threads = setup.threads or options.threads
            track = _Track(replace(setup, threads=threads), file, options, stack)
            for row in sharing:
                try:
                    yield row, track.run(row)
                except (OSError, grpc.RpcError) as error:
                    yield row, error


class _Track:
    """The servers of one setup. A side is OURS, BASELINE, or one of the peer's settings."""

    def __init__(self, setup: Setup, file: Path, options: Options, stack: ExitStack) -> None:
        self._setup = setup
        self._file = file
        self._options = options
        self._stack = stack
        self._running: dict[str, Server] = {}

    def run(self, row: Row) -> Result:
        peers = [] if row.alone or self._options.alone else list(self._setup.peer_settings)
        own = [OURS, BASELINE] if self._options.baseline else [OURS]
        samples: Samples = defaultdict(lambda: defaultdict(list))
        for _ in range(self._options.rounds or row.rounds):
            for side in (*own, *peers):
                found = self._measure(row, side)
                shown = "; ".join(f"{name} {value:.4g}" for name, value in found.items())
                print(f"{row.name} [{side}] {shown}", file=sys.stderr)
                for figure, value in found.items():
                    samples[figure][side].append(value)
            # To save time, only the settings that lead in the main figure or a speed go on.
            deciding = {next(iter(samples)), *filter(is_speed, samples)}
            leaders = {best_side(figure, samples[figure]) for figure in deciding}
            peers = [side for side in peers if side in leaders]
        ours = {figure: statistics.median(sides[OURS]) for figure, sides in samples.items()}
        if row.depth is None:
            return Result(samples, {})
        return Result(samples, limits.speed_limits(self._setup, self._file, row.depth, ours))

    def _measure(self, row: Row, side: str) -> Figures:
        with ExitStack() as this_round:
            server = this_round.enter_context(self._start(side)) if row.fresh else self._kept(side)
            with server.awake():
                return row.workload(server)

    def _kept(self, side: str) -> Server:
        if side not in self._running:
            self._running[side] = self._stack.enter_context(self._start(side))
        return self._running[side]

    def _start(self, side: str) -> AbstractContextManager[Server]:
        if self._setup.memory:
            machine.evict(self._file)
        if side in (OURS, BASELINE):
            settings = shlex.split(f"{self._setup.our_settings} {self._options.our_settings}")
            edge0 = EDGE0 if side == OURS else [str(self._options.baseline)]
            return Ours.started([*edge0, "serve"], self._setup, self._file, settings)
        program = self._options.peer_program or peer.program("llama-server")
        settings = shlex.split(f"{side} {self._options.peer_settings}")
        return Peer.started([str(program)], self._setup, self._file, settings)
