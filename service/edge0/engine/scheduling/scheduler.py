"""One thread that schedules, steps, samples and commits for all turns.

Text, parsing and delivery stay on each turn's own thread, where a failure or a stall touches no
other turn.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from queue import Empty, SimpleQueue

from edge0 import native
from edge0.engine.models.loaded import LoadedModel
from edge0.engine.scheduling.job import Job, Segment
from edge0.engine.scheduling.pace import Pace
from edge0.engine.scheduling.packing import pack, rows_for_input
from edge0.engine.scheduling.pages import Pages
from edge0.engine.scheduling.pooling import Batch
from edge0.engine.scheduling.starts import try_to_start
from edge0.engine.scheduling.writing import WritingJob
from edge0.engine.sessions.prefixes import Prefix, Prefixes
from edge0.errors import BackendError, Edge0Error

log = logging.getLogger("edge0")

GRACE_SECONDS = 0.005  # that a step waits for the turns that have just had an update
RETRY_SECONDS = 0.005  # between tries for a job that waits for memory or for another's prefix


class Scheduler:
    def __init__(self, prefixes: Prefixes, on_new_prefix: Callable[[], object]) -> None:
        self._prefixes = prefixes
        self._on_new_prefix = on_new_prefix
        self._changed = threading.Condition(threading.Lock())  # guards the next three
        self._jobs: list[Job] = []  # the oldest first
        self._batches: list[Batch] = []
        self._stepping: Collection[Job | Batch] = ()
        self._paces: dict[native.Model, Pace] = {}
        self._wake_ups: SimpleQueue[None] = SimpleQueue()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="edge0-scheduler", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Call when no job is left."""
        self._closed = True
        self._wake_ups.put(None)
        self._thread.join()

    # For the turns' threads

    def submit(self, *jobs: Job) -> None:
        with self._changed:
            self._jobs += jobs
        self._wake_ups.put(None)

    def ask(self, job: Job) -> None:
        job.ask()
        self._wake_ups.put(None)

    def withdraw(self, job: Job, kept: int) -> None:
        """Returns once the job's tokens are a prefix, but never waits for another turn's step."""
        if not job.finished:  # the jobs of one score share their flag
            job.cancel.set()
        job.kept = kept
        self._wake_ups.put(None)
        with self._changed:
            self._changed.wait_for(
                lambda: job not in self._jobs or any(other.live for other in self._stepping)
            )

    def run_batch(self, batch: Batch) -> None:
        """Returns once it is finished or cancelled, and no step is using it."""
        try:
            with self._changed:
                self._batches.append(batch)
            self._wake_ups.put(None)
            while not batch.finished and not batch.token.cancelled:
                batch.token.wake_ups.get()
        finally:
            batch.token.flag.set()
            with self._changed:
                self._batches.remove(batch)
                self._changed.wait_for(lambda: batch not in self._stepping)
            batch.close()

    def sequences(self, core: native.Model) -> list[native.Sequence]:
        with self._changed:
            return [job.sequence for job in self._jobs if job.core is core and not job.poisoned]

    def clear(self, core: native.Model) -> None:
        """Call when the model has no turn. A KeyboardInterrupt may have left its job behind."""
        with self._changed:
            for job in self._jobs:
                if job.core is core and job.kept is None:
                    job.kept = 0
                    job.cancel.set()
            self._wake_ups.put(None)
            self._changed.wait_for(lambda: all(job.core is not core for job in self._jobs))
        self._paces.pop(core, None)

    # The scheduler's own thread

    def _run(self) -> None:
        while not self._closed:
            patience = self._try_to_advance()
            with suppress(Empty):
                if patience != 0:
                    self._wake_ups.get(timeout=patience)
            while not self._wake_ups.empty():
                self._wake_ups.get()

    def _try_to_advance(self) -> float | None:
        """A fault of our own fails the turns, which would else wait for ever."""
        with self._changed:
            jobs, batches = list(self._jobs), list(self._batches)
        try:
            return self._advance(jobs, [batch for batch in batches if batch.live])
        except Exception as error:
            log.exception("the scheduler failed")
            own_fault = BackendError(f"the scheduler failed with {type(error).__name__}")
            failure = error if isinstance(error, Edge0Error) else own_fault
            for job in jobs:
                if job.live:
                    job.fail(failure)
            for batch in batches:
                if batch.live:
                    batch.finish(failure)
            return 0

    def _advance(self, jobs: list[Job], batches: list[Batch]) -> float | None:
        """Does one thing, and returns how long there is nothing to do; None: until woken."""
        if left := next((job for job in jobs if job.kept is not None), None):
            self._retire(left)
            return 0
        live = [job for job in jobs if job.live]
        if self._sample_rest(live):
            return 0

        now = time.monotonic()
        leaders: list[Job] = []
        for job in live:
            if job.seeks_start and not job.waits_for_turn:
                self._try_to_start(job, jobs, leaders)
            if not job.seeks_start and (not job.waits_for_turn or _grace(job, now) > 0):
                leaders.append(job)

        ready = [job for job in leaders if not job.waits_for_turn]
        if _with_logits(ready):
            return 0  # its turn has asked just now
        if grace := max((_grace(job, now) for job in leaders if job not in ready), default=0):
            return grace
        if self._step_longest_waiting(ready, jobs, batches):
            return 0
        return None if not batches and all(job.waits_for_turn for job in live) else RETRY_SECONDS

    def _try_to_start(self, job: Job, jobs: Sequence[Job], leaders: Sequence[Job]) -> None:
        try:
            try_to_start(job, jobs, leaders, self._prefixes)
        except Edge0Error as error:  # a GPU had no memory for the pages
            job.fail(error)

    def _step_longest_waiting(
        self, ready: Sequence[Job], jobs: Sequence[Job], batches: Sequence[Batch]
    ) -> bool:
        """The model that has waited longest goes next, unless it finds no memory."""
        models = {job.order.model for job in ready} | {batch.model for batch in batches}
        pages = Pages(jobs, self._prefixes)
        for model in sorted(models, key=lambda model: model.stepped_at):
            if own_batches := [batch for batch in batches if batch.model is model]:
                by_wait = sorted(own_batches, key=lambda each: each.stepped_at)
                if not any(self._step_batch(batch, pages, batches) for batch in by_wait):
                    continue
            else:
                own_jobs = [job for job in ready if job.order.model is model]
                if not (segments := pack(own_jobs, pages, self._pace_of(model))):
                    continue
                self._step(segments, jobs)
            model.stepped_at = time.monotonic()
            return True
        return False

    def _pace_of(self, model: LoadedModel) -> Pace:
        if model.core not in self._paces:
            self._paces[model.core] = Pace(model)
        return self._paces[model.core]

    def _step_batch(self, batch: Batch, pages: Pages, batches: Sequence[Batch]) -> bool:
        with self._announcing([batch]):
            try:
                rows = rows_for_input(batch.model.plan, pages.jobs)
                return not batch.live or batch.step(rows, pages, batches)
            except Edge0Error as error:
                batch.finish(error)
                return True

    def _step(self, segments: dict[Job, Segment], jobs: Sequence[Job]) -> None:
        for late in _with_logits(jobs):  # its turn is too late with a mask
            late.drop_logits()
        rows = accumulate((segment.outputs for segment in segments.values()), initial=0)
        first_rows = dict(zip(segments, rows, strict=False))
        drawing = [job for job in segments if isinstance(job, WritingJob) and segments[job].outputs]
        draws = [job.draw(first_rows[job]) for job in drawing]
        model = next(iter(segments)).order.model
        is_decoding = all(job.decoding for job in segments)
        for job, segment in segments.items():
            job.begin_step(segment)
        started = time.perf_counter()
        try:
            with self._announcing(segments):
                drawn = model.core.step_and_sample(list(segments.values()), draws)
        except Edge0Error as error:
            self._isolate(segments, jobs, error)
            return
        if drawn is None:
            return
        seconds = time.perf_counter() - started
        tokens = sum(len(segment.tokens) for segment in segments.values())
        self._pace_of(model).observe(tokens, seconds)
        if is_decoding:
            model.costs.observe(len(segments), tokens, seconds)
        for job, segment in segments.items():
            job.commit_step(segment, first_rows[job])
        for job, outcome in zip(drawing, drawn, strict=True):
            job.commit_draw(*outcome)

    @contextmanager
    def _announcing(self, stepping: Collection[Job | Batch]) -> Iterator[None]:
        with self._changed:
            self._stepping = stepping
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._stepping = ()
                self._changed.notify_all()

    def _isolate(
        self, segments: dict[Job, Segment], jobs: Sequence[Job], error: Edge0Error
    ) -> None:
        """Finds the jobs that fail by themselves."""
        for job, segment in segments.items():
            if len(segments) == 1:
                job.fail(error)
            else:
                self._step({job: segment}, jobs)

    def _sample_rest(self, jobs: Sequence[Job]) -> bool:
        """Goes on through the last step's drafts, for the turns that have given their next mask."""
        rows = {job: row for job, row in _with_logits(jobs).items() if not job.waits_for_turn}
        if rows:
            drawn = next(iter(rows)).core.sample([job.draw(row) for job, row in rows.items()])
            for job, outcome in zip(rows, drawn, strict=True):
                job.commit_draw(*outcome)
        return bool(rows)

    def _retire(self, job: Job) -> None:
        assert job.kept is not None
        try:
            job.close()
            if job.poisoned:
                job.core.discard(job.sequence)
            else:
                job.sequence.rewind(job.kept)
                job.core.park(job.sequence)
            self._prefixes.add(Prefix(job.core, job.sequence, job.branch_points, job.order.owner))
            self._on_new_prefix()
        except Edge0Error:  # a GPU had no memory for the pages
            job.core.discard(job.sequence)
        finally:
            with self._changed:
                self._jobs.remove(job)
                self._changed.notify_all()


def _with_logits(jobs: Sequence[Job]) -> dict[WritingJob, int]:
    """Those whose next logits are among the last step's, each with its row."""
    return {job: job.row for job in jobs if isinstance(job, WritingJob) and job.row is not None}


def _grace(job: Job, now: float) -> float:
    return max(job.updated_at + GRACE_SECONDS - now, 0)
