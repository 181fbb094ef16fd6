"""Loaded models, their sequences, and sampling."""

from collections import abc
from typing import Literal, TypedDict, final, type_check_only

from typing_extensions import Buffer

from edge0.errors import Edge0Error
from edge0.native._bound import Bound
from edge0.native._graph import Graph
from edge0.native._machine import Ledger, _Purpose

@final
class CancelFlag(Bound):
    """One atomic flag; `set` is safe in a signal handler."""

    def __init__(self) -> None: ...
    def set(self) -> None: ...
    def is_set(self) -> bool: ...

@final
class ModelOptions(Bound):
    def __init__(
        self,
        *,
        context: int,
        step_rows: int,  # most tokens in a step, over all its segments
        step_outputs: int = 1,  # most rows of logits from a step
        step_segments: int = 1,  # most sequences in a step
        threads: int = 1,
        prefill_threads: int = 1,
        device: str = "CPU",
        prefill_device: str = "",  # runs GGML's stock ops; empty: `device` prefills too
        expert_slots: int = 0,  # cached experts for each layer, 1 or more; 0: all are resident
        expert_read: Literal["auto", "cached", "direct"] = "auto",
        checkpoints: int = 0,  # the most in a sequence
        kernels: str = "auto",  # or a supported back end, or "ggml": its stock ops, also on the CPU
        # These three need our CPU kernels.
        slots_grow: bool = False,  # they borrow what is spare, and make way for a long step
        table_in_file: bool = False,  # embeddings are read by the row, unless they are tied
        streamed_bytes: int = 0,  # of dense weights are read in each step, or as many as can be
    ) -> None: ...

def plan_memory(graph: Graph, options: ModelOptions) -> dict[_Purpose, int]:
    """Exactly what `Model` reserves when it loads. Takes about 1 ms."""

def plan_sequence(graph: Graph, options: ModelOptions) -> int:
    """The most bytes that the pages of one sequence take."""

def plan_streaming(graph: Graph, options: ModelOptions) -> int:
    """The bytes of dense weights that each step reads. Whole operations are streamed."""

def largest_page(graph: Graph, device: str) -> int: ...

PAGE_POSITIONS: int

def shared_prefix(a: Buffer, b: Buffer) -> int:
    """How many tokens two arrays of int32 begin with alike."""

@final
class Page(Bound):
    """A block of state. It is freed when no sequence and no caller holds it."""

    @property
    def size(self) -> int: ...
    def read(self, offset: int, buffer: Buffer) -> None:
        """Only while it is in a parked sequence. Releases the GIL."""
    def write(self, offset: int, buffer: Buffer) -> None:
        """Only before it is in any sequence. Releases the GIL."""

@final
class Need(Bound):
    """One of the pages that a position needs."""

    @property
    def kind(self) -> int: ...
    @property
    def end(self) -> int: ...  # it depends on the tokens before this

@final
class Sequence(Bound):
    """Some tokens, and the pages computed from them. Any thread may read it, also in a step."""

    @property
    def position(self) -> int:
        """The number of committed tokens."""
    @property
    def adapter(self) -> int:
        """Which of its graph's adapters it is computed with, counted from 1; 0: none."""
    def token_bytes(self) -> bytes:
        """As int32."""
    def shared_prefix(self, tokens: Buffer) -> int: ...
    def page(self, need: Need) -> Page | None: ...
    def reachable(self, position: int) -> int:
        """Where `rewind(position)` would land."""
    def rewind(self, position: int) -> int:
        """Goes back to `position` or the nearest point before it, and returns that point.

        Full attention reaches every position. State that forgets reaches its checkpoints, the
        start of the last step, and 0, where it holds no memory.
        """
    def checkpoint(self, lasting: bool = False) -> None:
        """Keeps the present position reachable. When all checkpoints are in use, the earliest
        gives way, unless it is the one that is `lasting`."""
    def reserve(self, rows: int) -> None:
        """Takes the pages for a step now. After a BudgetExceededError it stays usable."""

def bytes_held(sequences: abc.Sequence[Sequence]) -> int:
    """What their pages take in the ledger, each counted once."""

_Logprobs = tuple[float, list[tuple[int, float]]]
_Segment = tuple[Sequence, list[int], int, CancelFlag | None]
_Draw = tuple[Sampler, int, list[int], bytes | None, int | None, bool]
_Drawn = tuple[list[int], list[_Logprobs], Edge0Error | None]

@type_check_only
class _ExpertActivity(TypedDict):
    demands: int
    hits: int
    loads: int
    bytes: int
    prefetches_used: int
    prefetches_wasted: int
    wait_seconds: float

