"""The times of one turn."""

from time import perf_counter

from edge0.engine.turn.results import GenerationPhase, GenerationProgress, RequestSummary

_NO_TOKEN = "no token was generated"
_ONE_TOKEN = "decode is timed from the first token to the last, and needs two"


class Stopwatch:
    def __init__(self) -> None:
        self._queued = perf_counter()
        self._started: float | None = None
        self._first_token: float | None = None
        self._last_token = 0.0

    def start(self) -> None:
        self._started = perf_counter()

    def count_token(self) -> None:
        self._last_token = perf_counter()
        self._first_token = self._first_token or self._last_token

    def elapsed_seconds(self) -> float:
        return perf_counter() - self._started if self._started else 0.0

    def first_token_seconds(self) -> float | None:
        return self._first_token - self._started if self._first_token and self._started else None

    def progress(
        self, input: int, reused: int = 0, computed: int = 0, generated: int = 0
    ) -> GenerationProgress:
        pending = input - reused - computed
        phase = GenerationPhase.PREFILL if pending else GenerationPhase.DECODE
        return GenerationProgress(
            phase=phase if self._started else GenerationPhase.QUEUED,
            input_tokens=input,
            reused_tokens=reused,
            computed_tokens=computed,
            pending_tokens=pending,
            generated_tokens=generated,
            elapsed_seconds=self.elapsed_seconds(),
            first_token_seconds=self.first_token_seconds(),
        )

    def summary(self, tokens: int) -> RequestSummary:
        decode = self._last_token - self._first_token if self._first_token else 0.0
        return RequestSummary(
            total_seconds=self.elapsed_seconds(),
            queue_seconds=(self._started or perf_counter()) - self._queued,
            first_token_seconds=self.first_token_seconds(),
            decode_seconds=decode or None,
            decode_tokens_per_second=(tokens - 1) / decode if decode else None,
            first_token_reason="" if tokens else _NO_TOKEN,
            decode_reason="" if decode else _ONE_TOKEN,
        )
