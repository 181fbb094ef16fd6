"""The job of a turn, whose tokens grow by those that it draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edge0 import native
from edge0.engine.drafts.draft import MAX_DRAFT
from edge0.engine.drafts.drafter import Drafter, Opening
from edge0.engine.scheduling.job import Failure, Job, Logprobs, Order, Segment, Share
from edge0.engine.turn.results import ErrorStage, Speculation
from edge0.errors import BackendError, Edge0Error


class Draw(NamedTuple):
    sampler: native.Sampler
    row: int
    guesses: list[int]
    allowed: bytes | None
    top_logprobs: int | None
    is_last: bool


class Leeway(NamedTuple):
    """What a turn's constraint says of its next tokens."""

    allowed: bytes | None = None
    forced: Sequence[int] = ()


@dataclass(frozen=True, kw_only=True)
class Manner:
    """How a turn's tokens are drawn."""

    limit: int  # of tokens to generate
    sampler: native.Sampler
    top_logprobs: int | None  # None: no logprobs at all
    drafts: bool
    masked: bool  # each token waits for the turn to give its leeway


class WritingJob(Job):
    def __init__(self, order: Order, manner: Manner) -> None:
        super().__init__(order)
        self.manner = manner
        self.leeway = Leeway()  # the turn sets it before it asks
        self.row: int | None = None  # of its next logits, if they are among the last step's
        self._guesses: list[int] = []  # in the sequence, and not yet compared
        self._drafter: Drafter | None = None

    @property
    def waits_for_turn(self) -> bool:
        """Free decoding may be one step ahead of its turn, so that delivery overlaps the step."""
        lead = 1 if len(self.tokens) > self.input_size and not self.manner.masked else 0
        return self._asked + lead <= self._answered

    @property
    def decoding(self) -> bool:
        return len(self.tokens) > self.input_size and self.pending <= MAX_DRAFT + 1

    @property
    def _left(self) -> int:
        """Tokens that it may still generate."""
        return self.input_size + self.manner.limit - len(self.tokens)

    def segment(self, share: Share) -> Segment:
        end = self._end_within(share.rows)
        is_whole = end == len(self.tokens)
        self._guesses = self._draft(share) if is_whole and self.decoding else []
        outputs = 1 + len(self._guesses) if is_whole and self.manner.limit else 0
        tokens = [*self.tokens[self.sequence.position : end], *self._guesses]
        return Segment(self.sequence, tokens, outputs, self.cancel)

    def commit_step(self, segment: Segment, first_row: int) -> None:
        super().commit_step(segment, first_row)
        if segment.outputs:
            self.row = first_row
            self._count(drafted=len(self._guesses))
        elif not self.pending:  # the input fills the context
            self.finished = True
            self._send()
        elif len(self.tokens) == self.input_size:
            self._report_input()

    def draw(self, row: int) -> Draw:
        """A mask holds for one token, so it stops the draw from following the guesses."""
        manner = self.manner
        guesses = [] if manner.masked else self._guesses
        allowed = self.leeway.allowed
        return Draw(manner.sampler, row, guesses, allowed, manner.top_logprobs, self._left == 1)

    def commit_draw(
        self, tokens: list[int], logprobs: list[Logprobs], error: Edge0Error | None
    ) -> None:
        before = len(self.tokens)
        for token in tokens:
            self._append(token)
            if self.finished:
                break
        failure = None
        if error and not self.finished:
            failure = Failure(error, ErrorStage.SAMPLING)
            self.finished = True
            self.poisoned = isinstance(error, BackendError)  # such logits come from such state
        self._send(tokens[: len(self.tokens) - before], logprobs, failure)

    def drop_logits(self) -> None:
        """Undoes the guesses that were not compared."""
        self.row = None
        self._guesses = []
        if self.sequence.position >= len(self.tokens):
            self.sequence.rewind(len(self.tokens) - 1)

    def close(self) -> None:
        if self._drafter:
            self._drafter.close()

    def _append(self, token: int) -> None:
        assert self.row is not None
        self.tokens.append(token)
        self.finished = not self._left or token in self.order.model.tokenizer.end_tokens
        if self.manner.drafts and not self.finished:
            self._drafter = self._drafter or Drafter(
                self.order.model, self.tokens, self.manner.sampler, self.cancel
            )
            self._drafter.note(self.row)
        if not self.finished and self._guesses[:1] == [token]:
            self.row += 1
            self._guesses = self._guesses[1:]
            self._count(accepted=1)
        else:
            self.drop_logits()

    def _draft(self, share: Share) -> list[int]:
        if not self._drafter:
            return []
        behind = self.pending - 1
        most = min(share.outputs - 1, share.rows - self.pending, MAX_DRAFT - behind, self._left - 1)
        opening = Opening(most, share.decoding, behind, self._left, self.leeway.forced)
        return self._drafter.propose(opening)

    def _count(self, drafted: int = 0, accepted: int = 0) -> None:
        if drafted or accepted:
            so_far = self._speculation
            self._speculation = Speculation(so_far.drafted + drafted, so_far.accepted + accepted)
