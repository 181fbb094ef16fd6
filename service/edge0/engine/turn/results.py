"""What a call reports: its progress while it runs, and its result."""

from array import array
from dataclasses import dataclass
from enum import StrEnum, auto

from edge0.engine.settings.generation import GenerationConfiguration
from edge0.errors import Edge0Error
from edge0.text.messages import TokenLogprob, ToolCall


class StopReason(StrEnum):
    END_OF_GENERATION = auto()
    LENGTH = auto()
    CAPACITY = auto()
    STOP_STRING = auto()
    TOOL_CALLS = auto()
    CANCELLED = auto()
    FAILED = auto()


class CancelCause(StrEnum):
    CALLER = auto()
    RELEASE = auto()
    UNLOAD = auto()
    SHUTDOWN = auto()


class ErrorStage(StrEnum):
    FORWARD = auto()
    SAMPLING = auto()
    DELIVERY = auto()


class ReuseMethod(StrEnum):
    FIRST = auto()  # there was no earlier state
    KEEP = auto()  # the input continues all of it
    TRUNCATE = auto()  # attention state was cut back
    RESTORE = auto()  # state went back to a checkpoint
    COLD = auto()  # none of it was used


class GenerationPhase(StrEnum):
    IDLE = auto()
    QUEUED = auto()
    PREFILL = auto()
    DECODE = auto()


@dataclass(frozen=True)
class GenerationProgress:
    phase: GenerationPhase = GenerationPhase.IDLE
    input_tokens: int = 0
    reused_tokens: int = 0
    computed_tokens: int = 0
    pending_tokens: int = 0
    generated_tokens: int = 0
    elapsed_seconds: float = 0.0
    first_token_seconds: float | None = None


@dataclass(frozen=True)
class RequestSummary:
    """Time in the queue is part of no other figure. A reason says why its figures are absent."""

    total_seconds: float
    queue_seconds: float
    first_token_seconds: float | None = None
    decode_seconds: float | None = None
    decode_tokens_per_second: float | None = None
    first_token_reason: str = ""
    decode_reason: str = ""


@dataclass(frozen=True)
class ExpertActivity:
    demands: int = 0
    hits: int = 0
    loads: int = 0
    bytes: int = 0
    prefetches_used: int = 0
    prefetches_wasted: int = 0
    wait_seconds: float = 0.0

    def since(self, earlier: "ExpertActivity") -> "ExpertActivity":
        before = vars(earlier)
        return ExpertActivity(**{name: now - before[name] for name, now in vars(self).items()})


@dataclass(frozen=True)
class Speculation:
    drafted: int = 0
    accepted: int = 0


@dataclass(frozen=True)
class GenerationResult:
    model: str
    stop_reason: StopReason
    matched_stop: str
    cancel_cause: CancelCause | None
    error: Edge0Error | None
    error_stage: ErrorStage | None
    text: str
    reasoning: str
    tool_calls: tuple[ToolCall, ...]
    state_valid: bool
    input_tokens: int
    reused_tokens: int
    computed_tokens: int
    generated_tokens: int
    reuse_method: ReuseMethod | None  # None if the turn was cancelled before it began
    request_summary: RequestSummary
    configuration: GenerationConfiguration
    expert_activity: ExpertActivity
    speculation: Speculation
    peak_ledger_bytes: int


@dataclass(frozen=True)
class Score:
    logprob: float  # of the whole continuation
    tokens: tuple[TokenLogprob, ...]
    greedy: bool  # each of its tokens is the likeliest


@dataclass(frozen=True)
class ScoreResult:
    scores: tuple[Score, ...]
    input_tokens: int  # of the prompt
    reused_tokens: int


@dataclass(frozen=True)
class EmbedResult:
    embeddings: "tuple[array[float], ...]"
    input_tokens: int


@dataclass(frozen=True)
class RerankResult:
    scores: tuple[float, ...]  # the model's logit for each document
    input_tokens: int


@dataclass(frozen=True)
class TokenCount:
    """The last two figures need a session."""

    input_tokens: int
    capacity: int
    reused_tokens: int | None = None
    computed_tokens: int | None = None
