"""Short ways to make calls and to read their outcomes."""

from contextlib import contextmanager

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_status import rpc_status

from edge0_client import edge0_pb2 as pb
from edge0_client.edge0_pb2_grpc import Edge0Stub
from tests.support.serving import wait_until

SERVICE = "edge0.v1.Edge0"
METHODS = pb.DESCRIPTOR.services_by_name["Edge0"].methods_by_name

# By default, a client buffers megabytes for a reader that has stopped.
SMALL_WINDOW = {"grpc.http2.bdp_probe": 0, "grpc.http2.lookahead_bytes": 1024}


class Caller:
    """`caller.Status()` and the like build their request from keywords."""

    def __init__(self, channel, metadata=()):
        self.channel = channel
        self._stub = Edge0Stub(channel)
        self._metadata = metadata
        self._health = HealthStub(channel)

    def __getattr__(self, method):
        def call(timeout=60, **fields):
            request = getattr(pb, f"{method}Request")(**fields)
            return getattr(self._stub, method)(request, timeout=timeout, metadata=self._metadata)

        return call

    def stream(self, text="Hi", **fields):
        return self.Generate(**{"input": chat(text)} | fields)

    def start(self, text="Hi", **fields):
        """A stream whose turn is running, and the turn's cancel token."""
        stream = self.stream(text, **fields)
        return stream, next(stream).started.cancel_token

    def ask(self, text="Hi", **fields):
        return result_of(self.stream(text, **fields))

    def health(self, service=SERVICE):
        return _health_name(self._health.Check(HealthCheckRequest(service=service), timeout=60))

    def watch(self, service=SERVICE):
        return self._health.Watch(HealthCheckRequest(service=service))

    def ledger_bytes(self):
        return self.Status().memory.ledger.current_bytes

    def wait_for_load(self, running, waiting=0):
        def matches():
            progress = self.Progress()
            return (progress.running, progress.waiting) == (running, waiting)

        wait_until(matches)


@contextmanager
def connect(address, options=None, credentials=None, key=None):
    options = {"grpc.enable_http_proxy": 0, "grpc.use_local_subchannel_pool": 1} | (options or {})
    if credentials:
        channel = grpc.secure_channel(address, credentials, list(options.items()))
    else:
        channel = grpc.insecure_channel(address, list(options.items()))
    with channel:
        yield Caller(channel, [("authorization", f"Bearer {key}")] if key else ())


def chat(text):
    return {"messages": [{"role": "ROLE_USER", "content": text}]}


def result_of(stream):
    *_, last = stream
    assert last.result.HasField("value")
    return last.result.value


def next_health(watch):
    return _health_name(next(watch))


def failure(call, **fields):
    with pytest.raises(grpc.RpcError) as caught:
        call(**fields)
    return caught.value


def refusal(call, **fields):
    """The Error of a call that must be refused."""
    return error_in(failure(call, **fields))


def error_in(failed_call):
    error = pb.Error()
    assert rpc_status.from_call(failed_call).details[0].Unpack(error)
    return error


def read_failing(stream):
    """The messages of a stream that must fail, and its failure."""
    messages = []
    return messages, failure(lambda: messages.extend(stream))


def _health_name(response):
    return HealthCheckResponse.ServingStatus.Name(response.status)
