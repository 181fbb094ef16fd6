"""The compiled engine core. `_core.pyi` documents it."""

from edge0.native._core import *  # noqa: F403
