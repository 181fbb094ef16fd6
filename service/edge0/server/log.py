"""The server's log: one JSON object a line. It holds no conversation, session id or token."""

import json
import logging
import time
import traceback
from dataclasses import asdict
from datetime import UTC, datetime

from edge0.engine import GenerationResult
from edge0.errors import Edge0Error

_logger = logging.getLogger("edge0.server")
_PULL_INTERVAL = 5.0


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        return json.dumps(line | getattr(record, "fields", {}))


class PullLog:
    """The progress of a download or conversion, every few seconds."""

    def __init__(self) -> None:
        self._due = 0.0

    def __call__(self, label: str, done: int, total: int) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + _PULL_INTERVAL
            log("pulling", step=label, done_bytes=done, total_bytes=total or None)


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("edge0").setLevel(logging.INFO)


def log(message: str, level: int = logging.INFO, /, **fields: object) -> None:
    given = {name: value for name, value in fields.items() if value is not None}
    _logger.log(level, message, extra={"fields": given})


def log_turn(outcome: GenerationResult | Edge0Error) -> None:
    """An error's message and field may quote the caller, so only its category is kept."""
    if isinstance(outcome, Edge0Error):
        log("refusal", category=outcome.category)
        return
    figures = asdict(outcome.request_summary).items()
    log(
        "turn",
        model=outcome.model,
        stop_reason=outcome.stop_reason,
        cancel_cause=outcome.cancel_cause,
        category=outcome.error and outcome.error.category,
        error_stage=outcome.error_stage,
        input_tokens=outcome.input_tokens,
        reused_tokens=outcome.reused_tokens,
        generated_tokens=outcome.generated_tokens,
        reuse_method=outcome.reuse_method,
        **{name: round(value, 4) for name, value in figures if isinstance(value, float)},
    )


def log_fault(error: Exception) -> None:
    frames = traceback.extract_tb(error.__traceback__)
    where = [f"{frame.filename}:{frame.lineno}" for frame in frames]
    log("fault", logging.ERROR, type=type(error).__name__, where=where)
