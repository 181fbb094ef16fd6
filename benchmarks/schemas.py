"""How many of a file's JSON Schemas each server accepts, and answers with a valid value."""

import argparse
import json
import sys
from collections import Counter, deque
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Any

import grpc
import jsonschema

from benchmarks import models, peer
from benchmarks.servers import EDGE0, Ours, Peer, Request, Setup

QUESTION = "Write a short example in JSON."


class Outcome(StrEnum):
    VALID = "Valid"
    INVALID = "Invalid, with no error"
    FAILED = "Ended in an error"
    CUT = "Cut at the token limit"
    REFUSED = "Refused"


class AskedOurs(Ours):
    def answer(self, schema: Any, tokens: int) -> Outcome:
        message = self.message(Request([QUESTION], tokens, may_end=True, reuse=True))
        message.overrides.json_schema = json.dumps(schema)
        try:
            *_, last = self.stub.Generate(message)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.INVALID_ARGUMENT:
                raise
            return Outcome.REFUSED
        result = last.result.value
        if result.HasField("error"):
            return Outcome.FAILED
        return judge(schema, result.text, result.generated_tokens >= tokens)


class AskedPeer(Peer):
    def answer(self, schema: Any, tokens: int) -> Outcome:
        prompt = self._render(Request([QUESTION], tokens))
        body = {"prompt": prompt, "json_schema": schema, "n_predict": tokens, "temperature": 0}
        try:
            result = self._call("/completion", body)
        except ChildProcessError as error:
            print(f"{error!s:.200}", file=sys.stderr)
            return Outcome.REFUSED if '"code":400' in str(error) else Outcome.FAILED
        return judge(schema, result["content"], result["tokens_predicted"] >= tokens)


def judge(schema: Any, text: str, cut: bool) -> Outcome:
    """By `jsonschema`, which neither server uses. Formats are not checked."""
    try:
        if jsonschema.validators.validator_for(schema)(schema).is_valid(json.loads(text)):
            return Outcome.VALID
    except ValueError:
        pass
    return Outcome.CUT if cut else Outcome.INVALID


def read_schemas(path: Path) -> list[Any]:
    """A line holds a schema, or an object with one under `schema`."""
    lines = [json.loads(line) for line in path.read_text().splitlines() if line.strip()]
    return [line.get("schema", line) for line in lines]


def ask_all(
    kind: type[AskedOurs | AskedPeer], setup: Setup, file: Path, schemas: list[Any], tokens: int
) -> Iterator[Outcome]:
    """If a schema kills llama-server, that is its outcome, and a new server takes the rest."""
    command = [*EDGE0, "serve"] if kind is AskedOurs else [str(peer.program("llama-server"))]
    pending = deque(enumerate(schemas, start=1))
    while pending:
        with kind.started(command, setup, file) as server, server.awake():
            try:
                while pending:
                    number, schema = pending.popleft()
                    yield server.answer(schema, tokens)
            except ConnectionError:
                print(f"schema {number}: exit {server.process.wait(30)}", file=sys.stderr)
                yield Outcome.FAILED


def row(name: str, outcomes: Counter[Outcome]) -> str:
    total = outcomes.total()
    counts = [total - outcomes[Outcome.REFUSED], *(outcomes[each] for each in list(Outcome)[:-1])]
    return " | ".join([f"| {name}", *(f"{count} ({count / total:.1%})" for count in counts)]) + " |"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.schemas", description=__doc__)
    parser.add_argument("file", type=Path, help="JSON lines, one schema on each")
    parser.add_argument("--model", type=Path, help="a GGUF file; SmolLM2-135M by default")
    parser.add_argument("--tokens", type=int, default=200, help="the most for one answer")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", choices=("edge0", "llama-server"))
    options = parser.parse_args(arguments)
    if not (schemas := read_schemas(options.file)):
        parser.error(f"{options.file} holds no schema")

    model = (
        models.Given(options.model) if options.model else models.Pulled(models.SMOL_135M, "Q8_0")
    )
    setup = Setup(model, threads=options.threads)
    columns = ["", "Accepted", *list(Outcome)[:-1]]
    print(f"| {' | '.join(columns)} |\n{'| --- ' * len(columns)}|")
    with model.file() as file:
        for name, kind in (("edge0", AskedOurs), ("llama-server", AskedPeer)):
            if options.only not in (None, name):
                continue
            outcomes = Counter(ask_all(kind, setup, file, schemas, options.tokens))
            print(row(name, outcomes), flush=True)


if __name__ == "__main__":
    main()
