"""The compiled engine core. The `.pyi` files beside this one document it."""

from edge0.native._core import *  # noqa: F403
