"""Both servers behind one interface, each timed at a client that does as little as it can."""

from benchmarks.servers.base import Reply, Request, Server, Setup
from benchmarks.servers.llama import Peer
from benchmarks.servers.ours import EDGE0, Ours

__all__ = ["EDGE0", "Ours", "Peer", "Reply", "Request", "Server", "Setup"]
