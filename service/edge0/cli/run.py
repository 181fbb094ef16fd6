"""`edge0 run`"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge0.cli.answer_options import AnswerOptions, SystemOptions
from edge0.cli.connection import Connection, ServedModel
from edge0.cli.grouping import grouped
from edge0.cli.options import LoadOptions, with_default
from edge0.cli.prompt import PromptOptions
from edge0.cli.reading import read_lines
from edge0.errors import InvalidArgumentError

if TYPE_CHECKING:
    from edge0_client import Turn

_BATCH_PARALLEL = 4  # each turn at once takes a session's memory


@grouped
def run(
    question: PromptOptions,
    instructions: SystemOptions,
    answer: AnswerOptions,
    load: LoadOptions,
    connection: Connection,
    model: ServedModel = None,
    json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    raw: Annotated[
        bool, typer.Option("--raw", help="Go on from the prompt, with no chat template.")
    ] = False,
    batch: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help=f"Answer a file of JSON lines, {_BATCH_PARALLEL} at once unless --parallel or "
            "--server sets that; - is stdin.",
        ),
    ] = None,
    logprobs: Annotated[
        bool, typer.Option("--logprobs", help="Add each token's log probability; implies --json.")
    ] = False,
    top_logprobs: Annotated[
        int | None, typer.Option(help=with_default("Add this many alternatives to each.", "0"))
    ] = None,
) -> None:
    """Stream one answer, or answer a batch."""
    system, settings = instructions.text(), answer.settings()
    settings["logprobs"], settings["top_logprobs"] = logprobs or None, top_logprobs
    load, settings["adapter"] = load.pick_adapter(is_private=not connection.server)
    if raw and (batch or system is not None):
        raise InvalidArgumentError("--raw takes one prompt; leave out --batch and --system")
    if batch:
        from edge0.cli.batch import Batch

        preface, lines = question.named_text(), _numbered_lines(batch)
        parallel, load = load.parallel, _for_batch(load, connection, len(lines))
        with connection.open_model(model, load) as (client, name):
            Batch(client, name, system, preface, settings).run(lines, parallel)
        return

    text = question.text()
    if not text.strip():
        raise InvalidArgumentError("there is no prompt; give one as an argument, --file or stdin")
    from edge0.cli.answer import print_answer

    show = _print_result if json or logprobs or top_logprobs else print_answer
    with connection.open_model(model, load) as (client, name):
        if raw:
            show(partial(client.stream, model=name, **settings), text)
        else:
            show(client.chat(system, model=name, **settings).stream, text)


def _print_result(stream: Callable[..., "Turn"], prompt: str) -> None:
    from edge0.cli.outcome import run_turn

    outcome = run_turn(stream, prompt)
    print(outcome.as_json())
    if outcome.error:
        raise outcome.error


def _numbered_lines(path: Path) -> dict[int, str]:
    return {number: line for number, line in enumerate(read_lines(path), 1) if line.strip()}


def _for_batch(load: LoadOptions, connection: Connection, requests: int) -> LoadOptions:
    if load.parallel is not None and load.parallel < 1:
        raise InvalidArgumentError("--parallel must be 1 or more")
    if connection.server:
        return replace(load, parallel=None)  # it counts our calls, and not the server's turns
    return replace(load, parallel=load.parallel or min(requests, _BATCH_PARALLEL) or 1)
