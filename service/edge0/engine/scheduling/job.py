"""A turn as the scheduler sees it: a growing list of tokens that asks for logits."""

import time
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from edge0 import native
from edge0.engine.models.loaded import LoadedModel, Request
from edge0.engine.scheduling.cancel import CancelToken
from edge0.engine.scheduling.drafts import MAX_DRAFT, Drafter
from edge0.engine.sessions.prefixes import Owner
from edge0.engine.tokens import as_tokens
from edge0.engine.turn.results import ErrorStage, ReuseMethod, Speculation
from edge0.errors import BackendError, Edge0Error

# How likely a drafted token must be. A wrong one costs more where its step must be computed again,
# or where its experts are read from storage.
LEAST_CHANCE, LEAST_COSTLY_CHANCE = 0.45, 0.7

Logprobs = tuple[float, list[tuple[int, float]]]  # the token's, and the likeliest tokens'


class Segment(NamedTuple):
    sequence: native.Sequence
    tokens: list[int]
    outputs: int
    cancel: native.CancelFlag


class Draw(NamedTuple):
    sampler: native.Sampler
    row: int
    guesses: list[int]
    allowed: bytes | None
    top_logprobs: int | None
    is_last: bool


class Failure(NamedTuple):
    error: Edge0Error
    stage: ErrorStage


class Update(NamedTuple):
    """News for the turn. With no tokens, it tells of progress in the input."""

    tokens: list[int]
    logprobs: list[Logprobs]
    speculation: Speculation
    failure: Failure | None
    is_last: bool


@dataclass(frozen=True, kw_only=True)
class Order:
    """What a turn asks of the scheduler."""

    model: LoadedModel
    request: Request
    limit: int  # of tokens to generate
    sampler: native.Sampler
    token: CancelToken
    owner: Owner | None
    masked: bool  # each token waits for the turn to say which are allowed
    reports_input: bool  # each chunk of input waits for the turn to have seen the one before


