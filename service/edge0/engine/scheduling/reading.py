"""The job of a score, which looks up given tokens in its logits and draws none."""

from collections.abc import Sequence

from edge0.engine.scheduling.job import Job, Logprobs, Order, Segment, Share
from edge0.engine.turn.results import ErrorStage
from edge0.errors import BackendError


class ReadingJob(Job):
    """`wanted` has, for each of its last tokens, the tokens to score as the next one.

    Its one update has their logprobs, in that order.
    """

    def __init__(self, order: Order, wanted: Sequence[Sequence[int]], top: int) -> None:
        super().__init__(order)
        self._wanted = wanted
        self._top = top
        self._scored = 0  # entries of `wanted`
        self._logprobs: list[Logprobs] = []

    def segment(self, share: Share) -> Segment:
        unscored = len(self.tokens) - len(self._wanted) + self._scored
        end = min(self._end_within(share.rows), unscored + share.outputs)
        tokens = self.tokens[self.sequence.position : end].tolist()
        return Segment(self.sequence, tokens, max(end - unscored, 0), self.cancel)

    def commit_step(self, segment: Segment, first_row: int) -> None:
        super().commit_step(segment, first_row)
        by_row = self._wanted[self._scored : self._scored + segment.outputs]
        asked = [(row, token) for row, tokens in enumerate(by_row, first_row) for token in tokens]
        try:
            self._logprobs += self.core.score(asked, self._top)
        except BackendError as error:
            self.poisoned = True  # such logits come from such state
            self.fail(error, ErrorStage.SAMPLING)
            return
        self._scored += segment.outputs
        if self._scored == len(self._wanted):
            self.finished = True
            self._send(logprobs=self._logprobs)
