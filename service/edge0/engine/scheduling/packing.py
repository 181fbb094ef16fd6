"""Fills a step with the tokens of several jobs, and finds memory for them."""

import time
from collections.abc import Sequence

from edge0.engine.models.planning import Plan
from edge0.engine.scheduling.job import Job, Segment, Share
from edge0.engine.scheduling.pace import Pace
from edge0.engine.sessions.prefixes import Prefixes, drop_last_page
from edge0.errors import BudgetExceededError

# Prefill rows in a step while other turns decode. A GPU computes many more in the same time.
SHARED_CPU_ROWS, SHARED_GPU_ROWS = 64, 512
MOST_PASSES = 2  # after which a long prompt goes before shorter ones
STALLED_SECONDS = 1.0  # in its receiver, after which a turn no longer keeps others from its pages


def pack(
    ready: Sequence[Job], jobs: Sequence[Job], prefixes: Prefixes, pace: Pace
) -> dict[Job, Segment]:
    """The ready jobs are of one model. Those nearest to a token go first."""
    plan = ready[0].order.model.plan
    rows, outputs = plan.step_rows, plan.step_outputs
    prefill_rows = min(rows_for_input(plan, jobs), pace.rows(min(job.pending for job in ready)))
    decoding = waiting = sum(job.decoding and not job.seeks_start for job in ready)

    segments: dict[Job, Segment] = {}
    for job in sorted(ready, key=_urgency):
        is_decoding = job.decoding
        has_room = outputs > 0 and len(segments) < plan.step_segments
        most = (rows if is_decoding else min(rows, prefill_rows)) if has_room else 0
        job.passed_over = 0 if most else job.passed_over + 1
        if not most or job.seeks_start:
            continue
        waiting -= is_decoding  # each later one is left an output
        segment = job.segment(Share(most, max(outputs - max(waiting, 0), 1), decoding))
        if _reserve(job, len(segment.tokens), jobs, segments, prefixes):
            segments[job] = segment
            rows -= len(segment.tokens)
            outputs -= segment.outputs
            prefill_rows -= 0 if is_decoding else len(segment.tokens)
    return segments


def rows_for_input(plan: Plan, jobs: Sequence[Job]) -> int:
    """Few while other turns decode, whose tokens wait for the step."""
    if not any(job.decoding and job.live for job in jobs):
        return plan.prefill_chunk
    shared_rows = SHARED_CPU_ROWS if plan.prefill_device == "CPU" else SHARED_GPU_ROWS
    return min(plan.prefill_chunk, shared_rows)


def _urgency(job: Job) -> tuple[bool, int, int]:
    overdue = job.passed_over if job.passed_over >= MOST_PASSES else 0
    return not job.decoding, -overdue, job.pending


def _is_moving(job: Job) -> bool:
    is_stalled = job.waits_for_turn and time.monotonic() - job.updated_at > STALLED_SECONDS
    return job.live and not is_stalled


def _reserve(
    job: Job, rows: int, jobs: Sequence[Job], segments: dict[Job, Segment], prefixes: Prefixes
) -> bool:
    """Idle prefixes give way to any job, and other jobs to the oldest.

    Each job's limit fits beside what the sessions held when it began. So the oldest always gets its
    pages, if need be from what a session has added since, and each job becomes the oldest in time.
    """
    while True:
        try:
            job.sequence.reserve(rows)
        except BudgetExceededError:
            if prefixes.shed():
                continue
            if job is not next(filter(_is_moving, jobs), None):
                return False
            if not (_shed_youngest(job, jobs, segments) or prefixes.shed_pinned(job.began_at)):
                return False  # until the pages that are being saved or restored come back
        else:
            return True


def _shed_youngest(oldest: Job, jobs: Sequence[Job], segments: dict[Job, Segment]) -> bool:
    for job in reversed(jobs):
        if job is not oldest and not job.seeks_start:
            segments.pop(job, None)
            job.seeks_start = drop_last_page(job.sequence) == 0
            return True
    return False
