"""The `edge0` command. Each command imports what it needs when it runs, so that all start fast."""

import io
import os
import signal
import sys
from typing import Annotated, NoReturn

import typer

from edge0 import __version__
from edge0.cli import bench, chat, health, info, inspect, pull, run, serve, status
from edge0.cli.mends import explain
from edge0.cli.models import models
from edge0.cli.terminal import complain
from edge0.errors import Edge0Error

app = typer.Typer(
    help="Run language models inside a fixed memory budget.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    run.run,
    chat.chat,
    serve.serve,
    pull.pull,
    status.status,
    health.health,
    info.info,
    inspect.inspect,
    bench.bench,
):
    app.command()(_command)
app.add_typer(models, name="models")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"edge0 {__version__}")
        raise typer.Exit


@app.callback()
def _own_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Holds the options that come before a command."""


def main() -> NoReturn:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its log only repeats our error lines
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so as to tidy up
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # as input is, in any locale
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="edge0", standalone_mode=False))
    except typer.TyperException as error:
        usage = getattr(error, "ctx", None)
        complain(
            error.format_message() + (f" (see `{usage.command_path} --help`)" if usage else "")
        )
        sys.exit(error.exit_code)
    except (Edge0Error, OSError) as error:
        complain(explain(error) if isinstance(error, Edge0Error) else str(error))
        sys.exit(1)
