"""A call as the scheduler sees it: a list of tokens that asks for logits."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from queue import Empty
from typing import NamedTuple

from edge0 import native
from edge0.engine.models.loaded import LoadedModel
from edge0.engine.scheduling.cancel import CancelToken
from edge0.engine.sessions.prefixes import Owner
from edge0.engine.tokens import as_tokens
from edge0.engine.turn.results import ErrorStage, ReuseMethod, Speculation
from edge0.errors import Edge0Error

Logprobs = tuple[float, list[tuple[int, float]]]  # the token's, and the likeliest tokens'

PROGRESS_SECONDS = 0.5  # between reports from within a step that reads from storage


class Segment(NamedTuple):
    sequence: native.Sequence
    tokens: list[int]
    outputs: int
    cancel: native.CancelFlag


class Share(NamedTuple):
    """What a job may take of a step."""

    rows: int
    outputs: int
    decoding: int  # jobs in the step that do


class Failure(NamedTuple):
    error: Edge0Error
    stage: ErrorStage


class Update(NamedTuple):
    """News for the call. With no tokens, it tells of progress in the input."""

    tokens: list[int]
    logprobs: list[Logprobs]
    speculation: Speculation
    failure: Failure | None
    is_last: bool


@dataclass(frozen=True, kw_only=True)
class Order:
    """What a call asks of the scheduler."""

    model: LoadedModel
    tokens: Sequence[int]
    token: CancelToken
    reuse: bool
    adapter: int  # as its sequence counts them
    branch_points: Sequence[int] = ()
    owner: Owner | None = None
    parent: "Job | None" = None  # it goes on from this job's state, and from no other
    reports_input: bool = False  # each chunk of input waits for the call to have seen the last


class Job(ABC):
    """Whatever lies past the sequence's position is computed next.

    That one rule serves prefill, decode, the tokens that recurrent state loses when a wrong draft
    is undone, and those whose pages an older job has taken.

    The call's thread only uses `ask` and `next_update`, and reads the figures.
    """

    def __init__(self, order: Order) -> None:
        self.order = order
        self.core = order.model.core
        self.cancel = order.token.flag
        self.tokens = as_tokens(order.tokens)
        self.input_size = len(self.tokens)
        self.sequence = self.core.create_sequence(adapter=order.adapter)
        self.branch_points = list(order.branch_points)
        self.reuse_method: ReuseMethod | None = None  # None: it has not begun
        self.reused = 0
        self.kept: int | None = None  # once the call has left: the tokens worth keeping
        self.seeks_start = True
        self.finished = self.poisoned = False
        self.began_at = self.updated_at = time.monotonic()
        self.passed_over = 0  # steps in a row that had no room for it

        self._computed = 0
        self._under_way = range(0)  # what `_computed` passes through in the present step
        self._foreseen = 0
        self._is_interim = False  # the last update came from within a step, and answered nothing
        self._updates: deque[Update] = deque()
        self._asked = 1
        self._answered = 0
        self._speculation = Speculation()

    def ask(self) -> None:
        """The call is done with all updates that it took, and wants another."""
        self._asked += not self._is_interim

    def next_update(self) -> Update | None:
        """Waits for it. None once the call is cancelled."""
        token = self.order.token
        reports_within = self.order.reports_input and self.order.model.plan.streams
        while not token.cancelled:
            self._is_interim = not self._updates
            if not self._is_interim:
                return self._updates.popleft()
            try:
                token.wake_ups.get(timeout=PROGRESS_SECONDS if reports_within else None)
            except Empty:
                if self._under_way:
                    return Update([], [], self._speculation, None, is_last=False)
        return None

    @property
    def computed(self) -> int:
        """Tokens of input. While it is live, a step that is under way counts for its share."""
        if not self.live:
            return self._computed
        if tokens := self._under_way:
            done = tokens.start + int((len(tokens) - 1) * self.core.step_progress)
            self._foreseen = max(self._foreseen, done)
        return max(self._computed, self._foreseen)

    @property
    def live(self) -> bool:
        return not self.finished and not self.cancel.is_set()

    @property
    def waits_for_turn(self) -> bool:
        return self._asked <= self._answered

    @property
    def pending(self) -> int:
        return len(self.tokens) - self.sequence.position

    @property
    def decoding(self) -> bool:
        return False

    def start_from(self, sequence: native.Sequence, method: ReuseMethod) -> None:
        """Again after it has lost all its pages; the figures stay those of the first start."""
        self.sequence = sequence
        self.seeks_start = False
        self._keep_branch_point()
        if self.reuse_method is None:
            self.reused, self.reuse_method = sequence.position, method
            self._report_input()

    @abstractmethod
    def segment(self, share: Share) -> Segment:
        """Its part of the next step."""

    def begin_step(self, segment: Segment) -> None:
        if self.order.model.plan.streams:
            end = self.sequence.position + len(segment.tokens)
            self._under_way = range(self._computed, self._computed_at(end))

    def commit_step(self, segment: Segment, first_row: int) -> None:
        self._keep_branch_point()
        self._computed = self._computed_at(self.sequence.position)
        self._under_way = range(0)

    def _computed_at(self, position: int) -> int:
        return max(self._computed, min(position, self.input_size) - self.reused)

    def fail(self, error: Edge0Error, stage: ErrorStage = ErrorStage.FORWARD) -> None:
        self.finished = True
        self._send(failure=Failure(error, stage))

    def close(self) -> None:  # noqa: B027
        """It takes no more steps."""

    def _end_within(self, rows: int) -> int:
        """Where its next segment ends. State that forgets stops at each place for a checkpoint."""
        position = self.sequence.position
        end = min(len(self.tokens), position + rows)
        if not self.order.model.plan.forgets:
            return end
        return min([end, *(point for point in self.branch_points if point > position)])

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
