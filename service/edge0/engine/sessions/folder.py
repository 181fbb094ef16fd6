"""Pages as files, in a folder of bounded size.

A file is a page's bytes and then their XXH3-128 digest, which also covers the file's name. Nothing
is parsed, and nothing is synced: a file that is not exactly right is deleted when it is read.
"""

import os
import stat
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_128

from edge0 import native
from edge0.errors import InvalidArgumentError

SUBFOLDER = "edge0-pages"  # so that nothing else in the user's folder is counted or deleted
_CHUNK_BYTES = 1 << 18
_DIGEST_BYTES = 16


class PageFolder:
    """One thread writes, and any may read. Other processes may use the folder at the same time."""

    def __init__(self, parent: Path, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self._path = _private_folder(parent)
        self._lock = threading.Lock()  # never held while storage is asked
        self._sizes = OrderedDict[str, int]()  # by name, the one used longest ago first
        self._total = 0
        self._listed_version = 0
        self.refresh()
        self._make_room(0)

    def __contains__(self, name: str) -> bool:
        return name in self._sizes

    def holds_whole(self, name: str, page: native.Page) -> bool:
        return self._sizes.get(name) == file_bytes(page)

    def refresh(self) -> None:
        """Lists the files again if another process has added or removed any."""
        with suppress(OSError):
            version = self._path.stat().st_mtime_ns
            if version != self._listed_version:
                files = sorted(self._list(), key=lambda file: file[1].st_mtime_ns)
                with self._lock:
                    self._sizes = OrderedDict((name, status.st_size) for name, status in files)
                    self._total = sum(self._sizes.values())
                    self._listed_version = version

    def read(self, name: str, page: native.Page) -> bool:
        """Whether the page now holds what was written under this name."""
        digest = xxh3_128(name.encode())
        with suppress(OSError), open(self._path / name, "rb", opener=_without_waiting) as file:
            for offset, chunk in _chunks(page):
                digest.update(chunk[: file.readinto(chunk)])
                page.write(offset, chunk)
            if file.read(_DIGEST_BYTES + 1) == digest.digest():
                return True
        self._remove(name)
        return False

    def write(self, name: str, page: native.Page) -> None:
        """Raises OSError, and leaves no file then."""
        self._remove(name)
        self._make_room(file_bytes(page))
        digest = xxh3_128(name.encode())
        try:
            with open(self._path / name, "xb", opener=_for_owner_only) as file:
                self._note(name, file_bytes(page))
                for offset, chunk in _chunks(page):
                    page.read(offset, chunk)
                    digest.update(chunk)
                    file.write(chunk)
                file.write(digest.digest())
        except FileExistsError:
            return  # another process is writing the same page
        except OSError:
            self._remove(name)
            raise

    def mark_used(self, names: Iterable[str]) -> None:
        """The last of these will be the last to go."""
        for name in names:
            with suppress(KeyError, OSError):
                with self._lock:
                    self._sizes.move_to_end(name)
                os.utime(self._path / name, follow_symlinks=False)

    def _list(self) -> Iterator[tuple[str, os.stat_result]]:
        for path in self._path.iterdir():
            with suppress(FileNotFoundError):
                yield path.name, path.lstat()

    def _make_room(self, size: int) -> None:
        while self._total + size > self.limit_bytes:
            with self._lock:
                oldest = next(iter(self._sizes), None)
            if oldest is None:
                return
            self._remove(oldest)

    def _remove(self, name: str) -> None:
        path = self._path / name
        with suppress(OSError):
            if stat.S_ISDIR(path.lstat().st_mode):
                path.rmdir()
            else:
                path.unlink()
        self._note(name, None)

    def _note(self, name: str, size: int | None) -> None:
        """Books a change of our own, so that it is not taken for another process's."""
        with self._lock:
            self._total += (size or 0) - self._sizes.pop(name, 0)
            if size is not None:
                self._sizes[name] = size
        with suppress(OSError):
            self._listed_version = self._path.stat().st_mtime_ns


def file_bytes(page: native.Page) -> int:
    return page.size + _DIGEST_BYTES


def _chunks(page: native.Page) -> Iterator[tuple[int, memoryview]]:
    buffer = memoryview(bytearray(min(_CHUNK_BYTES, page.size)))
    for offset in range(0, page.size, _CHUNK_BYTES):
        yield offset, buffer[: page.size - offset]


def _for_owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _without_waiting(path: str, flags: int) -> int:
    """Opening a named pipe would wait for a writer, and a link may lead to one."""
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOFOLLOW)


def _private_folder(parent: Path) -> Path:
    path = parent / SUBFOLDER
    try:
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.mkdir(mode=0o700, exist_ok=True)
        status = path.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
            raise InvalidArgumentError(
                f"{path} is a link, or another user's; choose another state_dir", "state_dir"
            )
        path.chmod(0o700)
    except OSError as error:
        raise InvalidArgumentError(
            f"cannot keep state in {parent}: {error.strerror}", "state_dir"
        ) from error
    return path
