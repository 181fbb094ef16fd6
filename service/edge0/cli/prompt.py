"""What `run` asks: its argument, its files, and stdin where that is meant for it."""

import array
import fcntl
import select
import sys
import termios
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from edge0.cli.reading import STDIN, read_text
from edge0.cli.terminal import complain, note

_SILENCE_SECONDS = 10  # after which a pipe is taken for one that nobody writes to


@dataclass(frozen=True)
class PromptOptions:
    prompt: Annotated[
        str | None, typer.Argument(metavar="PROMPT", help="Text from a pipe follows it.")
    ] = None
    file: Annotated[
        list[Path] | None,
        typer.Option("--file", "-f", help="Text to follow the prompt; - is stdin; repeatable."),
    ] = None
    no_stdin: Annotated[
        bool, typer.Option("--no-stdin", help="Leave stdin alone, as in a `while read` loop.")
    ] = False

    def named_text(self) -> str:
        """The argument and the files."""
        prompt = read_text(STDIN) if self.prompt == "-" else self.prompt
        return joined(prompt, *map(_read_file, self.file or ()))

    def text(self) -> str:
        named = self.named_text()
        if self.no_stdin or not sys.stdin or sys.stdin.isatty():
            return named
        if self.file or (self.prompt is not None and _is_partly_read()):
            # In a loop, stdin is the list that the loop goes through.
            if _has_unread_bytes():
                complain("stdin was not read; add --file - to read it, or --no-stdin to leave it")
            return named
        if self.prompt is None or _speaks():
            return joined(named, read_text(STDIN))
        complain(f"stdin is left out after {_SILENCE_SECONDS} s of silence; add --file - to wait")
        return named


def joined(*texts: str | None) -> str:
    return "\n\n".join(filter(None, texts))


def _read_file(path: Path) -> str:
    if not (text := read_text(path)):
        complain(f"--file {path} is empty")
    return text


def _is_partly_read() -> bool:
    return sys.stdin.seekable() and sys.stdin.buffer.tell() > 0


def _has_unread_bytes() -> bool:
    count = array.array("i", [0])
    with suppress(OSError):  # a device such as /dev/null cannot tell
        fcntl.ioctl(sys.stdin, termios.FIONREAD, count)
    return count[0] > 0


def _speaks() -> bool:
    """A program may hand down a pipe that stays open and empty. A person can press Ctrl-C."""
    if select.select([sys.stdin], [], [], _SILENCE_SECONDS)[0]:
        return True
    if sys.stderr.isatty():
        note("waiting for stdin; --no-stdin goes without it")
    return sys.stderr.isatty()
