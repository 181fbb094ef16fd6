"""The edge0 engine, in process.

The names are those of `edge0.engine`, which is imported on first use: commands that only talk to a
server, such as a health probe, need neither the native core nor a tokenizer.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from edge0.engine import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # `from edge0 import native` asks here first, and must be left to import the submodule.
        if name.startswith("_") or find_spec(f"edge0.{name}"):
            raise AttributeError(f"module 'edge0' has no attribute {name!r}")
        return getattr(import_module("edge0.engine"), name)
