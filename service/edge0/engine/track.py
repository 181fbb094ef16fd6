"""A turn as the model sees it: a growing list of tokens that asks for logits."""

from collections import deque

from edge0 import native
from edge0.engine.conversation import Conversation
from edge0.engine.drafts import Drafter
from edge0.engine.loaded import Request

Segment = tuple[native.State, list[int], int, native.CancelFlag]

# How likely a drafted token must be. A wrong one costs more where its step must be computed again,
# or where its experts are read from storage.
LEAST_CHANCE, LEAST_COSTLY_CHANCE = 0.45, 0.7


class Track:
    """Its turn appends each sampled token to `tokens`, and takes the next logits.

    Whatever lies past the state's position is computed next. That one rule serves prefill, decode,
    and the tokens that recurrent state loses when a wrong draft is undone.
    """

    def __init__(
        self, conversation: Conversation, request: Request, limit: int, cancel: native.CancelFlag
    ) -> None:
        self.model = conversation.model
        self.tokens = conversation.tokens
        self.cancel = cancel
        self.position = self.reused = conversation.state.position
        self.drafted = self.accepted = 0
        self._state = conversation.state
        self._input = len(self.tokens)
        self._end = self._input + limit
        self._speculates = request.configuration.speculation
        self._drafter: Drafter | None = None
        self._guesses: deque[int] = deque()  # drafted, and not yet compared
        self._logits: deque[memoryview] = deque()  # the row after each guess
        recurrent = self.model.plan.graph.recurrent
        self._branch_points = request.prompt.branch_points if recurrent else []

    @property
    def decoding(self) -> bool:
        return len(self.tokens) > self._input

    @property
    def pending(self) -> int:
        return len(self.tokens) - self.position

    def drafted_logits(self) -> memoryview | None:
        """The next logits, if the last step guessed the last token. Else prepares for a step."""
        if self._logits and self._guesses.popleft() == self.tokens[-1]:
            self.accepted += 1
            return self._logits.popleft()
        self._undo_guesses()
        return None

    def segment(self, rows: int, draft_rows: int) -> Segment:
        """Up to `rows` tokens for the next step, and perhaps `draft_rows` more."""
        end = min(len(self.tokens), self.position + rows)
        if not self.decoding:
            end = min([end, *(point for point in self._branch_points if point > self.position)])
        elif self._speculates and self.pending == 1:
            self._guesses.extend(self._draft(min(draft_rows, self._end - end - 1)))
        outputs = 1 + len(self._guesses) if end == len(self.tokens) else 0
        tokens = [*self.tokens[self.position : end], *self._guesses]
        return self._state, tokens, outputs, self.cancel

    def commit(self, logits: list[memoryview]) -> memoryview | None:
        """Takes in a step, and returns the next logits if it got that far."""
        before, self.position = self.position, self._state.position
        if self.position > before and self.position in self._branch_points:
            self._state.checkpoint()
        if not logits:
            return None
        self.drafted += len(self._guesses)
        self._logits.extend(logits[1:])
        return logits[0]

    def close(self) -> None:
        """Leaves in `tokens` exactly those that the state holds."""
        self.position = self._state.position
        if self._guesses or self.position > len(self.tokens):
            self._undo_guesses()
        del self.tokens[self.position :]

    def _draft(self, most: int) -> list[int]:
        if not self._drafter:  # built after the first token, which it would delay
            costly = self.model.plan.graph.recurrent or self.model.plan.slots
            self._drafter = Drafter(self.tokens, LEAST_COSTLY_CHANCE if costly else LEAST_CHANCE)
        return self._drafter.propose(most)

    def _undo_guesses(self) -> None:
        self._guesses.clear()
        self._logits.clear()
        if self.position >= len(self.tokens):
            self.position = self._state.rewind(len(self.tokens) - 1)
