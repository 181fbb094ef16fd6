"""Races edge0 against llama-server on the same files, and prints Markdown tables."""

import argparse
import fnmatch
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from benchmarks import plot, results
from benchmarks.families import FAMILIES
from benchmarks.models import Synthetic
from benchmarks.race import Options, race
from benchmarks.rows import TABLES as USUAL_TABLES
from benchmarks.rows import Row, rows_for
from benchmarks.storage import STORAGE

Tables = Mapping[str, Sequence[Row]]

TABLES: Tables = {**USUAL_TABLES, "storage": STORAGE, "families": FAMILIES}


def _parser() -> argparse.ArgumentParser:
    names = "\n".join(
        f"  {table}: {' '.join(r.name for r in rows)}" for table, rows in TABLES.items()
    )
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=f"tables and their rows:\n{names}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", default=["*"], help="tables, rows or patterns like 'decode-*'")
    add("--threads", type=int, default=psutil.cpu_count(logical=False), help="for both sides")
    add("--rounds", type=int, help="instead of each row's own number")
    add("--quick", action="store_true", help="run no peer, and save nothing")
    add("--model", type=Path, action="append", help="race on this GGUF file instead; repeatable")
    add("--our-settings", default="", help="more arguments, as in --our-settings='--device CUDA0'")
    add("--peer-settings", default="", help="more arguments, as in --peer-settings='-ngl 99'")
    add("--peer-program", type=Path, help="a llama-server to use instead of building one")
    add("--baseline", type=Path, help="the edge0 command of another build, to race as well")
    add("--json", type=Path, default=Path("build/benchmarks.json"), help="rows are added to it")
    add("--plot", type=Path, help="draw the sweep table into this SVG file")
    add("--plot-threads", type=Path, help="draw the threads table into this SVG file")
    add("--prepare", action="store_true", help="only download and convert the rows' models")
    add("--report", action="store_true", help="only print, and plot, what is saved")
    return parser


def _select(tables: Tables, name: str) -> list[Row]:
    return [
        row
        for table, rows in tables.items()
        for row in rows
        if name == table or fnmatch.fnmatch(row.name, name)
    ]


def _prepare(rows: Sequence[Row]) -> None:
    for model in dict.fromkeys(row.setup.model for row in rows):
        if not isinstance(model, Synthetic):
            with model.file() as file:
                print(file)


def _run(rows: Sequence[Row], arguments: argparse.Namespace) -> dict[str, results.Result]:
    options = Options(
        arguments.threads,
        arguments.rounds,
        arguments.quick,
        arguments.our_settings,
        arguments.peer_settings,
        arguments.peer_program,
        arguments.baseline,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no frozen server stays
    measured = {}
    for row, outcome in race(rows, options):
        if isinstance(outcome, Exception):
            print(f"{row.name} failed: {outcome}", file=sys.stderr)
            continue
        measured[row.name] = outcome
        if not arguments.quick:
            results.save(results.load(arguments.json) | measured, arguments.json)
    return measured


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    tables: Tables = TABLES
    if arguments.model:
        tables = {"files": [row for file in arguments.model for row in rows_for(file)]}
    if unknown := [name for name in arguments.names if not _select(tables, name)]:
        parser.error(f"no table or row matches {unknown[0]!r}; --help lists them")
    chosen = {row.name: row for name in arguments.names for row in _select(tables, name)}
    if arguments.prepare:
        _prepare([*chosen.values()])
        return 0

    found = (
        results.load(arguments.json) if arguments.report else _run([*chosen.values()], arguments)
    )
    for table, rows in tables.items():
        if titled := [
            (row.title, found[row.name]) for row in rows if row.name in found.keys() & chosen
        ]:
            print(f"### {table.capitalize()}\n\n{results.table(titled)}\n")
    if arguments.plot:
        plot.by_memory(results.load(arguments.json), arguments.plot)
    if arguments.plot_threads:
        plot.by_threads(results.load(arguments.json), arguments.plot_threads)
    return 0 if chosen.keys() <= found.keys() else 1


if __name__ == "__main__":
    sys.exit(main())
