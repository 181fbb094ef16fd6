"""What finished turns have computed, kept for any turn that begins with the same tokens."""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from edge0 import native
from edge0.engine.settings.declare import ConfigurationSource
from edge0.engine.settings.runtime import RuntimeConfiguration
from edge0.engine.tokens import Tokens

# Each prefix lists its tokens and pages outside the ledger, and each turn looks at all prefixes.
MOST_PREFIXES = 512
MOST_LISTED_TOKENS = 1 << 21
# A default budget is all the memory that was available, which other programs may want back.
ALWAYS_KEPT_BYTES = 1 << 30
# Of the memory that slots have, the most that older prefixes may keep from them.
SHARE_OF_SLOTS = 1 / 2
# Recurrent state is large however short its prefix, which is soon computed again.
BULKY_SHARE_OF_SLOTS, BULKY_BYTES_PER_TOKEN = 1 / 16, 512 << 10


@dataclass(eq=False)
class Owner:
    """A session's conversation. Its latest prefix is pinned."""

    latest: "Prefix | None" = None
    ended: bool = False


@dataclass(eq=False)
class Prefix:
    """A parked sequence. It may get shorter, but its pages never change."""

    core: native.Model
    sequence: native.Sequence
    branch_points: list[int]  # the first follows the opening message
    owner: Owner | None = None
    saved: bool = False
    parked_at: float = field(default_factory=time.monotonic)

    @property
    def pinned(self) -> bool:
        return self.owner is not None and self.owner.latest is self


class Match(NamedTuple):
    """The best start for some tokens."""

    sequence: native.Sequence | None = None
    reusable: int = 0
    shared: int = 0  # with any sequence. It is more where a checkpoint would have helped


def best_match(sequences: Iterable[native.Sequence], tokens: Tokens, adapter: int) -> Match:
    """The last token is always computed, for its logits. Of equal matches, a whole one wins."""
    best, best_rank, most_shared = None, (0, True), 0
    for sequence in (each for each in sequences if each.adapter == adapter):
        shared = min(sequence.shared_prefix(tokens), len(tokens) - 1)
        most_shared = max(most_shared, shared)
        if shared >= best_rank[0]:
            reusable = sequence.reachable(shared)
            rank = reusable, reusable == sequence.position
            if rank > best_rank:
                best, best_rank = sequence, rank
    return Match(best, best_rank[0], most_shared)


def drop_last_page(sequence: native.Sequence) -> int:
    """Returns the new position, which is a checkpoint's if the model needs one."""
    pages = (sequence.position - 1) // native.PAGE_POSITIONS
    return sequence.rewind(pages * native.PAGE_POSITIONS)


