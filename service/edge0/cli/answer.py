"""Streaming one answer: its text to stdout, and all else to stderr."""

import sys
from collections.abc import Callable

from edge0.cli.terminal import bar, erase_line, is_terminal, note, plain
from edge0_client import ParseError, Turn
from edge0_client import edge0_pb2 as pb

_CUT_SHORT = {
    pb.STOP_REASON_LENGTH: "cut at the token limit",
    pb.STOP_REASON_CAPACITY: "cut because the context is full",
}


def print_answer(stream: Callable[..., Turn], prompt: str) -> None:
    """Ctrl-C stops the turn, and goes on to the caller."""
    screen = _Screen()
    on_progress = screen.progress if is_terminal(sys.stderr) else None
    try:
        with stream(prompt, on_progress=on_progress) as turn:
            for event in turn:
                screen.output(event)
    finally:
        screen.end_line()
    note(speed_line(turn.result))
    check_complete(turn.result)


def check_complete(result: pb.GenerationResult) -> None:
    """Prose that is cut is still of use, but a script would take half a value for a whole one."""
    constraint = result.configuration.WhichOneof("constraint")
    if constraint and result.stop_reason in _CUT_SHORT:
        limit = "max_tokens" if result.stop_reason == pb.STOP_REASON_LENGTH else "context"
        message = f"{limit} cut the answer before it was whole; raise it, or ask for less"
        raise ParseError(message, limit, result)
    if constraint == "json_schema" and result.stop_reason == pb.STOP_REASON_STOP_STRING:
        raise ParseError("stop cut the answer before it was whole; leave it out", "stop", result)


def speed_line(result: pb.GenerationResult) -> str:
    summary = result.request_summary
    reused = f" ({result.reused_tokens} reused)" if result.reused_tokens else ""
    parts = [f"{result.input_tokens} tokens in{reused}", f"{result.generated_tokens} out"]
    if summary.HasField("first_token_seconds"):
        parts.append(f"first after {summary.first_token_seconds:.2f} s")
    if summary.HasField("decode_tokens_per_second"):
        parts.append(f"{summary.decode_tokens_per_second:.1f} tokens/s")
    if result.stop_reason in _CUT_SHORT:
        parts.append(_CUT_SHORT[result.stop_reason])
    return ", ".join(parts)


class _Screen:
    """Keeps progress, reasoning and the answer off one another's lines."""

    def __init__(self) -> None:
        self._showing_progress = False
        self._kind = pb.OUTPUT_KIND_UNSPECIFIED
        self._in_line = False

    def progress(self, progress: pb.GenerationProgress) -> None:
        if progress.pending_tokens:
            done, total = progress.input_tokens - progress.pending_tokens, progress.input_tokens
            self._showing_progress = True
            erase_line()
            note(f"reading {bar(done, total)} {done}/{total}", end="")

    def output(self, event: pb.OutputEvent) -> None:
        if event.kind != self._kind:
            self.end_line()
            self._kind = event.kind
        self._in_line = not event.text.endswith("\n")  # first: Ctrl-C may come at any point
        if event.kind == pb.OUTPUT_KIND_ANSWER:
            print(plain(event.text), end="", flush=True)
        else:
            note(event.text, end="")

    def end_line(self) -> None:
        if self._showing_progress:
            erase_line()
        if self._in_line:
            print(
                file=sys.stdout if self._kind == pb.OUTPUT_KIND_ANSWER else sys.stderr, flush=True
            )
        self._showing_progress = self._in_line = False
