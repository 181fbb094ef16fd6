"""`edge0 status`"""

import sys
import time
from typing import TYPE_CHECKING, Annotated

import typer

from edge0.cli.connection import QUERY_SECONDS, Connection
from edge0.cli.grouping import grouped
from edge0.cli.terminal import is_terminal, plain

if TYPE_CHECKING:
    from edge0_client import Client

_REFRESH_SECONDS = 0.5


@grouped
def status(
    connection: Connection,
    watch: Annotated[bool, typer.Option("--watch", help="Keep it up to date.")] = False,
    json: Annotated[bool, typer.Option("--json", help="One line of JSON a reading.")] = False,
) -> None:
    """Show a server's memory, models and progress."""
    from edge0.cli.json_output import as_json
    from edge0.cli.status_view import as_text

    render = as_json if json else as_text
    with connection.open(QUERY_SECONDS) as client:
        if watch and not json and is_terminal(sys.stdout):
            _watch(client)
        print(render(client.status()), flush=True)
        while watch:
            time.sleep(_REFRESH_SECONDS)
            print(render(client.status()), flush=True)


def _watch(client: "Client") -> None:
    """Redraws in place until Ctrl-C, and outlasts a restart of the server."""
    from rich.live import Live
    from rich.text import Text

    from edge0.cli.status_view import as_text
    from edge0_client import DeadlineExceededError, UnavailableError

    view = as_text(client.status())
    with Live(auto_refresh=False) as live:
        while True:
            live.update(Text(view), refresh=True)
            time.sleep(_REFRESH_SECONDS)
            try:
                view = as_text(client.status())
            except (UnavailableError, DeadlineExceededError) as error:
                view = plain(error.message)