@final
class StorageUse(Bound):
    """Totals since loading, of experts and dense weights alike."""

    @property
    def bytes(self) -> int: ...
    @property
    def busy_seconds(self) -> float: ...  # with a read under way
    @property
    def wait_seconds(self) -> float: ...  # of steps, with nothing to compute

@final
class Model(Bound):
    """Weights and workspace. One thread at a time steps, samples, forks, parks and closes; the
    other calls are safe at any time."""

    def __init__(
        self,
        ledger: Ledger,
        graph: Graph,
        options: ModelOptions,
        cancel: CancelFlag | None = None,
        base: Model | None = None,
    ) -> None:
        """Reads the weights without the GIL. A cancel raises RuntimeEndedError.

        A model that serves a `base` takes turns with it on its threads, and keeps it in memory.
        """
    @property
    def steps_ahead(self) -> int:
        """Steps that a GPU had begun before they were asked for."""
    @property
    def step_progress(self) -> float:
        """The share of the present step that is done, on our CPU kernels; otherwise 0."""
    def storage_use(self) -> StorageUse:
        """Only our CPU kernels tell it."""
    def create_sequence(
        self, tokens: abc.Sequence[int] = (), pages: abc.Sequence[Page] = (), adapter: int = 0
    ) -> Sequence:
        """An empty one, or one from earlier pages in the order of `needs(len(tokens))`."""
    def create_page(self, kind: int) -> Page:
        """Releases the GIL, as it may wait for slots that a step is using."""
    def needs(self, position: int) -> list[Need]: ...
    def fork(self, sequence: Sequence, position: int) -> Sequence:
        """A copy, rewound to `position`, that shares pages until either of the two writes."""
    def park(self, sequence: Sequence) -> None:
        """Leaves the sequence whole in its pages, and drops what only further steps need."""
    def discard(self, sequence: Sequence) -> None:
        """Empties a sequence whose state may not be numbers."""
    def step(
        self,
        segments: abc.Sequence[_Segment],
        *,
        given: bytes = b"",  # a float32 row for each token, if the graph takes them
        second_from: abc.Sequence[int] = (),  # by segment: where the second text of a pair begins
    ) -> bool:
        """Appends tokens to sequences, without the GIL.

        A segment is (sequence, tokens, outputs, cancel): its last `outputs` tokens get logits.
        Returns False if every segment was cancelled on the way. Then, and after an error, no
        sequence has moved and all stay usable.
        """
    def step_and_sample(
        self, segments: abc.Sequence[_Segment], draws: abc.Sequence[_Draw]
    ) -> list[_Drawn] | None:
        """Both in one call, so that a GPU can begin the next step at once. None: cancelled."""
    def sample(self, draws: abc.Sequence[_Draw]) -> list[_Drawn]:
        """Samples the last step's logits for several turns at once, without the GIL.

        A draw is (sampler, row, guesses, allowed, top_logprobs, is_last). It goes on to the next
        row while the token is the guessed one, and gives its tokens, their logprobs and any error.
        """
    def score(self, asked: abc.Sequence[tuple[int, int]], top: int) -> list[_Logprobs]:
        """For each (row, token) of the last step, with at least one of the likeliest tokens."""
    def hidden(self, row: int) -> bytes:
        """What that row of logits was computed from, as float32. Only our CPU kernels keep it."""
    def logits(self, row: int) -> memoryview:
        """A float32 row of the last step's outputs, in segment order. It views the model's own
        memory, so it must not be read after the next `step` or `close`."""
    def expert_activity(self) -> _ExpertActivity:
        """Totals since loading; all zero with resident experts."""
    def close(self) -> None:
        """Frees the memory now."""

@final
class Sampler(Bound):
    """Draws the tokens of one turn. Penalties count the tokens that it has returned."""

    def __init__(
        self,
        *,
        temperature: float = 1.0,  # 0: greedy
        top_k: int = 0,  # 0: all
        top_p: float = 1.0,
        min_p: float = 0.0,
        repetition_penalty: float = 1.0,
        presence_penalty: float = 0.0,
        frequency_penalty: float = 0.0,
        seed: int = 0,  # 64 bits, unsigned
        logit_bias: abc.Mapping[int, float] = {},  # -inf bans a token
        prompt: abc.Sequence[int] = (),  # also counted by the repetition penalty
    ) -> None: ...
    def foresee(self, logits: Buffer, ahead: int) -> int:
        """The token that it would draw after `ahead` others. Changes no later draw."""
    def sample(self, logits: Buffer, allowed: Buffer | None = None) -> int:
        """`allowed` is a bit mask, the lowest bit first; tokens beyond its end are not allowed.

        Raises BackendError for NaN logits, and InvalidArgumentError if no token can be drawn.
        """

def logprobs(logits: Buffer, token: int, top: int) -> _Logprobs:
    """The token's log probability, and the `top` likeliest tokens with theirs."""
