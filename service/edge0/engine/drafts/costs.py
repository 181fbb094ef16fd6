"""What a model's decoding steps take, learnt from the steps themselves."""

import math
from collections import defaultdict
from typing import NamedTuple

from edge0.engine.models.planning import Plan

# The price of a row as first assumed. It reads the same dense weights, but other experts.
GPU_ROW, DENSE_ROW, EXPERTS_ROW, SLOTS_ROW = 0.1, 0.2, 0.35, 0.7
LEAST_ROW, MOST_ROW = 0.02, 1.0

_LEARNING_RATE = 0.1
_FORGETTING_RATE = 0.005  # for each plain step, so that a price that stopped all drafts is retried
_LARGEST_SURPRISE = 0.3  # as the logarithm of a ratio; more is the machine's doing


class _Step(NamedTuple):
    turns: int
    extra: float  # rows for each turn, beyond its one
    seconds: float


class StepCosts:
    """A step takes plain * (1 + price * extra rows for each turn).

    Plain time drifts with depth and with the machine's load. So a price is learnt from the ratio
    of two steps in a row, in which it cancels.
    """

    def __init__(self, plan: Plan) -> None:
        self._assumed = _assumed_price(plan)
        self._prices: dict[int, float] = {}  # by the number of turns in a step
        self._plain: dict[int, float] = defaultdict(float)
        self._last: _Step | None = None

    def row_price(self, turns: int) -> float:
        return self._prices.get(turns) or self._first_price(turns)

    def _first_price(self, turns: int) -> float:
        """The fuller a step, the nearer a row comes to costing as much as a turn's token."""
        return self._assumed * turns / (1 + self._assumed * (turns - 1))

    def token_seconds(self, turns: int) -> float:
        """A plain step's time for each of its turns; 0 until one is measured."""
        return self._plain[turns] / turns

    def observe(self, turns: int, rows: int, seconds: float) -> None:
        step = _Step(turns, (rows - turns) / turns, seconds)
        price = self.row_price(turns)
        if self._last and self._last.turns == turns:
            price += _correction(price, self._last, step)
        if not step.extra:
            price += (self._first_price(turns) - price) * _FORGETTING_RATE
        self._prices[turns] = price = min(max(price, LEAST_ROW), MOST_ROW)
        plain, before = seconds / (1 + price * step.extra), self._plain[turns]
        self._plain[turns] = before + (plain - before) * _LEARNING_RATE if before else plain
        self._last = step


def _assumed_price(plan: Plan) -> float:
    if plan.slots:
        return SLOTS_ROW
    if plan.graph.expert_count:
        return EXPERTS_ROW
    return DENSE_ROW if plan.device == "CPU" else GPU_ROW


def _correction(price: float, first: _Step, second: _Step) -> float:
    """One damped Newton step towards the price that explains the ratio of their times."""
    first_cost, second_cost = 1 + price * first.extra, 1 + price * second.extra
    surprise = math.log(second.seconds / first.seconds * first_cost / second_cost)
    surprise = min(max(surprise, -_LARGEST_SURPRISE), _LARGEST_SURPRISE)
    slope = second.extra / second_cost - first.extra / first_cost
    return _LEARNING_RATE * surprise * slope / (slope**2 + 0.5)
