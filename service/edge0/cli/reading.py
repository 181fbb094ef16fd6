"""Reading people's text from files and stdin, however it was saved."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import webencodings  # type: ignore[import-untyped]

from edge0.errors import InvalidArgumentError

STDIN = Path("-")

_MAX_CHARACTERS = 16 << 20


def read_text(path: Path) -> str:
    """Without trailing newlines."""
    pieces, length = [], 0
    for piece in _pieces(path):
        pieces.append(piece)
        length += len(piece)
        if length > _MAX_CHARACTERS:
            raise InvalidArgumentError(
                f"{_name(path)} has more than {_MAX_CHARACTERS:,} characters; shorten it"
            )
    return "".join(pieces).rstrip("\n")


def read_lines(path: Path) -> Iterator[str]:
    """Each as soon as it is whole."""
    unfinished = ""
    for piece in _pieces(path):
        *lines, unfinished = (unfinished + piece).split("\n")
        yield from lines
    if unfinished:
        yield unfinished


def read_key(path: Path) -> str:
    key = read_text(path).strip()
    if not (key and key.isascii() and key.isprintable()):
        raise InvalidArgumentError(f"{path} must hold an API key: one line of printable ASCII")
    return key


def _pieces(path: Path) -> Iterator[str]:
    """The text as it arrives, with every kind of line break as a newline."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    with _opened(path) as file:
        pieces, _ = webencodings.iter_decode(iter(file.read1, b""), "utf-8")
        yield from map(newlines.decode, pieces)
    yield newlines.decode("", final=True)


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedReader]:
    try:
        with open(0 if path == STDIN else path, "rb", closefd=path != STDIN) as file:
            yield file
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {_name(path)}: {error.strerror}") from error


def _name(path: Path) -> str:
    return "stdin" if path == STDIN else str(path)
