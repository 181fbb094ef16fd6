"""How many tokens of a prompt a step takes, so that computing them hides the step's reads."""

import math

from edge0.engine.models.loaded import LoadedModel
from edge0.engine.models.planning import PREFILL_CHUNKS

USUAL_ROWS = PREFILL_CHUNKS[0]
LEAST_MEASURED_ROWS = 64  # with fewer, a token takes much longer than in a long step
HEADROOM = 2  # reads overlap computing only in part, and storage is not steady


class Pace:
    """Of one model. A step reads nearly all experts, however many tokens it has.

    A longer one than that needs takes more slots for its workspace, and keeps other turns waiting.
    """

    def __init__(self, model: LoadedModel) -> None:
        self._model = model
        self._use = model.core.storage_use()
        self._hiding_rows = math.inf  # until it is measured

    def rows(self, pending: int) -> int:
        """A prompt is cut evenly, as a short last step would read as much as the others."""
        plan = self._model.plan
        if not plan.slots_grow or plan.prefill_chunk <= USUAL_ROWS:
            return plan.prefill_chunk
        enough = max(self._hiding_rows, USUAL_ROWS)
        steps = max(1, int(pending / enough), math.ceil(pending / plan.prefill_chunk))
        return max(math.ceil(pending / steps), USUAL_ROWS)

    def observe(self, rows: int, seconds: float) -> None:
        """Call after each step that completes."""
        plan = self._model.plan
        if not plan.slots_grow:
            return
        before, self._use = self._use, self._model.core.storage_use()
        read_bytes = self._use.bytes - before.bytes
        computing = seconds - (self._use.wait_seconds - before.wait_seconds)
        if rows >= LEAST_MEASURED_ROWS and computing > 0:
            byte_seconds = (self._use.busy_seconds - before.busy_seconds) / max(read_bytes, 1)
            self._hiding_rows = HEADROOM * plan.most_bytes_read * byte_seconds * rows / computing
