"""Bindings of `engine_native/`. Every failure is raised as an `edge0.errors.Edge0Error`."""

from collections import abc
from os import PathLike
from typing import Literal, Never, TypedDict, final, type_check_only

from typing_extensions import Buffer

from edge0.errors import Edge0Error

@type_check_only
class _BoundType(type): ...

@type_check_only
class _Bound(metaclass=_BoundType):
    """What pybind11 gives every class."""

    def __init__(self, *args: Never, **kwargs: Never) -> None: ...

# Build and devices

GGML_VERSION: str
SOURCE_COMMIT: str

@final
class Device(_Bound):
    @property
    def name(self) -> str: ...  # "CPU", "CUDA0"
    @property
    def backend(self) -> str: ...  # "cpu", "cuda"
    @property
    def description(self) -> str: ...
    @property
    def dedicated(self) -> bool: ...  # has memory of its own
    def memory(self) -> tuple[int, int]:
        """Free and total bytes."""

def devices() -> list[Device]: ...
def cpu_kernels() -> str:
    """The vector back end picked for this processor."""

def supported_cpu_kernels() -> list[str]:
    """The back ends that this processor runs, the fastest first. All give the same bits."""

def measure_limits(threads: int) -> tuple[float, float]:
    """Bytes read from memory, and int8 multiply-adds, a second. Takes a second and 512 MiB."""

# Memory

_Purpose = Literal[
    "resident_weights", "experts", "session_state", "workspace", "transfer", "staging", "metadata"
]

@final
class DeviceUsage(_Bound):
    @property
    def device(self) -> str: ...
    @property
    def dedicated(self) -> bool: ...
    @property
    def current_bytes(self) -> int: ...
    @property
    def peak_bytes(self) -> int: ...

@final
class LedgerSnapshot(_Bound):
    @property
    def limit_bytes(self) -> int: ...
    @property
    def current_bytes(self) -> int: ...
    @property
    def peak_bytes(self) -> int: ...
    @property
    def by_purpose(self) -> dict[_Purpose, int]: ...  # always all seven
    @property
    def by_device(self) -> list[DeviceUsage]: ...

@final
class Reservation(_Bound):
    def release(self) -> None: ...

@final
class Ledger(_Bound):
    """Admits allocations against a limit. Safe from any thread; never waits for a step."""

    def __init__(self, limit_bytes: int) -> None: ...
    @property
    def current_bytes(self) -> int: ...
    def snapshot(self) -> LedgerSnapshot: ...
    def reserve(self, purpose: _Purpose, size: int) -> Reservation:
        """Counts system memory that is held outside the core, such as a tokenizer's."""

# Files

@final
class Tensor(_Bound):
    """Where a tensor lies in a GGUF file. It keeps that file open."""

    @property
    def name(self) -> str: ...
    @property
    def type(self) -> str: ...  # GGML's name: "f32", "q8_0", "q4_K"
    @property
    def shape(
        self,
    ) -> list[int]: ...  # GGML's order, the row length first; trailing ones are dropped
    @property
    def size(self) -> int: ...
    @property
    def file_stamp(self) -> str: ...  # differs between two files, and between two versions of one
    def halves(self) -> tuple[Tensor, Tensor]:
        """The upper and the lower rows of each matrix."""

@final
class Gguf(_Bound):
    """The header of one GGUF file, whose tensors are checked to lie inside the file."""

    def __init__(self, path: str | PathLike[str]) -> None: ...
    def keys(self) -> list[str]: ...
    def value(self, key: str) -> object:
        """A bool, int, float or str, or a list of them, converted on each call. Else KeyError."""
    def packed_value(self, key: str) -> object:
        """The same, but a str comes as UTF-8 bytes, and a list of them as `Strings`."""
    def tensors(self) -> list[Tensor]: ...

def quantize(values: Buffer, row_length: int, type: str) -> bytes:
    """Encodes contiguous float32 rows as a GGML type. Releases the GIL."""

# Vocabularies

@final
class Strings(_Bound):
    """A list of texts in one block of memory."""

    def __init__(self, texts: list[str]) -> None: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> str: ...

