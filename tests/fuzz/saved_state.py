"""Whatever is done to a state folder, a page is read as it was written, or not at all.

An input is a list of steps of three bytes: what is done, to which name, and a number.
"""

import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from edge0.engine.sessions.folder import SUBFOLDER, PageFolder

COVERED = "edge0.engine.sessions"
SEEDS = [bytes([0, 0, 0, 1, 0, 0, 4, 0, 9, 2, 0, 0, 1, 0, 0, 0, 1, 0, 3, 1, 0])]
_LIMIT_BYTES = 200


class Page:
    size = 48

    def __init__(self, fill):
        self.bytes = bytearray([fill] * self.size)

    def read(self, offset, chunk):
        chunk[:] = self.bytes[offset : offset + len(chunk)]

    def write(self, offset, chunk):
        self.bytes[offset : offset + len(chunk)] = chunk


def damage(path, kind, number, outside):
    content = bytearray(path.read_bytes() if path.is_file() else b"")
    path.unlink(missing_ok=True)
    match kind:
        case 0:
            path.write_bytes(content[:number].ljust(number, b"x"))
        case 1:
            path.write_bytes(bytes(byte ^ (at == number) for at, byte in enumerate(content)))
        case 2:
            path.mkdir()
        case 3:
            path.symlink_to([outside, path, "nowhere", path.with_name("0")][number % 4])
        case 4:
            os.mkfifo(path)


def check(data):
    with TemporaryDirectory() as parent:
        outside = Path(parent, "outside")
        outside.write_bytes(b"not ours")
        touched = outside.stat().st_mtime_ns - 10**9
        os.utime(outside, ns=(touched, touched))
        folder = PageFolder(Path(parent), _LIMIT_BYTES)
        for step, fill, number in zip(data[::3], data[1::3], data[2::3], strict=False):
            step, fill = step % 10, fill % 5
            name, page = str(fill), Page(255)
            if step == 0:
                folder.write(name, Page(fill))
            elif step == 1:
                assert not folder.read(name, page) or page.bytes == Page(fill).bytes
            elif step == 2:
                folder = PageFolder(Path(parent), _LIMIT_BYTES)
            elif step == 3:
                folder.refresh()
                folder.mark_used([name])
            else:
                with suppress(OSError):
                    damage(Path(parent, SUBFOLDER, name), step - 4, number, outside)
        assert (outside.read_bytes(), outside.stat().st_mtime_ns) == (b"not ours", touched)
