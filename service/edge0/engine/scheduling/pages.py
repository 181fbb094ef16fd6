"""Finds pages for a step, and decides who gives way.

Idle prefixes give way to any call, and jobs to the oldest call. Each call's limit fits beside what
the sessions held when it began. So the oldest always gets its pages, if need be from what a session
has added since, and each call becomes the oldest in time.
"""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from edge0 import native
from edge0.engine.scheduling.job import Job
from edge0.engine.sessions.prefixes import Prefixes, drop_last_page
from edge0.errors import BudgetExceededError

STALLED_SECONDS = 1.0  # in its receiver, after which a turn no longer keeps others from its pages


class Pages(NamedTuple):
    """Those who hold them."""

    jobs: Sequence[Job]  # the oldest first
    prefixes: Prefixes

    def oldest_job(self) -> Job | None:
        return next(filter(_is_moving, self.jobs), None)

    def reserve(
        self,
        sequence: native.Sequence,
        rows: int,
        oldest_since: float | None,
        on_shed: Callable[[Job], object] = lambda job: None,
    ) -> bool:
        """`oldest_since` is when the call began, if it is the oldest."""
        while True:
            try:
                sequence.reserve(rows)
            except BudgetExceededError:
                if self.prefixes.shed():
                    continue
                if oldest_since is None:
                    return False
                if youngest := self._youngest_but_for(sequence):
                    on_shed(youngest)
                    youngest.seeks_start = drop_last_page(youngest.sequence) == 0
                elif not self.prefixes.shed_pinned(oldest_since):
                    return False  # until the pages that are being saved or restored come back
            else:
                return True

    def _youngest_but_for(self, sequence: native.Sequence) -> Job | None:
        others = (job for job in reversed(self.jobs) if job.sequence is not sequence)
        return next((job for job in others if not job.seeks_start), None)


def _is_moving(job: Job) -> bool:
    is_stalled = job.waits_for_turn and time.monotonic() - job.updated_at > STALLED_SECONDS
    return job.live and not is_stalled