@final
class Pieces(_Bound):
    """The text of each token, and the token of each text."""

    def __init__(self, texts: Strings, unused: abc.Sequence[int]) -> None:
        """The `unused` tokens lose their texts."""
    @property
    def distinct(self) -> int: ...  # how many texts `find` knows
    def __len__(self) -> int: ...
    def __getitem__(self, token: int) -> str: ...
    def find(self, text: str) -> int | None:
        """The first token that has this text."""

@final
class BpeOptions(_Bound):
    """All but the first are named as in a tokenizer.json."""

    def __init__(
        self,
        *,
        byte_level: bool = False,  # pieces spell each byte of a word as one printing character
        byte_fallback: bool = False,
        fuse_unk: bool = False,
        ignore_merges: bool = False,
        unk_token: str | None = None,
        continuing_subword_prefix: str = "",
        end_of_word_suffix: str = "",
    ) -> None: ...

@final
class Bpe(_Bound):
    """Byte-pair encoding of single words. Safe to use from several threads."""

    @property
    def pieces(self) -> Pieces: ...
    @property
    def memory_bytes(self) -> int: ...  # with the pieces
    @staticmethod
    def from_merges(pieces: Pieces, merges: Strings, options: BpeOptions) -> Bpe:
        """A merge is two pieces with a space between; the first merge is made first."""
    @staticmethod
    def from_scores(
        pieces: Pieces,
        scores: abc.Sequence[float],
        reserved: abc.Sequence[int],
        options: BpeOptions,
    ) -> Bpe:
        """As SentencePiece, makes the best-scored piece first, but never a `reserved` one."""
    def encode(self, words: abc.Sequence[str | int]) -> bytes:
        """The tokens, as uint32. An int is a token already. Releases the GIL."""

@final
class TokenizerJson(_Bound):
    """A tokenizer.json, whose vocabulary and merges never become Python objects."""

    def __init__(self, text: bytes) -> None: ...
    def outline(self) -> str:
        """The document with null for the model's "vocab" and "merges"."""
    def bpe(self, options: BpeOptions) -> Bpe: ...

def token_list(tokens: Buffer) -> list[int]:
    """From uint32. Equal tokens mostly share one int, which takes 32 bytes."""

# Graphs

@final
class Value(_Bound):
    """A matrix of activations, with a row for each token of a step."""

    @property
    def width(self) -> int: ...

@final
class MlpWeights(_Bound):
    def __init__(self, *, gate: Tensor, up: Tensor, down: Tensor) -> None: ...

@final
class Rotation(_Bound):
    def __init__(
        self, *, width: int, base: float, scale: float, divisors: Tensor | None
    ) -> None: ...

@final
class Attention(_Bound):
    def __init__(
        self,
        *,
        head_size: int,
        scale: float,
        window: int,
        interleaved: bool,
        gated: bool,
        query_norm: Tensor | None,
        key_norm: Tensor | None,
        epsilon: float,
    ) -> None: ...

@final
class Experts(_Bound):
    def __init__(
        self, *, router: Tensor, weights: MlpWeights, used: int, normalize: bool
    ) -> None: ...

@final
class DeltaRule(_Bound):
    def __init__(
        self,
        *,
        key_heads: int,
        key_size: int,
        convolution: Tensor,
        decay: Tensor,
        step_bias: Tensor,
        norm: Tensor,
        epsilon: float,
    ) -> None: ...

@final
class Graph(_Bound):
    """A model's forward pass, for steps of any shape. The last operation gives the logits.

    `engine_native/graph/graph.h` defines the operations. Each checks its shapes and types.
    """

    def __init__(self) -> None: ...
    @property
    def vocabulary(self) -> int: ...
    @property
    def recurrent(self) -> bool: ...
    @property
    def forgets(self) -> bool:
        """Whether going back takes a checkpoint, as with recurrent state or a window."""
    @property
    def expert_count(self) -> int:
        """Routed experts in a layer; 0 for a dense model."""
    def embed(self, table: Tensor, scale: float) -> Value: ...
    def norm(self, x: Value, weight: Tensor, epsilon: float) -> Value: ...
    def linear(
        self, x: Value, projections: abc.Sequence[tuple[Tensor, Tensor | None]]
    ) -> list[Value]:
        """One result for each (weight, bias)."""
    def add(self, x: Value, y: Value, scale: float = 1.0) -> Value: ...
    def scale(self, x: Value, scale: float) -> Value: ...
    def sigmoid_gate(self, x: Value, gate: Value) -> Value: ...
    def keep_outputs(self, x: Value) -> Value: ...
    def rotation(self, rotation: Rotation) -> Value: ...
    def attention(
        self,
        queries: Value,
        keys: Value,
        values: Value,
        rotation: Value | None,
        attention: Attention,
    ) -> Value: ...
    def mlp(self, x: Value, weights: MlpWeights) -> Value: ...
    def experts(self, x: Value, experts: Experts) -> Value: ...
    def delta_rule(
        self, mixed: Value, gates: Value, rates: Value, steps: Value, rule: DeltaRule
    ) -> Value: ...
    def require_complete(self) -> None: ...

