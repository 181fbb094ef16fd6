"""The plot of decode speed against available memory."""

from collections.abc import Mapping
from pathlib import Path

from benchmarks.figures import DECODE, MIB
from benchmarks.results import Result
from benchmarks.rows import SWEEP


def draw(results: Mapping[str, Result], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    points = {
        (row.setup.memory or 0) // MIB: results[row.name] for row in SWEEP if row.name in results
    }
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for label, speed in ("edge0", Result.ours), ("llama-server", Result.peer):
        line = {size: rate for size, result in points.items() if (rate := speed(result, DECODE))}
        axes.plot(list(line), list(line.values()), marker="o", label=label)
        for size, rate in line.items():
            axes.annotate(
                f"{rate:.1f}", (size, rate), (-4, 6), textcoords="offset points", ha="right"
            )
    axes.set(title="granite 1B MoE Q8_0, a 1.4 GB file", xticks=list(points), ylabel=DECODE)
    axes.set_xlabel("memory available to the process, MiB (edge0 takes its budget from it)")
    axes.update_datalim([(0, 0)], updatex=False)
    axes.margins(0.1)
    axes.set_ylim(bottom=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "edge0"}):
        figure.savefig(path, metadata={"Date": None})
