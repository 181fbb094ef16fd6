"""Chooses the context, the prefill chunk and the expert slots that a budget allows."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

from edge0 import native
from edge0.engine.drafts import MAX_DRAFT
from edge0.engine.load_settings import LoadConfiguration, LoadOverrides, ModelOptions
from edge0.engine.memory import MemoryPurpose
from edge0.engine.runtime_options import RuntimeConfiguration
from edge0.engine.settings import integer
from edge0.errors import UnsupportedError

CHECKPOINTS = 3
PREFILL_CHUNKS = (512, 256, 128, 64, 32)
USUAL_CONTEXT = 4096  # a longer default needs memory to spare
SHORT_CONTEXT = 2048  # a shorter one is the last resort
LEAST_CONTEXT = 512
ROOMY_SESSIONS = 16  # so many fit beside a default context above the usual one
STATE_SHARE = 1 / 6  # of the memory for experts, the most that a usual context may take from slots


@dataclass(frozen=True)
class Plan:
    """One way to load a model."""

    graph: native.Graph
    runtime: RuntimeConfiguration
    options: ModelOptions
    device: str
    prefill_device: str
    metadata_bytes: int
    context: int
    prefill_chunk: int
    slots: int = 0  # 0: all experts are resident

    @property
    def step_outputs(self) -> int:
        return self.runtime.parallel + MAX_DRAFT

    @property
    def step_rows(self) -> int:
        return max(self.prefill_chunk, self.step_outputs)

    def native_options(self) -> native.ModelOptions:
        return native.ModelOptions(
            context=self.context,
            step_rows=self.step_rows,
            step_outputs=self.step_outputs,
            threads=self.runtime.threads,
            prefill_threads=self.runtime.prefill_threads,
            device=self.device,
            prefill_device="" if self.prefill_device == self.device else self.prefill_device,
            expert_slots=self.slots,
            expert_read=self.options.expert_read,
            checkpoints=CHECKPOINTS if self.graph.recurrent else 0,
            kernels=self.options.kernels,
        )

    @cached_property
    def sizes(self) -> dict[MemoryPurpose, int]:
        """With state for as many sessions as run at once."""
        planned = native.plan_memory(self.graph, self.native_options())
        sizes = dict.fromkeys(MemoryPurpose, 0)
        sizes |= {MemoryPurpose(purpose): size for purpose, size in planned.items()}
        sizes[MemoryPurpose.SESSION_STATE] *= self.runtime.parallel
        sizes[MemoryPurpose.METADATA] += self.metadata_bytes
        return sizes

    @property
    def state_bytes(self) -> int:
        return self.sizes[MemoryPurpose.SESSION_STATE]

    @property
    def session_bytes(self) -> int:
        return self.state_bytes // self.runtime.parallel

    @property
    def model_bytes(self) -> int:
        return sum(self.sizes.values()) - self.state_bytes

    def describe(self, wanted: LoadConfiguration) -> LoadConfiguration:
        options = vars(self.options) | {
            "experts": "slots" if self.slots else "resident",
            "expert_slots": self.slots,
        }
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

    def spare(self, plan: Plan) -> int:
        """Negative if the plan does not fit."""
        return self.free_bytes - plan.model_bytes - max(plan.state_bytes, self.state_bytes)


def choose_plan(longest: Plan, given: LoadOverrides, room: Room) -> Plan:
    """The best plan that fits, or else the smallest. `longest` has the model's trained context."""
    _check(longest, given)
    refused = []
    for plan in _candidates(longest, given, room):
        if room.spare(plan) >= 0:
            return plan
        refused.append(plan)
    return max(refused, key=room.spare)


def _check(longest: Plan, given: LoadOverrides) -> None:
    if given.context:
        integer(1, longest.context).check("context", given.context)
    options, experts = longest.options, longest.graph.expert_count
    if not experts and (options.experts == "slots" or options.expert_slots):
        raise UnsupportedError(
            "this model has no experts to keep in slots; use experts=auto", "model_options"
        )
    if options.expert_slots:
        integer(1, experts).check("expert_slots", int(options.expert_slots))


def _halvings(trained: int) -> list[int]:
    powers = (1 << bits for bits in reversed(range((trained - 1).bit_length())))
    return [trained, *(power for power in powers if power >= LEAST_CONTEXT)]


def _candidates(longest: Plan, given: LoadOverrides, room: Room) -> Iterator[Plan]:
    """Best first: experts stay resident while the context can be at least a short one."""
    options = longest.options
    slots = int(options.expert_slots or 0)
    streamed = longest.graph.expert_count > 0 and not slots and options.experts != "resident"
    fixed = not streamed or options.experts == "auto"
    chunks = [given.prefill_chunk] if given.prefill_chunk else PREFILL_CHUNKS

    def shapes(*contexts: int) -> Iterator[Plan]:
        for context, chunk in product(contexts, chunks):
            yield replace(longest, context=context, prefill_chunk=min(chunk, context), slots=slots)

    contexts = [given.context] if given.context else _halvings(longest.context)
    long = [context for context in contexts[:-1] if context > USUAL_CONTEXT]
    short = [context for context in contexts[1:] if context < SHORT_CONTEXT]
    usual = [context for context in contexts if context not in long + short]
    if fixed:
        for plan in (next(shapes(context)) for context in long):
            if room.spare(plan) >= ROOMY_SESSIONS * plan.session_bytes:
                yield plan
        yield from shapes(*usual)
    if streamed:
        for plan in (next(shapes(context)) for context in usual[:-1]):
            if plan.state_bytes <= STATE_SHARE * room.spare(replace(plan, slots=1)):
                yield _fill_slots(plan, room)
        yield from (_fill_slots(plan, room) for plan in shapes(usual[-1], *short))
    if fixed:
        yield from shapes(*short)


def _fill_slots(plan: Plan, room: Room) -> Plan:
    counts = range(1, plan.graph.expert_count + 1)
    most = bisect_right(counts, 0, key=lambda slots: -room.spare(replace(plan, slots=slots)))
    return replace(plan, slots=max(most, 1))
