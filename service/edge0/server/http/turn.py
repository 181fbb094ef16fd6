"""A Generate call, as the dialects read it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import NamedTuple

from edge0.errors import RuntimeEndedError
from edge0.server.http.call import as_exception
from edge0_client import edge0_pb2 as pb

ANSWER, REASONING, CALL = (
    pb.OUTPUT_KIND_ANSWER,
    pb.OUTPUT_KIND_REASONING,
    pb.OUTPUT_KIND_TOOL_CALL_END,
)

_MOST_PENDING = 64  # logprobs, while the tokens of a call make no piece
_ENTRY_BYTES = 48  # what Python adds to a list's entry of bytes


class Piece(NamedTuple):
    """Output, with the logprobs of the tokens since the last piece. It may have only those."""

    kind: int | None = None
    text: str = ""
    call: pb.ToolCall | None = None
    logprobs: Sequence[pb.TokenLogprob] = ()


class Logprobs:
    """Those that a reply keeps until its end: as bytes, and counted."""

    def __init__(self, hold: Callable[[int], None]) -> None:
        self._hold = hold
        self._entries: list[bytes] = []

    def extend(self, logprobs: Iterable[pb.TokenLogprob]) -> None:
        for logprob in logprobs:
            self._entries.append(logprob.SerializeToString())
            self._hold(len(self._entries[-1]) + _ENTRY_BYTES)

    def __iter__(self) -> Iterator[pb.TokenLogprob]:
        return map(pb.TokenLogprob.FromString, self._entries)


class Turn:
    """Made once it has left the queue. A turn that is refused, fails or is cancelled raises."""

    def __init__(self, responses: Iterator[pb.GenerateResponse]) -> None:
        first = next(each for each in responses if not each.HasField("started"))
        _check(first.result)
        self.progress = first.progress  # the sizes of its input, if `report_progress` was set
        self.result = pb.GenerationResult()  # once all its pieces have been read
        self._responses = chain([first], responses)

    def pieces(self) -> Iterator[Piece]:
        """A call comes only when it is complete, since no dialect can take one back."""
        pending: list[pb.TokenLogprob] = []
        for response in self._responses:
            event = response.event
            if event.kind == pb.OUTPUT_KIND_TOKEN_LOGPROB:
                pending.append(event.logprob)
            elif response.HasField("result"):
                _check(response.result)
                self.result = response.result.value
            if event.kind in (ANSWER, REASONING):
                yield Piece(event.kind, event.text, logprobs=pending)
            elif event.kind == CALL:
                yield Piece(CALL, call=event.tool_call, logprobs=pending)
            elif len(pending) >= _MOST_PENDING:
                yield Piece(logprobs=pending)
            else:
                continue
            pending = []
        if pending:
            yield Piece(logprobs=pending)

    def blocks(self) -> Iterator[tuple[Piece, Iterator[Piece]]]:
        """Each call, and each run of answer or of reasoning: its first piece, and all of them."""
        output = (piece for piece in self.pieces() if piece.kind)
        for _, run in groupby(output, lambda piece: piece.call or piece.kind):
            first = _without_markup(next(run))
            yield first, chain([first], run)  # noqa: B031 (the rest of it)

    def finish(self, logprobs: Logprobs | None = None) -> pb.GenerationResult:
        for piece in self.pieces():
            if logprobs:
                logprobs.extend(piece.logprobs)
        return self.result


def is_cut(result: pb.GenerationResult) -> bool:
    return result.stop_reason in (pb.STOP_REASON_LENGTH, pb.STOP_REASON_CAPACITY)


def _without_markup(first: Piece) -> Piece:
    """A block's first piece also brings the logprobs of the tags that end the block before."""
    text, tokens = first.text.encode(), [each.bytes for each in first.logprobs]
    for start, token in enumerate(tokens):
        rest = b"".join(tokens[start + 1 :])
        trimmed = token.lstrip() or token  # the space that opens an answer may have been dropped
        if (token + rest).startswith(text) or (trimmed + rest).startswith(text):
            return first._replace(logprobs=first.logprobs[start:])
    return first


def _check(result: pb.Result) -> None:
    if result.HasField("error") or result.value.HasField("error"):
        raise as_exception(result.error if result.HasField("error") else result.value.error)
    if result.value.stop_reason == pb.STOP_REASON_CANCELLED:
        cause = pb.CancelCause.Name(result.value.cancel_cause).removeprefix("CANCEL_CAUSE_")
        raise RuntimeEndedError(f"the turn was cancelled ({cause.lower()}); send it again")
