"""Fills a step with the tokens of several jobs."""

from collections.abc import Sequence

from edge0.engine.models.planning import Plan
from edge0.engine.scheduling.job import Job, Segment, Share
from edge0.engine.scheduling.pace import Pace
from edge0.engine.scheduling.pages import Pages

# Prefill rows in a step while other turns decode. A GPU computes many more in the same time.
SHARED_CPU_ROWS, SHARED_GPU_ROWS = 64, 512
MOST_PASSES = 2  # after which a long prompt goes before shorter ones


def pack(ready: Sequence[Job], pages: Pages, pace: Pace) -> dict[Job, Segment]:
    """The ready jobs are of one model. Those nearest to a token go first."""
    plan = ready[0].order.model.plan
    rows, outputs = plan.step_rows, plan.step_outputs
    shortest = min(job.pending for job in ready)
    prefill_rows = min(rows_for_input(plan, pages.jobs), pace.rows(shortest))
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
        since = job.began_at if job is pages.oldest_job() else None
        if pages.reserve(
            job.sequence, len(segment.tokens), since, lambda shed: segments.pop(shed, None)
        ):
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
