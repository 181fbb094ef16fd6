"""Chooses the context, the prefill chunk and what stays in memory, as a budget allows."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product, starmap
from typing import Literal, NamedTuple

from edge0 import native
from edge0.engine.drafts.draft import MAX_DRAFT
from edge0.engine.host.memory import MemoryPurpose
from edge0.engine.settings.declare import integer
from edge0.engine.settings.load import LoadConfiguration, ModelOptions
from edge0.engine.settings.runtime import RuntimeConfiguration
from edge0.errors import UnsupportedError

CHECKPOINTS = 3
LEAN_CHECKPOINTS = 2  # where each is a copy of the recurrent state that slots could have used
PREFILL_CHUNKS = (512, 256, 128, 64, 32)
LONG_CHUNKS = (4096, 2048, 1024)  # where slots grow, and so lend a long step its workspace
USUAL_CONTEXT = 4096  # each parallel turn is sure of this much; longer ones share what there is
SHORT_CONTEXT = 2048  # a shorter one is the last resort
LEAST_CONTEXT = 512
TURN_BYTES_PER_POSITION, TURN_BYTES_PER_TOKEN = 80, 12
STATE_SHARE = 1 / 6  # of the memory for fixed slots, the most that a longer context may take
STREAMED_SHARES = 1024  # in which the dense weights that stream are counted
TEXTS_IN_A_STEP = 64  # of a model that embeds or reranks
HELPER_CONTEXT, HELPER_ROWS = 1024, 256


class HelperPlan(NamedTuple):
    """A second model, which drafts for the first."""

    source: Literal["model", "layers"]
    graph: native.Graph
    context: int


@dataclass(frozen=True)
class Plan:
    """One way to load a model."""

    graph: native.Graph
    runtime: RuntimeConfiguration
    options: ModelOptions
    device: str
    prefill_device: str
    tokenizer_bytes: int
    context: int
    prefill_chunk: int
    slots: int = 0  # 0: all experts are resident
    streamed_bytes: int = 0  # of dense weights stay in the file, or as many as can
    pools: bool = False  # it gives one row for a text, and writes none
    helper: HelperPlan | None = None

    @property
    def uses_own_kernels(self) -> bool:
        return self.device == self.prefill_device == "CPU" and self.options.kernels != "ggml"

    @property
    def streams(self) -> bool:
        """Whether its steps read from storage."""
        return bool(self.slots or self.streamed_bytes)

    @property
    def slots_grow(self) -> bool:
        """Whether they borrow the memory that pages and long steps are not using."""
        wanted = self.options.slots_grow
        is_wanted = wanted == "yes" or (wanted == "auto" and not self.options.expert_slots)
        return is_wanted and self.slots > 0 and self.uses_own_kernels

    @property
    def lends_weights(self) -> bool:
        """A prediction layer finds the embeddings and the output's matrix in its model's memory."""
        return self.helper is not None and self.helper.source == "layers"

    @cached_property
    def dense_bytes_read(self) -> int:
        """In each step."""
        return native.plan_streaming(self.graph, self.native_options())

    @cached_property
    def most_bytes_read(self) -> int:
        """In a step that needs every expert, and finds none in a slot."""
        if not self.slots:
            return self.dense_bytes_read
        return self.dense_bytes_read + replace(self, slots=0)._own_sizes[MemoryPurpose.EXPERTS]

    @property
    def step_outputs(self) -> int:
        return TEXTS_IN_A_STEP if self.pools else self.runtime.parallel + MAX_DRAFT

    @property
    def step_rows(self) -> int:
        return max(self.prefill_chunk, self.step_outputs, self.context if self.whole_texts else 0)

    @cached_property
    def step_segments(self) -> int:
        """With GGML's operations, each takes a replica of the state."""
        is_free = self.uses_own_kernels or not native.largest_page(self.graph, self.device)
        return self.step_outputs if is_free else self.runtime.parallel

    @property
    def metadata_bytes(self) -> int:
        """What Python holds: the tokenizer, and each turn's tokens, text and sampler."""
        turn = TURN_BYTES_PER_POSITION * self.context + TURN_BYTES_PER_TOKEN * self.graph.vocabulary
        return self.tokenizer_bytes + self.runtime.parallel * turn

    @cached_property
    def forgets(self) -> bool:
        return self.graph.forgets

    @cached_property
    def recurrent(self) -> bool:
        return self.graph.recurrent

    @property
    def checkpoints(self) -> int:
        if not self.forgets:
            return 0
        return LEAN_CHECKPOINTS if self.recurrent and self.slots_grow else CHECKPOINTS

    @property
    def whole_texts(self) -> bool:
        return self.graph.whole_texts

    @property
    def has_replicas(self) -> bool:
        """Whether loading takes memory for each position of the context."""
        return self._own_sizes[MemoryPurpose.SESSION_STATE] > 0

    def native_options(self) -> native.ModelOptions:
        return native.ModelOptions(
            context=self.context,
            step_rows=self.step_rows,
            step_outputs=self.step_outputs,
            step_segments=self.step_segments,
            threads=self.runtime.threads,
            prefill_threads=self.runtime.prefill_threads,
            device=self.device,
            prefill_device="" if self.prefill_device == self.device else self.prefill_device,
            expert_slots=self.slots,
            expert_read=self.options.expert_read,
            checkpoints=self.checkpoints,
            kernels=self.options.kernels,
            slots_grow=self.slots_grow,
            table_in_file=(self.slots_grow or self.streamed_bytes > 0) and not self.lends_weights,
            streamed_bytes=self.streamed_bytes,
        )

    def helper_options(self) -> native.ModelOptions:
        assert self.helper
        return native.ModelOptions(
            context=self.helper.context,
            step_rows=HELPER_ROWS if self.helper.source == "model" else MAX_DRAFT + 1,
            threads=self.runtime.threads,
            prefill_threads=self.runtime.prefill_threads,
            device=self.device,
            checkpoints=1 if self.helper.graph.forgets else 0,
            kernels=self.options.kernels,
        )

    @cached_property
    def _own_sizes(self) -> dict[MemoryPurpose, int]:
        planned = native.plan_memory(self.graph, self.native_options())
        return {MemoryPurpose(purpose): size for purpose, size in planned.items()}

    @cached_property
    def _loaded_sizes(self) -> dict[MemoryPurpose, int]:
        """With the pages of a helper, which turns may use while it does not."""
        sizes = dict(self._own_sizes)
        sizes[MemoryPurpose.METADATA] += self.metadata_bytes
        if self.helper:
            graph, options = self.helper.graph, self.helper_options()
            for purpose, size in native.plan_memory(graph, options).items():
                sizes[MemoryPurpose(purpose)] += size
            pages = native.plan_sequence(graph, options)
            sizes[MemoryPurpose.SESSION_STATE] += self.runtime.parallel * pages
        return sizes

    @property
    def sizes(self) -> dict[MemoryPurpose, int]:
        state = self._loaded_sizes[MemoryPurpose.SESSION_STATE] + self.state_bytes
        return self._loaded_sizes | {MemoryPurpose.SESSION_STATE: state}

    @property
    def model_bytes(self) -> int:
        return sum(self._loaded_sizes.values())

    @cached_property
    def state_bytes(self) -> int:
        """The pages that its turns must find: for one whole context, and for usual ones at once."""
        usual = self.runtime.parallel * self.pages_for(min(self.context, USUAL_CONTEXT))
        return max(self.pages_for(self.context), usual) + self._saving_bytes

    @property
    def _saving_bytes(self) -> int:
        return native.largest_page(self.graph, self.device) if self.runtime.state_dir else 0

    def pages_for(self, tokens: int) -> int:
        return native.plan_sequence(self.graph, replace(self, context=tokens).native_options())

    def tokens_in(self, free_bytes: int) -> int:
        """The most, up to the context, whose pages fit."""
        if free_bytes >= self.state_bytes:
            return self.context
        sizes = range(1, self.context + 1)
        return bisect_right(sizes, free_bytes - self._saving_bytes, key=self.pages_for)

    def describe(self, wanted: LoadConfiguration) -> LoadConfiguration:
        options = vars(self.options) | {
            "experts": "slots" if self.slots else "resident",
            "expert_slots": self.slots,
            "slots_grow": ("yes" if self.slots_grow else "no") if self.slots else None,
            "streamed_bytes": self.dense_bytes_read or self.options.streamed_bytes,
            "drafts": self.helper.source if self.helper else self.options.drafts,
        }
        if options["drafts"] == "auto":
            del options["drafts"]
        return replace(
            wanted,
            context=self.context,
            prefill_chunk=self.prefill_chunk,
            model_options={name: str(value) for name, value in options.items() if value},
        )


