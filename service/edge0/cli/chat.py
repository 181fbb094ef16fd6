"""`edge0 chat`"""

import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from edge0.cli.answer_options import AnswerOptions, SystemOptions
from edge0.cli.connection import Connection, ServedModel, describe
from edge0.cli.grouping import grouped
from edge0.cli.mends import explain
from edge0.cli.options import LoadOptions
from edge0.cli.reading import STDIN, read_lines
from edge0.cli.terminal import complain, note

if TYPE_CHECKING:
    from edge0_client import Chat

_HELP = "/reset starts over, /undo drops the last exchange, /exit or Ctrl-D leaves."
_COMMAND = re.compile(r"/[\w?-]*(\s|$)")  # but not a path such as /etc/hosts


@grouped
def chat(
    instructions: SystemOptions,
    answer: AnswerOptions,
    load: LoadOptions,
    connection: Connection,
    model: ServedModel = None,
    trim: Annotated[
        bool, typer.Option("--trim", help="Drop the oldest exchanges when the context fills.")
    ] = False,
) -> None:
    """Hold a conversation."""
    from edge0_client import Edge0Error

    system, settings, typed = instructions.text(), answer.settings(), sys.stdin.isatty()
    settings["trim"] = trim
    load, settings["adapter"] = load.pick_adapter(is_private=not connection.server)
    with connection.open_model(model, load) as (client, name):
        conversation = client.chat(system, model=name, **settings)
        if typed:
            served = describe(client, name)
            note(f"{served.name}, with a context of {served.context} tokens\n{_HELP}")
        for line in _typed_lines() if typed else read_lines(STDIN):
            if line.strip() == "/exit":
                break
            try:
                _respond(conversation, line)
            except (Edge0Error, KeyboardInterrupt) as error:
                if not typed:
                    raise
                if isinstance(error, Edge0Error):
                    complain(explain(error))


def _respond(conversation: "Chat", line: str) -> None:
    from edge0.cli.answer import print_answer

    match line.strip():
        case "":
            pass
        case "/help":
            note(_HELP)
        case "/reset":
            conversation.reset()
        case "/undo":
            if len(conversation.messages) >= 2:
                del conversation.messages[-2:]
        case _ if _COMMAND.match(line):
            complain(f"{line[:40]!r} is no command; to send it, put a space first. {_HELP}")
        case _:
            print_answer(conversation.stream, line)


def _typed_lines() -> Iterator[str]:
    import readline  # gives `input` its editing and history

    readline.parse_and_bind("set enable-bracketed-paste on")  # pasted lines are one message
    prompt = "> " if sys.stdout.isatty() else ""  # else `input` would put it among the answers
    while True:
        try:
            note("", end="\n" if prompt else "\n> ")
            yield input(prompt)
        except KeyboardInterrupt:
            continue
        except EOFError:
            note("")
            return
