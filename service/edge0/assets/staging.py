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
        place = error.filename or target
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        mend = "free some space" if full else "choose another folder"
        raise AssetInvalidError(
            f"cannot write {place}: {error.strerror or error}; {mend} and try again"
        ) from error


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """An empty folder that replaces `target` if the block succeeds. Needs `exclusive`."""
    partial = target.with_name(f".{target.name}.partial")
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
