"""Computed state, and how much of it a new prompt can use."""

import time
from itertools import compress, count
from operator import ne

from edge0.engine.generation_settings import Overrides
from edge0.engine.loaded import NO_OVERRIDES, LoadedModel, Request
from edge0.engine.results import ReuseMethod


class Conversation:
    """The state behind a session. While it is in use, only its turn touches `state`."""

    def __init__(self, model: LoadedModel, defaults: Overrides = NO_OVERRIDES) -> None:
        self.model = model
        self.defaults = defaults
        self.state = model.core.create_state()
        self.tokens: list[int] = []  # between turns, those that `state` holds
        self.history_end = 0  # a prompt that shares this much goes on with the last one
        self.date: str | None = None
        self.last_used = time.monotonic()
        self.in_use = False
        self.valid = True

    def reset(self) -> None:
        """A turn that is running keeps its own list, so this takes effect after it."""
        self.tokens = []
        self.date = None

    def retire(self) -> None:
        """Frees the state, now or when its turn has ended."""
        self.valid = False
        if not self.in_use:
            self.state.close()

    def shared_prefix(self, prompt: list[int]) -> int:
        differences = compress(count(), map(ne, self.tokens, prompt))
        return next(differences, min(len(self.tokens), len(prompt)))

    def reusable(self, request: Request) -> int:
        """The last token is always computed, for its logits."""
        if not request.configuration.reuse:
            return 0
        prompt = request.prompt.tokens
        return self.state.reachable(min(self.shared_prefix(prompt), len(prompt) - 1))

    def begin_turn(self, request: Request) -> ReuseMethod:
        held, prompt = len(self.tokens), request.prompt
        reused = self.state.rewind(self.reusable(request))
        self.tokens = list(prompt.tokens)
        self.history_end = max(prompt.branch_points, default=len(prompt.tokens) - 1)
        self.date = request.configuration.template_date
        self.in_use = True
        if not reused:
            return ReuseMethod.COLD if held else ReuseMethod.FIRST
        if reused == held:
            return ReuseMethod.KEEP
        return ReuseMethod.RESTORE if self.model.plan.graph.recurrent else ReuseMethod.TRUNCATE

    def end_turn(self) -> None:
        self.in_use = False
        self.last_used = time.monotonic()
        if not self.valid:
            self.retire()
