"""Getting a model onto this machine, with its progress on stderr."""

import sys
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from edge0.cli.options import LoadOptions
from edge0.cli.terminal import is_terminal, note, plain

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


def local_model(
    model: str, cache_dir: Path | None, quantize: str | None = None, out: Path | None = None
) -> Path:
    """The model's GGUF file or asset directory. Shows nothing if it is at hand."""
    from edge0 import assets

    with ExitStack() as stack:
        show = _Bars(stack).show if is_terminal(sys.stderr) else _Lines().show
        return assets.pull(model, quantize=quantize, out=out, cache_dir=cache_dir, progress=show)


def local_models(model: str, load: LoadOptions) -> Path:
    """The model, once its draft model is here too."""
    path = local_model(model, load.cache_dir)
    if load.draft_model:
        local_model(load.draft_model, load.cache_dir)
    return path


class _Lines:
    """For a log: one line for each piece of work."""

    def __init__(self) -> None:
        self._labels: set[str] = set()

    def show(self, label: str, done: int, total: int) -> None:
        if label not in self._labels:
            self._labels.add(label)
            note(label)


class _Bars:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._tasks: dict[str, TaskID] = {}

    def show(self, label: str, done: int, total: int) -> None:
        if label not in self._tasks:
            self._tasks[label] = self._display.add_task(plain(label), total=None)
        self._display.update(self._tasks[label], completed=done, total=total or None)

    @cached_property
    def _display(self) -> "Progress":
        from rich import console, progress

        display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.DownloadColumn(binary_units=True),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=console.Console(stderr=True),
        )
        return self._stack.enter_context(display)
