"""`edge0 run`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from edge0.cli.connection import Connection, ServedModel
from edge0.cli.grouping import grouped
from edge0.cli.options import AnswerOptions, LoadOptions, System, read_text
from edge0.errors import InvalidArgumentError

_STDIN = Path("-")


@grouped
def run(
    answer: AnswerOptions,
    load: LoadOptions,
    connection: Connection,
    prompt: Annotated[
        str | None, typer.Argument(metavar="PROMPT", help="Read from stdin if not given.")
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--file", "-f", help="Text to follow the prompt; - is stdin.")
    ] = None,
    model: ServedModel = None,
    system: System = None,
) -> None:
    """Stream one answer."""
    text, settings = _read_prompt(prompt, file), answer.settings()
    from edge0.cli.answer import print_answer

    with connection.open_model(model, load) as (client, name):
        print_answer(client.chat(system, model=name, **settings), text)


def _read_prompt(prompt: str | None, file: Path | None) -> str:
    if prompt == "-" or (prompt is None and not sys.stdin.isatty() and not file):
        prompt = read_text(_STDIN)
    text = "\n\n".join(filter(None, [prompt, read_text(file) if file else None]))
    if not text.strip():
        raise InvalidArgumentError("there is no prompt; give one as an argument, --file or stdin")
    return text
