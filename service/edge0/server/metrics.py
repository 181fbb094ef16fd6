"""Prometheus metrics. Imported only if they are asked for."""

from collections.abc import Iterator
from dataclasses import asdict

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client import start_http_server as start_exporter
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from edge0.engine import ExpertActivity, ModelDescription, Runtime, StopReason
from edge0.errors import Edge0Error, ErrorCategory, RuntimeEndedError
from edge0.server.address import TcpAddress, binding
from edge0.server.intake import Intake
from edge0.server.streams import Outcome

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_TIMES = {
    "queue_seconds": "Time that a turn waited in the queue.",
    "first_token_seconds": "Time from a turn's start to its first token.",
    "decode_seconds": "Time from a turn's first token to its last.",
}


class Metrics:
    def __init__(self, runtime: Runtime, intake: Intake, address: TcpAddress) -> None:
        registry = CollectorRegistry()
        registry.register(_StatusCollector(runtime, intake))
        ProcessCollector(registry=registry)
        self._turns = Counter("edge0_turns", "Turns that ran.", ["stop_reason"], registry=registry)
        self._refusals = Counter(
            "edge0_refusals", "Turns that were refused.", ["category"], registry=registry
        )
        self._times = {
            name: Histogram(f"edge0_{name}", text, buckets=_SECONDS, registry=registry)
            for name, text in _TIMES.items()
        }
        # A series that starts at zero lets Prometheus see its first increase.
        for reason in StopReason:
            self._turns.labels(reason)
        for category in ErrorCategory:
            self._refusals.labels(category)
        with binding(address, "metrics_listen"):
            self._exporter, _ = start_exporter(address.port, address.host, registry)
        self.address = address.bound_to(self._exporter.server_port)

    def observe(self, outcome: Outcome) -> None:
        if isinstance(outcome, Edge0Error):
            self._refusals.labels(outcome.category).inc()
            return
        self._turns.labels(outcome.stop_reason).inc()
        for name, histogram in self._times.items():
            if (seconds := getattr(outcome.request_summary, name)) is not None:
                histogram.observe(seconds)

    def close(self) -> None:
        self._exporter.shutdown()
        self._exporter.server_close()


class _StatusCollector(Collector):
    """Reads the engine's own figures at each scrape."""

    def __init__(self, runtime: Runtime, intake: Intake) -> None:
        self._runtime = runtime
        self._intake = intake

    def collect(self) -> Iterator[Metric]:
        try:
            status, load = self._runtime.status(), self._runtime.progress()
        except RuntimeEndedError:
            return
        totals, ledger, requests = status.totals, status.memory.ledger, self._intake.memory()
        for name, text, value in (
            ("input_tokens", "Tokens of all prompts.", totals.input_tokens),
            ("reused_tokens", "Prompt tokens taken from earlier state.", totals.reused_tokens),
            ("generated_tokens", "Tokens generated.", totals.generated_tokens),
        ):
            yield CounterMetricFamily(f"edge0_{name}", text, value)
        for name, text, value in (
            ("running_turns", "Turns being computed.", load.running),
            ("waiting_turns", "Turns in the queue.", load.waiting),
            ("sessions", "Sessions that callers hold.", status.sessions),
            ("models", "Loaded models.", len(status.models)),
            ("ledger_limit_bytes", "The memory budget.", ledger.limit_bytes),
            ("ledger_peak_bytes", "The most that the ledger has held.", ledger.peak_bytes),
            ("request_bytes", "Held by waiting requests and unread replies.", requests.held_bytes),
            ("request_peak_bytes", "The most that they have held.", requests.peak_bytes),
            ("request_limit_bytes", "Beyond this, calls are busy.", requests.limit_bytes),
            ("arriving_calls", "Calls that wait to be read or prepared.", requests.waiting_calls),
        ):
            yield GaugeMetricFamily(f"edge0_{name}", text, value)
        held = GaugeMetricFamily("edge0_ledger_bytes", "Memory held now.", labels=["purpose"])
        for usage in ledger.by_purpose:
            held.add_metric([usage.purpose], usage.current_bytes)
        yield held
        yield from _expert_counters(status.models)


def _expert_counters(models: tuple[ModelDescription, ...]) -> Iterator[Metric]:
    for name in asdict(ExpertActivity()):
        text = f"Expert slots: {name.replace('_', ' ')}."
        family = CounterMetricFamily(f"edge0_expert_{name}", text, labels=["model"])
        for model in models:
            family.add_metric([model.name], getattr(model.expert_activity, name))
        yield family