class Job:
    """Whatever lies past the sequence's position is computed next.

    That one rule serves prefill, decode, the tokens that recurrent state loses when a wrong draft
    is undone, and those whose pages an older job has taken.

    The turn's thread only calls `ask` and `next_update`, and reads the figures.
    """

    def __init__(self, order: Order) -> None:
        settings = order.request.configuration
        self.order = order
        self.core = order.model.core
        self.cancel = order.token.flag
        self.tokens = as_tokens(order.request.prompt.tokens)
        self.input_size = len(self.tokens)
        self.sequence = self.core.create_sequence()
        self.branch_points = list(order.request.prompt.branch_points)
        self.reuse_method: ReuseMethod | None = None  # None: it has not begun
        self.reused = self.computed = 0
        self.kept: int | None = None  # once the turn has left: the tokens worth keeping
        self.row: int | None = None  # of its next logits, if they are among the last step's
        self.seeks_start = True
        self.finished = self.poisoned = False
        self.began_at = self.updated_at = time.monotonic()
        self.passed_over = 0  # steps in a row that had no room for it

        self._updates: deque[Update] = deque()
        self._asked = self._answered = 0
        self._allowed: bytes | None = None
        self._wants_logprobs = settings.logprobs or settings.top_logprobs > 0
        self._drafter: Drafter | None = None
        self._guesses: list[int] = []  # in the sequence, and not yet compared
        self._speculation = Speculation()

    def ask(self, allowed: bytes | None) -> None:
        """The turn is done with all updates that it took, and wants another."""
        self._allowed = allowed
        self._asked += 1

    def next_update(self) -> Update | None:
        """Waits for it. None once the turn is cancelled."""
        token = self.order.token
        while not token.cancelled:
            if self._updates:
                return self._updates.popleft()
            token.wake_ups.get()
        return None

    @property
    def live(self) -> bool:
        return not self.finished and not self.cancel.is_set()

    @property
    def waits_for_turn(self) -> bool:
        """Free decoding may be one step ahead of its turn, so that delivery overlaps the step."""
        lead = 1 if len(self.tokens) > self.input_size and not self.order.masked else 0
        return self._asked + lead <= self._answered

    @property
    def pending(self) -> int:
        return len(self.tokens) - self.sequence.position

    @property
    def decoding(self) -> bool:
        return len(self.tokens) > self.input_size and self.pending <= MAX_DRAFT + 1

    @property
    def _left(self) -> int:
        """Tokens that it may still generate."""
        return self.input_size + self.order.limit - len(self.tokens)

    def start_from(self, sequence: native.Sequence, method: ReuseMethod) -> None:
        """Again after it has lost all its pages; the figures stay those of the first start."""
        self.sequence = sequence
        self.seeks_start = False
        self._keep_branch_point()
        if self.reuse_method is None:
            self.reused, self.reuse_method = sequence.position, method
            self._report_input()

    def segment(self, rows: int, draft_rows: int) -> Segment:
        """Up to `rows` tokens for the next step, and perhaps `draft_rows` more."""
        position, size = self.sequence.position, len(self.tokens)
        end = min(size, position + rows)
        if self.order.model.plan.forgets:
            end = min([end, *(point for point in self.branch_points if point > position)])
        is_next_token = size > self.input_size and position == size - 1
        self._guesses = self._draft(draft_rows) if is_next_token else []
        outputs = 1 + len(self._guesses) if end == size and self.order.limit else 0
        tokens = [*self.tokens[position:end], *self._guesses]
        return Segment(self.sequence, tokens, outputs, self.cancel)

    def commit_step(self, first_row: int | None) -> None:
        self._keep_branch_point()
        position = min(self.sequence.position, self.input_size)
        self.computed = max(self.computed, position - self.reused)
        if first_row is not None:
            self.row = first_row
            self._count(drafted=len(self._guesses))
        elif not self.pending:  # the input fills the context
            self.finished = True
            self._send()
        elif len(self.tokens) == self.input_size:
            self._report_input()

    def draw(self, row: int) -> Draw:
        """A mask holds for one token, so it stops the draw from following the guesses."""
        top = self.order.request.configuration.top_logprobs if self._wants_logprobs else None
        guesses = [] if self.order.masked else self._guesses
        return Draw(self.order.sampler, row, guesses, self._allowed, top, self._left == 1)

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

    def fail(self, error: Edge0Error) -> None:
        self.finished = True
        self._send(failure=Failure(error, ErrorStage.FORWARD))

    def drop_logits(self) -> None:
        """Undoes the guesses that were not compared."""
        self.row = None
        self._guesses = []
        if self.sequence.position >= len(self.tokens):
            self.sequence.rewind(len(self.tokens) - 1)

    def _append(self, token: int) -> None:
        self.tokens.append(token)
        self.finished = not self._left or token in self.order.model.tokenizer.end_tokens
        if self.row is not None and not self.finished and self._guesses[:1] == [token]:
            self.row += 1
            self._guesses = self._guesses[1:]
            self._count(accepted=1)
        else:
            self.drop_logits()

    def _draft(self, most: int) -> list[int]:
        if not self.order.request.configuration.speculation:
            return []
        if not self._drafter:
            plan = self.order.model.plan
            costly = plan.graph.recurrent or plan.slots
            self._drafter = Drafter(self.tokens, LEAST_COSTLY_CHANCE if costly else LEAST_CHANCE)
        return self._drafter.propose(min(most, self._left - 1))

    def _count(self, drafted: int = 0, accepted: int = 0) -> None:
        if drafted or accepted:
            so_far = self._speculation
            self._speculation = Speculation(so_far.drafted + drafted, so_far.accepted + accepted)

    def _keep_branch_point(self) -> None:
        if self.sequence.position in self.branch_points:
            # Conversations share what comes before the first one, the system prompt.
            self.sequence.checkpoint(lasting=self.sequence.position == self.branch_points[0])

    def _report_input(self) -> None:
        if self.order.reports_input:
            self._send()

    def _send(
        self,
        tokens: list[int] | None = None,
        logprobs: list[Logprobs] | None = None,
        failure: Failure | None = None,
    ) -> None:
        update = Update(tokens or [], logprobs or [], self._speculation, failure, self.finished)
        self._updates.append(update)
        self._answered += 1
        self.updated_at = time.monotonic()
        self.order.token.wake_ups.put(None)
