"""Continuous batching, with no thread of its own.

Each turn's thread asks for a step. The last one to ask computes it for all, so a turn that is alone
never waits for another thread. Sampling, text and delivery stay on each turn's own thread, where a
failure or a stall touches no other turn.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from edge0.engine.drafts import MAX_DRAFT
from edge0.engine.track import Segment, Track
from edge0.errors import Edge0Error

GRACE_SECONDS = 0.005  # that a step waits for the turns of the last one to deliver their output
# Prefill rows in a step while other turns decode. A GPU computes many more in the same time.
SHARED_CPU_ROWS, SHARED_GPU_ROWS = 64, 512


@dataclass(eq=False, slots=True)
class _Job:
    track: Track
    logits: list[memoryview] = field(default_factory=list)
    error: Edge0Error | None = None
    done: bool = False


class Batch:
    def __init__(self, parallel: int) -> None:
        self._shared = parallel > 1
        self._changed = threading.Condition(threading.Lock())
        self._tracks: set[Track] = set()
        self._waiting: list[_Job] = []
        self._expected: set[Track] = set()  # were in the last step, and have not asked again
        self._expected_until = 0.0
        self._stepping = False

    @contextmanager
    def joined(self, track: Track) -> Iterator[None]:
        with self._changed:
            self._tracks.add(track)
        try:
            yield
        finally:
            with self._changed:
                self._tracks.discard(track)
                self._expected.discard(track)
                self._changed.notify_all()

    def step(self, track: Track) -> list[memoryview]:
        """Computes a segment of the track, unless it is cancelled, and returns its logits."""
        job = _Job(track)
        with self._changed:
            self._waiting.append(job)
            self._expected.discard(track)
            try:
                while not job.done and not (job in self._waiting and track.cancel.is_set()):
                    self._step_or_wait(job)
            finally:
                if not job.done:
                    self._withdraw(job)
        if job.error:
            raise job.error
        return job.logits

    def _step_or_wait(self, job: _Job) -> None:
        if self._stepping:
            self._changed.wait()
        elif self._expected and (grace := self._expected_until - time.monotonic()) > 0:
            self._changed.wait(grace if job is self._waiting[0] else None)
        else:
            self._step()

    def _withdraw(self, job: _Job) -> None:
        """After a cancel or Ctrl-C. A step that holds the job's state must end first."""
        if job in self._waiting:
            self._waiting.remove(job)
        else:
            self._changed.wait_for(lambda: job.done or not self._stepping)

    def _step(self) -> None:
        segments = self._schedule()
        self._waiting = [job for job in self._waiting if job not in segments]
        try:
            self._stepping = True
            self._changed.release()
            self._compute(segments)
        finally:
            self._changed.acquire()
            self._stepping = False
            for job in segments:
                job.done = True
            self._expected = {job.track for job in segments}
            self._expected_until = time.monotonic() + GRACE_SECONDS
            self._changed.notify_all()

    def _schedule(self) -> dict[_Job, Segment]:
        """The model that has waited longest goes next, and of its turns the nearest to a token."""
        model = self._waiting[0].track.model
        plan = model.plan
        jobs = [job for job in self._waiting if job.track.model is model]
        jobs.sort(key=lambda job: (not job.track.decoding, job.track.pending))
        if not any(track.decoding for track in self._tracks):
            return {jobs[0]: jobs[0].track.segment(plan.prefill_chunk, 0)}

        shared_rows = SHARED_CPU_ROWS if plan.prefill_device == "CPU" else SHARED_GPU_ROWS
        rows, draft_rows = plan.step_rows, MAX_DRAFT
        prefill_rows = min(shared_rows, plan.prefill_chunk)
        segments = {}
        for job in jobs:
            most = rows if job.track.decoding else min(rows, prefill_rows)
            if most:
                segments[job] = job.track.segment(most, min(draft_rows, rows - 1))
                _, tokens, outputs, _ = segments[job]
                rows -= len(tokens)
                draft_rows -= max(outputs - 1, 0)
                prefill_rows -= 0 if job.track.decoding else len(tokens)
        return segments

    def _compute(self, segments: dict[_Job, Segment]) -> None:
        core = next(iter(segments)).track.model.core
        try:
            completed = core.step(list(segments.values()))
        except Edge0Error as error:
            for job, segment in segments.items():
                if len(segments) == 1:
                    job.error = error
                else:  # finds the turns that fail by themselves
                    self._compute({job: segment})
            return
        row = 0
        for job, (_, _, outputs, _) in segments.items() if completed else ():
            job.logits = [core.logits(row + offset) for offset in range(outputs)]
            if self._shared:  # another turn's step may come before these are read
                job.logits = [_copy(logits) for logits in job.logits]
            row += outputs


def _copy(logits: memoryview) -> "memoryview[Any]":
    return memoryview(bytes(logits)).cast("f")
