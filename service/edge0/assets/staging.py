"""Writing an asset directory so that it appears whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from edge0.assets.progress import Progress
from edge0.errors import AssetInvalidError


@contextmanager
def exclusive(target: Path, progress: Progress) -> Iterator[None]:
    """Keeps other pulls away from `target`, and words the file system's failures."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(target.with_name(f".{target.name}.lock"))
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            progress("Waiting for another pull of this model", 0, 0)
            held = lock.acquire()
        with held:
            yield
    except OSError as error:
        raise write_failure(error, target) from error


def write_failure(
    error: OSError, folder: Path, move: str = "choose another folder"
) -> AssetInvalidError:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    mend = f"free some space or {move}" if full else move
    return AssetInvalidError(
        f"cannot write {error.filename or folder}: {error.strerror or error}; {mend}, and try again"
    )


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """An empty folder that replaces `target` if the block succeeds. Needs `exclusive`."""
    partial = _partial_folder(target)
    shutil.rmtree(partial, ignore_errors=True)  # left by a run that was killed
    partial.mkdir()
    try:
        yield partial
        for path in partial.iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
        if target.exists():
            shutil.rmtree(target)
        partial.rename(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def downloads_folder(partial: Path) -> Path:
    """Outlasts the folder that `staged` gave, so that a failed pull keeps its finished files."""
    return partial.with_suffix(".downloads")


def discard(target: Path) -> bool:
    """Removes `target` and what its pulls have left. False if there is none. Needs `exclusive`."""
    partial = _partial_folder(target)
    found = [path for path in (target, partial, downloads_folder(partial)) if os.path.lexists(path)]
    for path in found:
        if path.is_symlink():
            path.unlink()
        else:
            shutil.rmtree(path)
    return bool(found)


def _partial_folder(target: Path) -> Path:
    return target.with_name(f".{target.name}.partial")