class Prefixes:
    """A cache over all models: its memory is free for any other use. Safe from any thread."""

    def __init__(self, ledger: native.Ledger, runtime: RuntimeConfiguration) -> None:
        self._ledger = ledger
        self._is_modest = runtime.sources["memory_budget_bytes"] is ConfigurationSource.PLATFORM
        self._lock = threading.RLock()
        self._all: list[Prefix] = []  # the oldest first

    def sequences(self, core: native.Model) -> list[native.Sequence]:
        with self._lock:
            return [prefix.sequence for prefix in self._all if prefix.core is core]

    def unsaved(self) -> list[Prefix]:
        with self._lock:
            return [prefix for prefix in self._all if not prefix.saved]

    def add(self, prefix: Prefix) -> None:
        with self._lock:
            if prefix.owner and prefix.owner.ended:
                _keep_opening(prefix)
            if not prefix.sequence.position:
                return
            tokens = memoryview(prefix.sequence.token_bytes())
            for old in [old for old in self._all if _is_replaced(old, prefix, tokens)]:
                self._drop(old)
            if prefix.owner:
                prefix.owner.latest = prefix
            self._all.append(prefix)
            self._keep_within_bounds()

    def end(self, owner: Owner) -> None:
        """Frees a conversation, also what its running turn will add."""
        with self._lock:
            owner.ended, owner.latest = True, None
            owned = [prefix for prefix in self._all if prefix.owner is owner]
            self._all = [prefix for prefix in self._all if prefix.owner is not owner]
            for prefix in owned:
                self.add(prefix)

    def pinned_bytes(self, but_for: Owner | None = None) -> int:
        with self._lock:
            others = [each for each in self._all if each.pinned and each.owner is not but_for]
            return native.bytes_held([prefix.sequence for prefix in others])

    def shed(self) -> bool:
        """Shortens the oldest loose prefix, which frees memory unless others share that page."""
        with self._lock:
            return self._shorten(next((each for each in self._all if not each.pinned), None))

    def drop_bulky(self) -> None:
        """Call once a turn has its start: the slots have a better use for their memory."""
        if not self._ledger.has_borrowers:
            return
        least_bytes = BULKY_SHARE_OF_SLOTS * self._bytes_open_to_slots()
        with self._lock:
            for prefix in [prefix for prefix in self._all if not prefix.pinned]:
                worth = BULKY_BYTES_PER_TOKEN * prefix.sequence.position
                if native.bytes_held([prefix.sequence]) > max(least_bytes, worth):
                    self._drop(prefix)

    def shed_pinned(self, since: float) -> bool:
        """The same for the newest pinned one, if it was parked after that time."""
        with self._lock:
            newer = [each for each in self._all if each.pinned and each.parked_at > since]
            return self._shorten(newer[-1] if newer else None)

    def _shorten(self, prefix: Prefix | None) -> bool:
        if prefix and not drop_last_page(prefix.sequence):
            self._drop(prefix)
        return prefix is not None

    def drop_all(self, core: native.Model) -> None:
        with self._lock:
            for prefix in [prefix for prefix in self._all if prefix.core is core]:
                self._drop(prefix)

    def _drop(self, prefix: Prefix) -> None:
        self._all.remove(prefix)
        prefix.sequence.rewind(0)
        if prefix.owner and prefix.pinned:
            prefix.owner.latest = None

    def _keep_within_bounds(self) -> None:
        """The newest prefix always stays."""
        loose = [prefix for prefix in self._all[:-1] if not prefix.pinned]
        listed = sum(prefix.sequence.position for prefix in loose)
        while loose and (
            len(loose) >= MOST_PREFIXES
            or listed > MOST_LISTED_TOKENS
            or self._takes_too_much()
            or self._crowds_out_slots(loose)
        ):
            listed -= loose[0].sequence.position
            self._drop(loose.pop(0))

    def _takes_too_much(self) -> bool:
        if not self._is_modest:
            return False
        ledger = self._ledger.snapshot()
        free = ledger.limit_bytes - ledger.current_bytes
        return ledger.by_purpose["session_state"] > max(ALWAYS_KEPT_BYTES, free)

    def _crowds_out_slots(self, loose: list[Prefix]) -> bool:
        if not self._ledger.has_borrowers:
            return False
        everything = [prefix.sequence for prefix in self._all]
        staying = [prefix.sequence for prefix in set(self._all).difference(loose)]
        held = native.bytes_held(everything) - native.bytes_held(staying)
        return held > SHARE_OF_SLOTS * self._bytes_open_to_slots()

    def _bytes_open_to_slots(self) -> int:
        ledger = self._ledger.snapshot()
        return ledger.by_purpose["experts"] + ledger.limit_bytes - ledger.current_bytes


def _is_replaced(old: Prefix, new: Prefix, tokens: memoryview) -> bool:
    """Whether the new prefix goes on from the old one's end."""
    is_alike = old.core is new.core and old.sequence.adapter == new.sequence.adapter
    is_related = is_alike and old.owner is new.owner
    return is_related and old.sequence.shared_prefix(tokens) == old.sequence.position


def _keep_opening(prefix: Prefix) -> None:
    """A long first message is likely to be a system prompt that other conversations have too."""
    opening = prefix.branch_points[0] if prefix.branch_points else 0
    prefix.sequence.rewind(opening if opening >= native.PAGE_POSITIONS else 0)
    prefix.owner = None
