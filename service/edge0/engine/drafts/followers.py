"""A helper's view of one turn: a sequence of its own, which follows the turn's last tokens."""

import math
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from itertools import count

from edge0 import native
from edge0.engine.drafts.draft import MAX_DRAFT, Guess
from edge0.engine.drafts.helper import Helper
from edge0.engine.models.planning import HELPER_ROWS
from edge0.engine.tokens import Tokens
from edge0.errors import BudgetExceededError


class Follower(ABC):
    """`tokens` are the turn's, which their owner extends."""

    def __init__(
        self, helper: Helper, tokens: Tokens, sampler: native.Sampler, cancel: native.CancelFlag
    ) -> None:
        self._helper = helper
        self._tokens = tokens
        self._sampler = sampler
        self._cancel = cancel
        self._sequence = helper.core.create_sequence()
        self._made: list[tuple[int, float]] = []  # the last guesses, each with its probability
        self._made_at = 0

    def close(self) -> None:
        self._helper.core.discard(self._sequence)

    def note(self, core: native.Model, row: int) -> None:  # noqa: B027
        """The turn's last token was drawn from this row of its model's last step."""

    def guesses(self) -> Iterator[Guess]:
        self._learn()
        core, has_logits = self._helper.core, self._catch_up()
        self._sequence.checkpoint()
        for ahead in count():
            if not has_logits:
                return
            token = self._sampler.foresee(core.logits(0), ahead)
            if token >= self._helper.vocabulary:
                return
            probability = math.exp(native.logprobs(core.logits(0), token, 0)[0])
            self._made.append((token, probability))
            yield Guess(token, self._helper.chance(probability))
            has_logits = self._step([token], self._given_with_guess())

    @abstractmethod
    def _catch_up(self) -> bool:
        """Whether the helper's last step gave logits for the turn's next token."""

    def _given_with_guess(self) -> bytes:
        return b""

    def _has_room(self, end: int) -> bool:
        return end + MAX_DRAFT <= self._helper.context

    def _learn(self) -> None:
        """Also from a guess that was not drafted."""
        for (guess, probability), token in zip(
            self._made, self._tokens[self._made_at :], strict=False
        ):
            self._helper.learn(probability, guess == token)
            if guess != token:
                break
        self._made, self._made_at = [], len(self._tokens)

    def _step(self, tokens: list[int], given: bytes = b"") -> bool:
        segment = self._sequence, tokens, 1, self._cancel
        while True:
            start = time.perf_counter()
            try:
                completed = self._helper.core.step([segment], given=given)
            except BudgetExceededError:
                if not self._helper.shed():
                    return False
            else:
                if len(tokens) <= 2:
                    self._helper.time_guess(time.perf_counter() - start)
                return completed


class SmallModel(Follower):
    """It sees only the end of a long conversation, which bounds its time and its memory."""

    _first = 0  # of the turn's tokens, where its sequence begins

    def _catch_up(self) -> bool:
        tokens, sequence = self._tokens, self._sequence
        seen = tokens[self._first :]
        known = sequence.rewind(min(sequence.shared_prefix(seen), len(seen) - 1))
        if len(seen) - known > HELPER_ROWS or not self._has_room(len(seen)):
            self._first = max(len(tokens) - HELPER_ROWS, 0)
            seen, known = tokens[self._first :], sequence.rewind(0)
        unseen = seen[known:].tolist()
        return max(unseen) < self._helper.vocabulary and self._step(unseen)


class PredictionLayer(Follower):
    """It takes a token with the hidden state that it was drawn from, and so sees no prompt."""

    def __init__(
        self, helper: Helper, tokens: Tokens, sampler: native.Sampler, cancel: native.CancelFlag
    ) -> None:
        super().__init__(helper, tokens, sampler, cancel)
        self._unseen: deque[tuple[int, bytes]] = deque(maxlen=MAX_DRAFT + 1)
        self._settled = 0  # later positions hold guesses

    def note(self, core: native.Model, row: int) -> None:
        self._unseen.append((self._tokens[-1], core.hidden(row)))

    def _catch_up(self) -> bool:
        has_room = self._has_room(self._settled + len(self._unseen))
        self._sequence.rewind(self._settled if has_room else 0)
        tokens = [token for token, _ in self._unseen]
        completed = bool(tokens) and self._step(tokens, b"".join(row for _, row in self._unseen))
        self._settled = self._sequence.position
        self._unseen.clear()
        return completed

    def _given_with_guess(self) -> bytes:
        return self._helper.core.hidden(0)