@dataclass(frozen=True)
class Room:
    """The part of the budget that a new model may plan with."""

    free_bytes: int
    state_bytes: int  # that the turns of a model already loaded need, and must still find

    def spare(self, plans: Sequence[Plan]) -> int:
        """Negative if the plans do not fit. All models take their pages from the same memory."""
        state_bytes = max(self.state_bytes, *(plan.state_bytes for plan in plans))
        return self.free_bytes - sum(plan.model_bytes for plan in plans) - state_bytes


class Wish:
    """A model, and what its user has fixed. `longest` has the model's trained context."""

    def __init__(self, longest: Plan, context: int | None, prefill_chunk: int | None) -> None:
        self.longest = longest
        self._context = context
        self._prefill_chunk = prefill_chunk
        options, experts = longest.options, longest.graph.expert_count
        self._slots = int(options.expert_slots or 0)
        self.may_stream = experts > 0 and not self._slots and options.experts != "resident"
        self.must_stream = self.may_stream and options.experts == "slots"
        self._streamed_bytes = int(options.streamed_bytes or 0)
        can_stream_dense = longest.uses_own_kernels and not longest.lends_weights
        is_open = options.streamed_bytes is None and not (experts and options.experts == "resident")
        self._may_stream_dense = can_stream_dense and is_open and not longest.pools
        self._plans: dict[tuple[int, ...], Plan] = {}  # measuring one takes a millisecond
        if context:
            integer(1, longest.context).check("context", context)
        if not experts and (options.experts == "slots" or self._slots):
            raise UnsupportedError(
                "this model has no experts to keep in slots; use experts=auto", "model_options"
            )
        if self._slots:
            integer(1, experts).check("expert_slots", self._slots)
        if self._streamed_bytes and not can_stream_dense:
            raise UnsupportedError(
                "streamed_bytes needs our CPU kernels, and drafts other than layers",
                "model_options",
            )
        if options.slots_grow == "yes" and not longest.uses_own_kernels:
            raise UnsupportedError("slots_grow=yes needs our CPU kernels", "model_options")

    def plan(
        self, context: int, chunk: int, share: float | None, streamed_share: float | None = None
    ) -> Plan:
        """The nearest plan that the user allows.

        `share` is that of the experts in slots, and `streamed_share` that of the dense weights in
        the file. None of them still leaves the embeddings there.
        """
        context = self._context or min(context, self.longest.context)
        slots, streamed = self._slots, self._streamed_bytes
        if self.may_stream and share is not None:
            slots = max(1, round(share * self.longest.graph.expert_count))
        if self._may_stream_dense and streamed_share is not None:
            dense_bytes = self.plan(context, chunk, share).sizes[MemoryPurpose.RESIDENT_WEIGHTS]
            streamed = max(1, round(streamed_share * dense_bytes))
        fresh = replace(self.longest, context=context, slots=slots, streamed_bytes=streamed)
        chunk = chunk if fresh.slots_grow else min(chunk, PREFILL_CHUNKS[0])
        chunk = min(self._prefill_chunk or chunk, context)
        key = context, chunk, slots, streamed
        return self._plans.setdefault(key, replace(fresh, prefill_chunk=chunk))

    def within(self, loaded: Plan, state_bytes: int, least_context: int) -> Plan:
        """A loaded plan with the longest context whose pages fit, or else its shortest."""
        if self._context or loaded.has_replicas:
            return loaded
        least = min(loaded.context, max(least_context, USUAL_CONTEXT))
        contexts = [context for context in _halvings(loaded.context) if context >= least]
        plans = [replace(loaded, context=context) for context in contexts or [loaded.context]]
        return next((plan for plan in plans if plan.state_bytes <= state_bytes), plans[-1])


