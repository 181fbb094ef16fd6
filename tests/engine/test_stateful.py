"""Several threads make seeded calls of every kind on one runtime."""

import random
from collections import Counter

import pytest

import edge0
from edge0 import ErrorStage, LoadOverrides, StopReason
from tests.engine.helpers import PATIENCE, fixed, in_thread, system, trace, used, user

FAMILIES = ("llama", "granitemoe", "qwen35")
LOADING = LoadOverrides(context=256, prefill_chunk=16)
PROMPTS = [[system("Shared " * 5), user(text)] for text in ("a", "b" * 30, "b" * 60)]
SETTINGS = fixed(12, regex="(AB){40}|[A-Z]{80}")
EXPECTED_REFUSALS = (
    edge0.BudgetExceededError,
    edge0.BusyError,
    edge0.ConflictError,
    edge0.InvalidArgumentError,
    edge0.UnloadingError,
)


class Caller:
    def __init__(self, seed, runtime, paths, answers, sessions, tokens):
        self.rng, self.runtime, self.paths, self.answers = (
            random.Random(seed),
            runtime,
            paths,
            answers,
        )
        self.sessions, self.tokens = sessions, tokens  # shared by all callers
        self.outcomes = Counter()

    def run(self, count):
        weights = {self.turn: 12, self.cancel: 3, self.load: 3, self.create: 3, self.unload: 0.5}
        weights |= {self.reset: 1, self.count: 1, self.release: 1}
        for call in self.rng.choices(list(weights), list(weights.values()), k=count):
            try:
                call(wait=self.rng.random() < 0.8)
            except EXPECTED_REFUSALS as refusal:
                self.outcomes[refusal.category] += 1
            self.check_status()
        return self.outcomes

    def model(self):
        return self.runtime.model(self.rng.choice(FAMILIES))

    def session(self):
        return self.rng.choice(self.sessions[-4:])

    def load(self, wait):
        self.runtime.load_model(self.rng.choice(self.paths), LOADING, wait=wait)

    def unload(self, wait):
        self.model().unload(wait=wait)

    def create(self, wait):
        self.sessions.append(self.model().create_session(wait=wait))

    def reset(self, wait):
        self.session().reset(wait=wait)

    def release(self, wait):
        self.session().release()

    def count(self, wait):
        count = self.session().count_tokens(self.rng.choice(PROMPTS))
        assert count.reused_tokens + count.computed_tokens == count.input_tokens

    def cancel(self, wait):
        self.runtime.cancel(self.rng.choice(self.tokens[-4:]).id)

    def turn(self, wait):
        target = self.rng.choice([self.model, self.session])()
        prompt, token = self.rng.randrange(len(PROMPTS)), self.runtime.create_cancel_token()
        self.tokens.append(token)
        receiver = self.rng.choice([None, None, None, lambda _: token.cancel(), lambda _: 1 / 0])
        result, tokens = trace(
            target, PROMPTS[prompt], SETTINGS, receiver, cancel_token=token, wait=wait
        )
        expected = self.answers[result.model, prompt]
        complete = result.stop_reason is StopReason.LENGTH
        assert tokens == (expected if complete else expected[: len(tokens)])
        assert result.error_stage in (None, ErrorStage.DELIVERY)
        self.outcomes[result.stop_reason] += 1

    def check_status(self):
        status = self.runtime.status()
        ledger = status.memory.ledger
        for parts in (ledger.by_purpose, ledger.by_device):
            assert sum(part.current_bytes for part in parts) == ledger.current_bytes
        assert ledger.current_bytes <= ledger.peak_bytes <= ledger.limit_bytes
        assert status.progress.pending_tokens >= 0
        assert self.runtime.progress().running <= status.runtime.parallel


@pytest.mark.parametrize(("seed", "parallel"), [(1, 1), (2, 3)])
def test_no_deadlock_right_answers_and_a_ledger_that_sums_and_ends_at_zero(
    open_runtime, tiny_model, seed, parallel
):
    paths, runtime = [tiny_model(family) for family in FAMILIES], open_runtime(parallel=parallel)
    answers = {}
    for path in paths:
        budget = runtime.resolve_load_configuration(path, LOADING).needed_bytes
        model = runtime.load_model(path, LOADING)
        for index, prompt in enumerate(PROMPTS):
            answers[model.name, index] = trace(model, prompt, SETTINGS)[1]

    runtime = open_runtime(parallel=parallel, memory_budget_bytes=budget, max_queue=3)
    sessions = [runtime.load_model(paths[0], LOADING).create_session()]
    shared = runtime, paths, answers, sessions, [runtime.create_cancel_token()]
    callers = [in_thread(Caller(f"{seed} {n}", *shared).run, 120) for n in range(5)]
    outcomes = sum((caller.result(PATIENCE) for caller in callers), Counter())

    ends = [outcomes[each] for each in (StopReason.LENGTH, StopReason.CANCELLED, StopReason.FAILED)]
    assert all(ends)
    assert runtime.status().totals.turns == sum(ends)
    assert runtime.progress() == edge0.Progress(edge0.GenerationProgress(), 0, 0)
    for description in runtime.status().models:
        runtime.model(description.name).unload()
    assert (used(runtime), runtime.status().sessions) == (0, 0)
    runtime.finish()
