"""The plots of speed against available memory, and against threads."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.figures import DECODE, MIB, PREFILL
from benchmarks.results import Result
from benchmarks.rows import SWEEP, THREADS


def by_memory(results: Mapping[str, Result], path: Path) -> None:
    points = {
        (row.setup.memory or 0) // MIB: results[row.name] for row in SWEEP if row.name in results
    }
    with _figure(path, (7, 4)) as figure:
        axes = figure.subplots()
        _draw(axes, points, DECODE, decimals=1)
        axes.set_title("granite 1B MoE Q8_0, a 1.4 GB file")
        axes.set_xlabel("memory available to the process, MiB (edge0 takes its budget from it)")


def by_threads(results: Mapping[str, Result], path: Path) -> None:
    """Takes the counts from the rows' names, as the results may be another machine's."""
    prefix = THREADS[0].name.rstrip("0123456789")
    named = {name.removeprefix(prefix): result for name, result in results.items()}
    points = {int(count): result for count, result in named.items() if count.isdecimal()}
    with _figure(path, (9, 3.6)) as figure:
        figure.suptitle("granite 1B MoE's shape in Q4_K_M, random weights")
        for axes, speed in zip(figure.subplots(ncols=2), (DECODE, PREFILL), strict=True):
            _draw(axes, dict(sorted(points.items())), speed, decimals=0)
            axes.set_xlabel("threads")


@contextmanager
def _figure(path: Path, inches: tuple[float, float]) -> Iterator[Any]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=inches, layout="constrained")
    yield figure
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "edge0"}):
        figure.savefig(path, metadata={"Date": None})


def _draw(axes: Any, points: Mapping[int, Result], speed: str, decimals: int) -> None:
    for label, side in ("edge0", Result.ours), ("llama-server", Result.peer):
        line = {at: rate for at, result in points.items() if (rate := side(result, speed))}
        axes.plot(list(line), list(line.values()), marker="o", label=label)
        for at, rate in line.items():
            text = f"{rate:.{decimals}f}"
            axes.annotate(text, (at, rate), (-4, 6), textcoords="offset points", ha="right")
    axes.set(xticks=list(points), ylabel=speed)
    axes.update_datalim([(0, 0)], updatex=False)
    axes.margins(0.1)
    axes.set_ylim(bottom=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