# Running

@final
class CancelFlag(_Bound):
    """One atomic flag; `set` is safe in a signal handler."""

    def __init__(self) -> None: ...
    def set(self) -> None: ...
    def is_set(self) -> bool: ...

@final
class ModelOptions(_Bound):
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
    ) -> None: ...

def plan_memory(graph: Graph, options: ModelOptions) -> dict[_Purpose, int]:
    """Exactly what `Model` reserves when it loads. Takes about 1 ms."""

def plan_sequence(graph: Graph, options: ModelOptions) -> int:
    """The most bytes that the pages of one sequence take."""

def largest_page(graph: Graph, device: str) -> int: ...

PAGE_POSITIONS: int

def shared_prefix(a: Buffer, b: Buffer) -> int:
    """How many tokens two arrays of int32 begin with alike."""

@final
class Page(_Bound):
    """A block of state. It is freed when no sequence and no caller holds it."""

    @property
    def size(self) -> int: ...
    def read(self, offset: int, buffer: Buffer) -> None:
        """Only while it is in a parked sequence. Releases the GIL."""
    def write(self, offset: int, buffer: Buffer) -> None:
        """Only before it is in any sequence. Releases the GIL."""

@final
class Need(_Bound):
    """One of the pages that a position needs."""

    @property
    def kind(self) -> int: ...
    @property
    def end(self) -> int: ...  # it depends on the tokens before this

@final
class Sequence(_Bound):
    """Some tokens, and the pages computed from them. Any thread may read it, also in a step."""

    @property
    def position(self) -> int:
        """The number of committed tokens."""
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
class Model(_Bound):
    """Weights and workspace. One thread at a time steps, samples, forks, parks and closes; the
    other calls are safe at any time."""

    def __init__(
        self, ledger: Ledger, graph: Graph, options: ModelOptions, cancel: CancelFlag | None = None
    ) -> None:
        """Reads the weights without the GIL. A cancel raises RuntimeEndedError."""
    @property
    def steps_ahead(self) -> int:
        """Steps that a GPU had begun before they were asked for."""
    def create_sequence(
        self, tokens: abc.Sequence[int] = (), pages: abc.Sequence[Page] = ()
    ) -> Sequence:
        """An empty one, or one from earlier pages in the order of `needs(len(tokens))`."""
    def create_page(self, kind: int) -> Page: ...
    def needs(self, position: int) -> list[Need]: ...
    def fork(self, sequence: Sequence, position: int) -> Sequence:
        """A copy, rewound to `position`, that shares pages until either of the two writes."""
    def park(self, sequence: Sequence) -> None:
        """Leaves the sequence whole in its pages, and drops what only further steps need."""
    def discard(self, sequence: Sequence) -> None:
        """Empties a sequence whose state may not be numbers."""
    def step(self, segments: abc.Sequence[_Segment]) -> bool:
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
    def logits(self, row: int) -> memoryview:
        """A float32 row of the last step's outputs, in segment order. It views the model's own
        memory, so it must not be read after the next `step` or `close`."""
    def expert_activity(self) -> _ExpertActivity:
        """Totals since loading; all zero with resident experts."""
    def close(self) -> None:
        """Frees the memory now."""

@final
class Sampler(_Bound):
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
    def sample(self, logits: Buffer, allowed: Buffer | None = None) -> int:
        """`allowed` is a bit mask, the lowest bit first; tokens beyond its end are not allowed.

        Raises BackendError for NaN logits, and InvalidArgumentError if no token can be drawn.
        """

def logprobs(logits: Buffer, token: int, top: int) -> _Logprobs:
    """The token's log probability, and the `top` likeliest tokens with theirs."""
