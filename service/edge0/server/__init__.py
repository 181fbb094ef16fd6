"""The engine over gRPC, and over HTTP in `http`. Only rules of transport live here."""

from edge0.server.options import ServerOptions
from edge0.server.server import Server, serving

__all__ = ["Server", "ServerOptions", "serving"]
