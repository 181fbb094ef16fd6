"""Writing for people. Text from a model, a file or a server never reaches a terminal as codes."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

DIM, NORMAL, ERASE_LINE = "\x1b[2m", "\x1b[0m", "\r\x1b[K"

_CONTROLS = (
    {code: chr(0x2400 + code) for code in range(0x20) if chr(code) not in "\t\n"}  # ESC shows as ␛
    | dict.fromkeys(range(0x7F, 0xA0), "\ufffd")
    | {ord("\r"): ""}
)


def plain(text: str) -> str:
    return text.translate(_CONTROLS)


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def note(text: str, end: str = "\n") -> None:
    """Writes to stderr, dimmed on a terminal."""
    text = plain(text)
    if is_terminal(sys.stderr) and not os.environ.get("NO_COLOR"):
        text = f"{DIM}{text}{NORMAL}"
    print(text, end=end, file=sys.stderr, flush=True)


def erase_line() -> None:
    """Takes a progress bar off the terminal."""
    if is_terminal(sys.stderr):
        print(ERASE_LINE, end="", file=sys.stderr, flush=True)


def complain(message: str) -> None:
    print("edge0:", plain(" ".join(message.split())), file=sys.stderr)


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.{0 if unit == 'B' else 1}f} {unit}"
        count /= 1024
    return f"{count:.2f} GiB"


def bar(part: float, whole: float, width: int = 24) -> str:
    filled = round(width * min(part / whole, 1)) if whole else 0
    return f"[{'#' * filled}{'.' * (width - filled)}]"


def table(rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns. A row's last cell takes the room that it needs, and widens no column."""
    cells = [[plain(str(cell)).replace("\n", " ") for cell in row] for row in rows]
    widths = [
        max((len(row[column]) for row in cells if column < len(row) - 1), default=0)
        for column in range(max(map(len, cells)))
    ]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
