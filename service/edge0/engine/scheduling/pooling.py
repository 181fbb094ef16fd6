"""The work of an embedding or a reranking: many texts, each of which gives one row."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from edge0 import native
from edge0.engine.models.loaded import LoadedModel
from edge0.engine.scheduling.cancel import CancelToken
from edge0.engine.scheduling.job import Segment
from edge0.engine.scheduling.pages import Pages
from edge0.errors import Edge0Error
from edge0.text import Passage

LOOK_AHEAD = 32  # texts that may be passed over, to fill a step with shorter ones


class _Text(NamedTuple):
    number: int
    sequence: native.Sequence


class Batch:
    """Texts lie end to end in a step. A decoder's may span several steps, and keep no state after.

    The call's thread only reads the figures, and `rows` once it is finished.
    """

    def __init__(self, model: LoadedModel, passages: Sequence[Passage], token: CancelToken) -> None:
        self.model = model
        self.token = token
        self.rows: list[bytes] = [b""] * len(passages)  # float32
        self.computed = 0
        self.error: Edge0Error | None = None
        self.began_at, self.stepped_at = time.monotonic(), 0.0
        self.finished = not passages
        self._passages = passages
        self._waiting = deque(range(len(passages)))
        self._begun: _Text | None = None  # one that the last step had no room to finish
        self._gave_way = False

    @property
    def live(self) -> bool:
        return not self.finished and not self.token.flag.is_set()

    def finish(self, error: Edge0Error | None = None) -> None:
        self.error, self.finished = error, True
        self.token.wake_ups.put(None)

    def close(self) -> None:
        """Frees its pages, which an error's traceback would else keep. No step may be using it."""
        self._begun = None

    def step(self, rows: int, pages: Pages, batches: Sequence["Batch"]) -> bool:
        """Returns False if it found no memory. `batches` are the live ones, the oldest first."""
        core = self.model.core
        self.stepped_at = time.monotonic()
        rival = pages.oldest_job()
        is_oldest = self is batches[0] and not (rival and rival.began_at < self.began_at)
        if self._gave_way and not is_oldest:
            return False  # it would only lose its work again
        packed = dict(self._pack(rows, pages, is_oldest))
        self._gave_way = not packed
        if not packed:
            return False
        second_from = [self._passages[text.number].second_from for text in packed]
        if not core.step(list(packed.values()), second_from=second_from):
            return True
        whole = [text for text, segment in packed.items() if segment.outputs]
        self._begun = next((text for text in packed if not packed[text].outputs), None)
        self.computed += sum(len(segment.tokens) for segment in packed.values())
        for row, text in enumerate(whole):
            self.rows[text.number] = core.logits(row).tobytes()
            core.discard(text.sequence)
        if not self._waiting and not self._begun:
            self.finish()
        return True

    def _pack(self, rows: int, pages: Pages, is_oldest: bool) -> Iterator[tuple[_Text, Segment]]:
        for count in range(self.model.plan.step_segments):
            text = self._next_text(rows, is_first=not count)
            if not text:
                return
            tokens = self._passages[text.number].tokens[text.sequence.position :]
            size = len(tokens) if self.model.plan.whole_texts else min(len(tokens), rows)
            since = self.began_at if is_oldest and not count else None
            if not pages.reserve(text.sequence, size, since):
                # It holds no pages while it waits, so it cannot block the turn that it waits for.
                self.computed -= text.sequence.position
                self._waiting.appendleft(text.number)
                return
            rows -= size
            yield text, Segment(text.sequence, tokens[:size], size == len(tokens), self.token.flag)

    def _next_text(self, rows: int, is_first: bool) -> _Text | None:
        """The first of a step may have any length."""
        if self._begun:
            text, self._begun = self._begun, None
            return text
        for place in range(min(len(self._waiting), LOOK_AHEAD)):
            number = self._waiting[place]
            if is_first or len(self._passages[number].tokens) <= rows:
                del self._waiting[place]
                return _Text(number, self.model.core.create_sequence())
        return None
