"""`edge0 models`: the cache of this machine, and what a server has loaded."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge0.cli.connection import QUERY_SECONDS, Connection
from edge0.cli.grouping import grouped
from edge0.cli.options import CacheDir, ModelOptions
from edge0.cli.terminal import note, plain, size, table

if TYPE_CHECKING:
    from edge0_client.edge0_pb2 import ModelDescription, StatusResponse

models = typer.Typer(help="List, remove, load and unload models.", rich_markup_mode=None)


@models.command("list")
@grouped
def list_models(connection: Connection, cache_dir: CacheDir = None) -> None:
    """Show the models in the cache, or those of --server."""
    if connection.server:
        with connection.open(QUERY_SECONDS) as client:
            rows = _served(client.status())
        mend = "give the server --model or --models-dir"
    else:
        rows, mend = _cached(cache_dir), "`edge0 pull` fetches one"
    if rows:
        print(table(rows))
    else:
        note(f"there are no models; {mend}")


@models.command()
def remove(
    names: Annotated[
        list[str], typer.Argument(metavar="MODEL...", help="As listed, or as it was pulled.")
    ],
    cache_dir: CacheDir = None,
) -> None:
    """Delete models from the cache."""
    from edge0.assets.inventory import remove_cached

    for name in names:
        folder = remove_cached(name, cache_dir, lambda label, *_: note(label))
        print(plain(f"removed {folder}"))


@models.command()
@grouped
def load(
    name: Annotated[str, typer.Argument(metavar="NAME", help="As the server lists it.")],
    options: ModelOptions,
    connection: Connection,
) -> None:
    """Have a running server load one of its models."""
    with connection.open() as client:
        print(table([_loaded(client.load_model(name, **options.overrides()))]))


@models.command()
@grouped
def unload(
    connection: Connection,
    name: Annotated[str, typer.Argument(metavar="NAME", help="By default, the only one.")] = "",
) -> None:
    """Have a running server stop a model's turns and free its memory."""
    with connection.open() as client:
        # Querying a server that loads on demand would load its usual model.
        if not name and len(loaded := client.status().models) == 1:
            name = loaded[0].name
        client.unload_model(name)
    print(table([(name, "not loaded")]))


def _cached(cache_dir: Path | None) -> list[tuple[str, ...]]:
    from edge0.assets.inventory import cached_models

    return [
        (each.name, "damaged" if each.bytes is None else size(each.bytes), str(each.folder))
        for each in cached_models(cache_dir)
    ]


def _served(status: "StatusResponse") -> list[tuple[str, ...]]:
    rows: dict[str, tuple[str, ...]] = {n: (n, "not loaded") for n in status.available_models}
    return sorted((rows | {model.name: _loaded(model) for model in status.models}).values())


def _loaded(model: "ModelDescription") -> tuple[str, ...]:
    return model.name, f"loaded on {model.loading.device}, with a context of {model.context}"
