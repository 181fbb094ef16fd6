"""Gives each job the longest prefix that anyone has computed, or is computing."""

from collections.abc import Sequence

from edge0 import native
from edge0.engine.scheduling.job import Job
from edge0.engine.sessions.prefixes import Match, Prefixes, best_match
from edge0.engine.turn.results import ReuseMethod

WORTH_SHARING = 16  # tokens that repay a wait or a checkpoint


def try_to_start(job: Job, jobs: Sequence[Job], leaders: Sequence[Job], prefixes: Prefixes) -> None:
    """The job goes on seeking while one of the `leaders` is on its way to a longer prefix."""
    idle = prefixes.sequences(job.core)
    match = Match()
    if parent := job.order.parent:
        match = best_match([parent.sequence], job.tokens, job.order.adapter)
    elif job.order.reuse:
        running = [
            other.sequence for other in jobs if other.core is job.core and not other.poisoned
        ]
        match = best_match(idle + running, job.tokens, job.order.adapter)
        if any(_follows(job, leader, match) for leader in leaders):
            return
        _note_branch(job, match.shared, match.reusable)

    owner = job.order.owner
    had_state = bool(owner.latest if owner else idle)
    if owner:
        owner.latest = None  # this turn's prefix will take its place
    if match.sequence:
        method = _method(job, match.sequence, match.reusable)
        job.start_from(job.core.fork(match.sequence, match.reusable), method)
    else:
        job.start_from(job.sequence, ReuseMethod.COLD if had_state else ReuseMethod.FIRST)
    prefixes.drop_bulky()


def _follows(job: Job, leader: Job, match: Match) -> bool:
    if (
        leader.core is not job.core
        or leader.order.adapter != job.order.adapter
        or leader.order.parent
    ):
        return False
    shared = min(native.shared_prefix(leader.tokens, job.tokens), len(job.tokens) - 1)
    if shared <= max(match.reusable, leader.sequence.position):
        return False
    _note_branch(leader, shared, match.reusable)
    return shared in leader.branch_points


def _note_branch(job: Job, point: int, reachable: int) -> None:
    """Has the job keep a checkpoint where two prompts part, if that gains enough."""
    if point >= reachable + WORTH_SHARING and point not in job.branch_points:
        job.branch_points.append(point)


def _method(job: Job, source: native.Sequence, reused: int) -> ReuseMethod:
    if reused == source.position:
        return ReuseMethod.KEEP
    return ReuseMethod.RESTORE if job.order.model.plan.recurrent else ReuseMethod.TRUNCATE
