"""`edge0 health`"""

from typing import Annotated

import typer

from edge0.cli.connection import Connection
from edge0.cli.grouping import grouped


@grouped
def health(
    connection: Connection,
    live: Annotated[bool, typer.Option("--live", help="Pass while models still load.")] = False,
    wait: Annotated[
        float, typer.Option(min=0, max=1e6, metavar="SECONDS", help="Wait until it is ready.")
    ] = 0,
    timeout: Annotated[
        float, typer.Option(min=0.001, max=1e6, metavar="SECONDS", help="Time for one reply.")
    ] = 2,
) -> None:
    """Exit with 0 if a server is ready, else with 1."""
    with connection.open(timeout) as client:
        if wait:
            client.wait_until_ready(wait)
        serving = client.is_live() if live else client.is_ready()
    print("SERVING" if serving else "NOT_SERVING")
    raise typer.Exit(0 if serving else 1)
