"""Bindings of `engine_native/`. Every failure is raised as an `edge0.errors.Edge0Error`."""

# One compiled module, whose parts exist only as stubs.
from edge0.native._files import *  # noqa: F403
from edge0.native._graph import *  # noqa: F403
from edge0.native._machine import *  # noqa: F403
from edge0.native._model import *  # noqa: F403
from edge0.native._text import *  # noqa: F403
