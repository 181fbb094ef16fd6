"""What rows measured: its JSON file and its Markdown tables."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.figures import Figures, is_speed

OURS, BASELINE = "edge0", "baseline"
_COLUMNS = (
    *("Row", "Figure", "edge0", "llama-server", "Advantage", "Baseline", "Over it"),
    *("Share of limit", "Its settings"),
)

Samples = dict[str, dict[str, list[float]]]  # by figure, then by side; one value a round


@dataclass(frozen=True)
class Result:
    samples: Samples
    limits: Figures

    def ours(self, figure: str) -> float:
        return median(self.samples[figure][OURS])

    def peer(self, figure: str) -> float | None:
        side = best_side(figure, self.samples[figure])
        return None if side is None else median(self.samples[figure][side])


def best_side(figure: str, sides: Mapping[str, list[float]]) -> str | None:
    """The peer's setting with the best median, if the peer has this figure."""
    medians = {
        side: median(values) for side, values in sides.items() if side not in (OURS, BASELINE)
    }
    return (max if is_speed(figure) else min)(medians, key=medians.__getitem__, default=None)


def load(path: Path) -> dict[str, Result]:
    saved = json.loads(path.read_text()) if path.exists() else {}
    return {name: Result(**fields) for name, fields in saved.items()}


def save(results: Mapping[str, Result], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(results, default=vars, indent=1))


def table(titled: Iterable[tuple[str, Result]]) -> str:
    """Leaves out the columns that no row fills."""
    lines = [line for title, result in titled for line in _lines(title, result)]
    filled = [index for index in range(len(_COLUMNS)) if any(line[index] for line in lines)]
    lines = [_COLUMNS, ("---",) * len(_COLUMNS), *lines]
    return "\n".join(f"| {' | '.join(line[index] for index in filled)} |" for line in lines)


def _lines(title: str, result: Result) -> Iterator[tuple[str, ...]]:
    for index, (figure, sides) in enumerate(result.samples.items()):
        ours, peer, limit = result.ours(figure), result.peer(figure), result.limits.get(figure)
        setting = best_side(figure, sides)
        yield (
            "" if index else title,
            figure,
            _number(ours),
            *_rival(figure, ours, peer),
            *_rival(figure, ours, median(sides[BASELINE]) if BASELINE in sides else None),
            f"{ours / limit:.0%} of {_number(limit)}" if limit else "",
            f"`{setting}`" if setting else "",
        )


def _rival(figure: str, ours: float, theirs: float | None) -> tuple[str, str]:
    """Its value, and our advantage."""
    if not (ours and theirs):
        return "" if theirs is None else _number(theirs), ""
    return _number(theirs), f"{ours / theirs if is_speed(figure) else theirs / ours:.2f}x"


def _number(value: float) -> str:
    """Three digits, and never an exponent."""
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(0, decimals)}f}"
