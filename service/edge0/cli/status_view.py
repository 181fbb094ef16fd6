"""A server's status, as text for people."""

from collections.abc import Iterator

from edge0.cli.terminal import bar, size, table
from edge0_client import edge0_pb2 as pb

Row = tuple[str, ...]


def as_text(status: pb.StatusResponse) -> str:
    overview = [*_server(status), *_models(status), ("Turn", _progress(status.progress))]
    return "\n\n".join(map(table, [overview, _ledger(status.memory.ledger), _machine(status)]))


def _server(status: pb.StatusResponse) -> Iterator[Row]:
    instance, runtime, totals = status.instance, status.runtime, status.totals
    started = f"{instance.started.ToDatetime():%Y-%m-%d %H:%M:%S} UTC"
    yield "Server", f"edge0 {instance.version}, started {started}"
    yield (
        "Runtime",
        f"threads {runtime.threads}, parallel {runtime.parallel}, sessions {status.sessions}",
    )
    yield "Turns", f"{totals.turns} run, {totals.refusals} refused"
    yield (
        "Tokens",
        f"{totals.input_tokens} in ({totals.reused_tokens} reused), {totals.generated_tokens} out",
    )


def _models(status: pb.StatusResponse) -> Iterator[Row]:
    for model in status.models:
        yield (
            "Model",
            f"{model.name} ({model.architecture}, context {model.context}, {model.loading.device})",
        )
        yield "  Can", _abilities(model)
        if model.adapters:
            yield "  Adapters", ", ".join(model.adapters)
        if (slots := model.expert_activity).demands:
            hits = f"{bar(slots.hits, slots.demands)} {slots.hits / slots.demands:.0%} hits"
            yield "  Slots", f"{hits}, {size(slots.bytes)} read, {slots.wait_seconds:.1f} s waited"
    loaded = {model.name for model in status.models}
    if others := [name for name in status.available_models if name not in loaded]:
        yield "Not loaded", ", ".join(others)


def _abilities(model: pb.ModelDescription) -> str:
    words = ", ".join(_word(pb.Ability.Name(each), "ABILITY_") for each in model.abilities)
    return f"{words}, in vectors of {model.embedding_size}" if model.embedding_size else words


def _progress(turn: pb.GenerationProgress) -> str:
    if turn.phase == pb.GENERATION_PHASE_PREFILL:
        done = turn.input_tokens - turn.pending_tokens
        return f"prefill {bar(done, turn.input_tokens)} {done}/{turn.input_tokens}"
    if turn.phase == pb.GENERATION_PHASE_DECODE:
        return f"decode, {turn.generated_tokens} tokens after {turn.elapsed_seconds:.1f} s"
    return _word(pb.GenerationPhase.Name(turn.phase), "GENERATION_PHASE_")


def _ledger(ledger: pb.Ledger) -> Iterator[Row]:
    def row(label: str, count: int) -> Row:
        return label, size(count).rjust(10), bar(count, ledger.limit_bytes)

    yield "Budget", size(ledger.limit_bytes).rjust(10)
    yield row("Peak", ledger.peak_bytes)
    yield row("In use", ledger.current_bytes)
    for part in ledger.by_purpose:
        purpose = _word(pb.MemoryPurpose.Name(part.purpose), "MEMORY_PURPOSE_")
        yield row(f"  {purpose}", part.current_bytes)
    if len(ledger.by_device) > 1:
        yield from (row(f"On {each.device}", each.current_bytes) for each in ledger.by_device)


def _machine(status: pb.StatusResponse) -> Iterator[Row]:
    process, system = status.memory.resident, status.system
    known = process.HasField("current_bytes")
    yield "Process", size(process.current_bytes) if known else process.reason
    for label, reading in (
        ("Available", system.memory_available),
        ("Container", system.app_memory_limit),
    ):
        yield label, size(reading.bytes) if reading.HasField("bytes") else reading.reason
    thermal = system.thermal
    readings = [f"{thermal.celsius:.0f} C"] if thermal.HasField("celsius") else []
    if thermal.HasField("state"):
        readings.append(_word(pb.ThermalState.Name(thermal.state), "THERMAL_STATE_"))
    yield "Heat", ", ".join(readings) or thermal.reason


def _word(enum_name: str, prefix: str) -> str:
    return enum_name.removeprefix(prefix).lower()
