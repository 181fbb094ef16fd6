"""`edge0 pull`"""

from pathlib import Path
from typing import Annotated

import typer

from edge0.cli.download import local_model
from edge0.cli.options import CacheDir, Model, with_default
from edge0.cli.terminal import plain


def pull(
    model: Model,
    quantize: Annotated[
        str | None,
        typer.Option(metavar="TYPE", help=with_default("Q8_0, Q4_K_M, Q4_0, F16 or F32.", "Q8_0")),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A folder to use, not the cache.")] = None,
    cache_dir: CacheDir = None,
) -> None:
    """Download and convert a model, and print its folder."""
    print(plain(str(local_model(model, cache_dir, quantize, out))))
