"""`edge0 pull`"""

from pathlib import Path
from typing import Annotated

import typer

from edge0.cli.download import local_model
from edge0.cli.options import CacheDir, Model
from edge0.cli.terminal import plain


def pull(
    model: Model,
    quantize: Annotated[
        str | None, typer.Option(metavar="TYPE", help="Q8_0 (the default), Q4_K_M, Q4_0 or F16.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A folder to use, not the cache.")] = None,
    cache_dir: CacheDir = None,
) -> None:
    """Download and convert a model, and print its folder."""
    print(plain(str(local_model(model, cache_dir, quantize, out))))
