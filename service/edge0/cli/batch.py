"""`edge0 run --batch`: many requests at once, with their results in the order of the file."""

import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import typer

from edge0.cli.batch_request import BatchRequest, parse_line
from edge0.cli.outcome import Outcome, run_turn
from edge0.cli.prompt import joined
from edge0.cli.terminal import bar, complain, erase_line, is_terminal, note
from edge0_client import Client, Edge0Error, TurnOptions, UnavailableError
from edge0_client import edge0_pb2 as pb
from edge0_client.options import generation_overrides


@dataclass(frozen=True)
class Batch:
    """What the command line gives to every request."""

    client: Client
    model: str
    system: str | None
    preface: str
    settings: TurnOptions

    def run(self, lines: Mapping[int, str], parallel: int | None) -> None:
        """`lines` are by their numbers. By default, as many run at once as the server can."""
        self._check_options()
        pool = ThreadPoolExecutor(parallel or self.client.status().runtime.parallel)
        failures = 0
        try:
            _show_progress(0, len(lines))
            answers = zip(lines, pool.map(self._answer, lines.values()), strict=True)
            for done, (number, (label, outcome)) in enumerate(answers, 1):
                erase_line()
                if isinstance(outcome.error, UnavailableError):  # so would the rest be
                    raise outcome.error
                print(outcome.as_json(**label), flush=True)
                if outcome.error:
                    failures += 1
                    complain(f"line {number}: {outcome.error.message}")
                _show_progress(done, len(lines))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # closing the client ends those that run
            erase_line()
        note(f"{len(lines) - failures} answered, {failures} failed")
        if failures:
            raise typer.Exit(1)

    def _check_options(self) -> None:
        """A fault of the command line is told once, and not for every request."""
        request = pb.ResolveGenerationConfigurationRequest(
            model=self.model, overrides=generation_overrides(self.settings)
        )
        self.client.call(request, pb.ResolveGenerationConfigurationResponse)

    def _answer(self, line: str) -> tuple[dict[str, object], Outcome]:
        label: dict[str, object] = {}
        try:
            values = parse_line(line)
            if "id" in values:
                label["id"] = values["id"]
            return label, self._ask(BatchRequest.read(values))
        except Edge0Error as error:
            return label, Outcome.failed(error)

    def _ask(self, request: BatchRequest) -> Outcome:
        has_own_system = any(message.role == pb.ROLE_SYSTEM for message in request.messages)
        system = request.system
        if system is None and not has_own_system:
            system = self.system
        chat = self.client.chat(
            system, model=self.model, messages=request.messages, **self.settings
        )
        return run_turn(chat.stream, joined(self.preface, request.prompt) or None, request.settings)


def _show_progress(done: int, total: int) -> None:
    if is_terminal(sys.stderr):
        note(f"{bar(done, total)} {done}/{total}", end="")
