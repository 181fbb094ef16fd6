"""Rotary positions, and the ways to stretch them over a longer context: linear, YaRN, LongRoPE."""

from math import ceil, floor, log, tau

from edge0 import native
from edge0.architectures.hyperparameters import Hyperparameters
from edge0.architectures.weights import Weights


class Rotary:
    """The rotation that a file describes. Families differ in what a missing key means."""

    # Whether YaRN's ramp begins and ends at whole pairs.
    whole_ramp = True

    def __init__(self, settings: Hyperparameters, weights: Weights, head_size: int) -> None:
        self.settings = settings
        self.weights = weights
        self.width = settings.count("rope.dimension_count", head_size)
        if self.width > head_size:
            raise settings.invalid("rope.dimension_count", "a rotary width within a head")
        self.base = settings.real("rope.freq_base", 10000.0)
        self.magnitude = settings.real("rope.scaling.attn_factor", 1.0)
        self.factor = settings.real("rope.scaling.factor", settings.real("rope.scale_linear", 1.0))
        self.scaling = settings.get("rope.scaling.type", "linear")

    def rotation(self) -> native.Rotation:
        if self.scaling == "longrope" or "rope_factors_long.weight" in self.weights:
            return self.long_rope()
        if self.scaling == "yarn":
            return self.yarn()
        if self.scaling not in ("none", "linear"):
            raise self.settings.not_implemented("rope.scaling.type")
        return native.Rotation(
            width=self.width,
            base=self.base,
            scale=1.0 if self.scaling == "none" else 1 / self.factor,
            magnitude=self.magnitude,
            divisors=self.weights.optional("rope_freqs.weight"),
        )

    def long_rope(self) -> native.Rotation:
        """The loaded context picks the divisors. Were it a sequence's length, keys in the cache
        would depend on how their tokens had arrived."""
        return native.Rotation(
            width=self.width,
            base=self.base,
            magnitude=self.magnitude,
            divisors=self.weights["rope_factors_long.weight"],
            short_divisors=self.weights["rope_factors_short.weight"],
            short_context=self.original_context,
        )

    def yarn(self) -> native.Rotation:
        """Pairs that turn often within the original context stay, and slow ones are stretched."""
        settings = self.settings
        if self.base <= 1:
            raise settings.invalid("rope.freq_base", "more than 1")
        first = self.pair_that_turns(settings.real("rope.scaling.yarn_beta_fast", 32.0))
        last = self.pair_that_turns(settings.real("rope.scaling.yarn_beta_slow", 1.0))
        if settings.flag("rope.scaling.yarn_truncate", self.whole_ramp):
            first, last = floor(first), ceil(last)
        first, last = max(first, 0), min(last, self.width - 1)
        magnitude = settings.real("rope.scaling.yarn_attn_factor", self.yarn_magnitude())
        return native.Rotation(
            width=self.width,
            base=self.base,
            scale=1 / self.factor,
            ramp=(first, max(last, first + 0.001)),
            magnitude=self.magnitude * magnitude,
        )

    def yarn_magnitude(self) -> float:
        offset = self.settings.real("rope.scaling.yarn_log_multiplier", 0.0)
        return self.growth(0.1) / self.growth(0.1 * offset)

    def growth(self, slope: float) -> float:
        return 1 + slope * log(max(self.factor, 1))

    def pair_that_turns(self, times: float) -> float:
        return self.width / 2 * log(self.original_context / (times * tau), self.base)

    @property
    def original_context(self) -> int:
        trained = self.settings.count("context_length")
        return self.settings.count("rope.scaling.original_context_length", trained)
