"""Seeded traffic that shares, evicts, restarts, damages, drafts and cancels, all in one run."""

import os
import random
from collections import Counter

import pytest

import edge0
from edge0 import LoadOverrides, StopReason
from tests.engine.helpers import (
    PATIENCE,
    digits,
    fixed,
    in_thread,
    reply,
    system,
    trace,
    used,
    user,
)

LOADING = LoadOverrides(context=700, prefill_chunk=48)
PARALLEL = 3
SYSTEMS = [system(digits(seed, size)) for seed, size in enumerate((20, 130, 250))]
# Long runs that repeat, then a free choice: drafts are made, and some of them are wrong.
STYLES = [
    {"regex": "(ABCDE){3}[0-9](ABCDEFGH[0-9]){30}"},
    {"logit_bias": dict.fromkeys(range(32, 35), 100), "temperature": 0.3},
    {"logit_bias": dict.fromkeys(range(32, 35), 100), "stop": ["ABC"]},
]


class Traffic:
    def __init__(self, seed, open_runtime, path, folder):
        self.rng, self.path, self.folder = random.Random(seed), path, folder
        options = {"parallel": PARALLEL, "state_dir": folder, "state_dir_size": 3 << 20}
        plan = open_runtime(**options).resolve_load_configuration(path, LOADING)
        pages = {each.purpose: each.bytes for each in plan.planned}["session_state"]
        budget = plan.needed_bytes + pages // 2
        self.open = lambda: open_runtime(memory_budget_bytes=budget, **options)
        self.chats = [[each] for each in SYSTEMS]
        self.turns, self.counts = [], Counter()
        self.start()

    def start(self):
        self.runtime = self.open()
        self.model = self.runtime.load_model(self.path, LOADING)
        self.sessions = [self.model.create_session() for _ in range(PARALLEL)]
        self.is_fresh = True

    def stop(self):
        self.model.unload(wait=True)
        assert used(self.runtime) == 0

    def restart(self):
        self.stop()
        self.start()

    def damage(self):
        """Also while the runtime reads and writes."""
        files = sorted(self.folder.glob("*/*"))
        for path in self.rng.sample(files, min(3, len(files))):
            try:
                with path.open("r+b") as file:
                    file.seek(self.rng.randrange(4000))
                    self.rng.choice([file.truncate, lambda file=file: file.write(os.urandom(8))])()
            except FileNotFoundError:
                continue

    def end_session(self):
        index = self.rng.randrange(PARALLEL)
        if self.rng.random() < 0.5:
            return self.sessions[index].reset()
        self.sessions[index].release()
        self.sessions[index] = self.model.create_session()
        return None

    def talk(self):
        count = 1 if self.is_fresh else self.rng.randint(1, PARALLEL)
        started = [self.start_turn(self.sessions[index]) for index in range(count)]
        for messages, settings, future in started:
            if isinstance(future.exception(PATIENCE), edge0.BudgetExceededError):
                self.counts["refused"] += 1  # the sessions hold the memory
                continue
            result, tokens = future.result()
            assert result.error is None
            self.turns.append((messages, settings, result, tokens))
            if result.input_tokens < 480:
                self.chats.append([*messages, reply(result)])
            self.counts["restored" if self.is_fresh else "shared"] += result.reused_tokens > 64
            self.counts["rejected"] += result.speculation.drafted - result.speculation.accepted
            self.counts["accepted"] += result.speculation.accepted
            self.counts[result.stop_reason] += 1
        self.is_fresh = False

    def start_turn(self, session):
        rng, token = self.rng, edge0.CancelToken()
        question = user(digits(rng.randrange(3), rng.choice([5, 70, 120])))
        messages = [*rng.choice(self.chats[:3] + self.chats[-6:]), question]
        settings = {
            "max_tokens": rng.randint(1, 60),
            "seed": rng.randrange(3),
            **rng.choice(STYLES),
        }
        events_left = [rng.choice([2, 9, 30, 999, 999])]

        def listen(_):
            events_left[0] -= 1
            if not events_left[0]:
                token.cancel()

        options = {"cancel_token": token, "on_progress": rng.choice([None, listen])}
        target = rng.choice([self.model, session])
        future = in_thread(trace, target, messages, fixed(**settings), listen, **options)
        return messages, settings, future


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("family", ["llama", "mistral", "qwen35", "qwen35moe"])
def test_every_logprob_equals_that_without_reuse(
    open_runtime, tiny_model, tmp_path, monkeypatch, family, seed
):
    monkeypatch.setattr("edge0.engine.models.planning.USUAL_CONTEXT", 1)  # less memory than turns
    traffic = Traffic(f"{family} {seed}", open_runtime, tiny_model(family), tmp_path)
    weights = {traffic.talk: 10, traffic.restart: 2, traffic.damage: 1, traffic.end_session: 1}
    for act in traffic.rng.choices(list(weights), list(weights.values()), k=70):
        act()
    traffic.stop()

    plain = open_runtime().load_model(tiny_model(family))
    for messages, settings, result, tokens in traffic.turns:
        expected = trace(plain, messages, fixed(reuse=False, speculation=False, **settings))[1]
        is_cut = result.stop_reason in (StopReason.CANCELLED, StopReason.CAPACITY)
        assert tokens == (expected[: len(tokens)] if is_cut else expected)
    assert len(traffic.turns) > 2 * traffic.counts["refused"]
    met = ("shared", "restored", "accepted", "rejected", StopReason.CANCELLED, StopReason.LENGTH)
    assert all(traffic.counts[each] for each in met), traffic.counts