def choose_plans(wishes: Sequence[Wish], room: Room) -> list[Plan]:
    """The best plans that fit together, or else the smallest."""
    refused = []
    for plans in _candidates(wishes, room):
        if room.spare(plans) >= 0:
            return plans
        refused.append(plans)
    return max(refused, key=room.spare)


def _halvings(trained: int) -> list[int]:
    powers = (1 << bits for bits in reversed(range((trained - 1).bit_length())))
    return [trained, *(power for power in powers if power >= LEAST_CONTEXT)]


def _candidates(wishes: Sequence[Wish], room: Room) -> Iterator[list[Plan]]:
    """Best first: experts stay resident while the context can be at least a short one, and dense
    weights while there is any other way."""

    def plans(
        context: int, chunk: int, share: float | None = None, streamed_share: float | None = None
    ) -> list[Plan]:
        return [wish.plan(context, chunk, share, streamed_share) for wish in wishes]

    def with_most_slots(context: int, chunk: int) -> list[Plan]:
        steps = max(wish.longest.graph.expert_count for wish in wishes)
        shares = [step / steps for step in range(1, steps + 1)]
        fitting = bisect_right(shares, 0, key=lambda s: -room.spare(plans(context, chunk, s)))
        return plans(context, chunk, shares[fitting - 1] if fitting else 0)

    def with_least_streamed(context: int, chunk: int) -> list[Plan]:
        def fits(step: int) -> bool:
            return room.spare(plans(context, chunk, 0, step / STREAMED_SHARES)) >= 0

        steps = range(STREAMED_SHARES)
        least = bisect_left(steps, True, key=fits) if fits(STREAMED_SHARES) else STREAMED_SHARES
        return plans(context, chunk, 0, least / STREAMED_SHARES)

    longest = max(USUAL_CONTEXT, *(wish.longest.context for wish in wishes))
    long = [context for context in _halvings(longest) if context > USUAL_CONTEXT]
    short = _halvings(SHORT_CONTEXT)[1:]
    chunk = PREFILL_CHUNKS[0]
    may_stay_resident = not any(wish.must_stream for wish in wishes)
    if may_stay_resident:
        yield from (each for each in (plans(c, chunk) for c in long) if _is_roomy(each, room))
        yield from starmap(plans, product((USUAL_CONTEXT, SHORT_CONTEXT), PREFILL_CHUNKS))
    if any(wish.may_stream for wish in wishes):
        for context in (*long, USUAL_CONTEXT):
            if _leaves_enough_slots(plans(context, chunk, 0), room):
                yield from (with_most_slots(context, rows) for rows in (*LONG_CHUNKS, chunk))
        chunks = *LONG_CHUNKS, *PREFILL_CHUNKS
        yield from starmap(with_most_slots, product((SHORT_CONTEXT, *short), chunks))
    if may_stay_resident:
        yield from starmap(plans, product(short, PREFILL_CHUNKS))
    yield from starmap(with_least_streamed, product((SHORT_CONTEXT, *short), PREFILL_CHUNKS))


def _leaves_enough_slots(least: Sequence[Plan], room: Room) -> bool:
    """Slots that grow lose nothing to a context until it is filled, and then about half."""
    if not all(plan.slots_grow for plan in least if plan.slots):
        return _state_bytes(least) <= STATE_SHARE * room.spare(least)
    return max(plan.state_bytes - plan.pages_for(1) for plan in least) <= room.spare(least)


def _state_bytes(plans: Sequence[Plan]) -> int:
    return max(plan.sizes[MemoryPurpose.SESSION_STATE] for plan in plans)


def _is_roomy(plans: Sequence[Plan], room: Room) -> bool:
    """Replicas cannot give way later as pages do, so they leave as much as they take."""
    has_replicas = any(plan.has_replicas for plan in plans)
    return not has_replicas or room.spare(plans) >= _state_bytes(plans)
