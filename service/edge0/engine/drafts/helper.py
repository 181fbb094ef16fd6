"""The second model that drafts for a loaded one, and the record of how well it does."""

from collections.abc import Callable

from edge0 import native
from edge0.engine.models.planning import Plan

# In plain steps. Helping goes on while it has gained time, and what it may lose is a small share.
FIRST_CREDIT, MOST_CREDIT = 10.0, 16.0
ALLOWANCE = 0.015  # for each token that it does not help with

_BUCKETS = 10
_LEARNING_RATE = 0.04


class Helper:
    """Only the scheduler's thread uses it. `shed` frees a page, and says if it found one."""

    def __init__(
        self,
        plan: Plan,
        base: native.Model,
        ledger: native.Ledger,
        shed: Callable[[], bool],
        cancel: native.CancelFlag,
    ) -> None:
        assert plan.helper
        self.core = native.Model(ledger, plan.helper.graph, plan.helper_options(), cancel, base)
        self.context = plan.helper.context
        self.takes_hidden_states = plan.helper.source == "layers"
        self.vocabulary = min(plan.graph.vocabulary, plan.helper.graph.vocabulary)
        self.shed = shed
        self.credit = FIRST_CREDIT
        self.guess_seconds = 0.0
        self.usual_chance = 0.7
        # How often a guess is right, by the probability that the helper gave it.
        self._chances = [0.2 + 0.08 * bucket for bucket in range(_BUCKETS)]

    def earn(self, plain_steps: float) -> None:
        self.credit = min(self.credit + plain_steps, MOST_CREDIT)

    def chance(self, probability: float) -> float:
        return self._chances[_bucket(probability)]

    def learn(self, probability: float, was_right: bool) -> None:
        bucket = _bucket(probability)
        self._chances[bucket] += (was_right - self._chances[bucket]) * _LEARNING_RATE
        self.usual_chance += (was_right - self.usual_chance) * _LEARNING_RATE

    def time_guess(self, seconds: float) -> None:
        before = self.guess_seconds or seconds
        self.guess_seconds = before + (min(seconds, 2 * before) - before) * 4 * _LEARNING_RATE


def _bucket(probability: float) -> int:
    return min(int(probability * _BUCKETS), _BUCKETS - 1)
