"""The standard health service.

grpc_health's own servicer sends to a watcher while holding a lock that gRPC's polling thread takes
when another watch closes. The send needs that thread, so the whole server can deadlock.
"""

import threading
from collections.abc import Iterator

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthServicer

HEALTH_SERVICE = "grpc.health.v1.Health"
EDGE0_SERVICE = "edge0.v1.Edge0"
MAX_WATCHES = 256  # each holds a thread, and needs no key


class Health(HealthServicer):
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._serving = {"": True, EDGE0_SERVICE: False}
        self._withdrawn = self._closed = False
        self._watches = 0

    @property
    def is_ready(self) -> bool:
        return self._serving[EDGE0_SERVICE]

    def announce(self) -> None:
        with self._changed:
            self._serving[EDGE0_SERVICE] = not self._withdrawn
            self._changed.notify_all()

    def withdraw(self) -> None:
        """For good, even if the start-up models finish loading afterwards."""
        self._withdrawn = True
        self.announce()

    def close(self) -> None:
        """Ends the watches, which would otherwise hold up the server's exit."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def Check(
        self, request: HealthCheckRequest, context: grpc.ServicerContext
    ) -> HealthCheckResponse:
        if request.service not in self._serving:
            context.abort(grpc.StatusCode.NOT_FOUND, f"ask for {EDGE0_SERVICE} or the empty name")
        return self._answer(request.service)

    def Watch(
        self, request: HealthCheckRequest, context: grpc.ServicerContext
    ) -> Iterator[HealthCheckResponse]:
        with self._changed:
            if self._watches >= MAX_WATCHES:
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "too many watches; use Check")
            if context.add_callback(self._end_watch):
                self._watches += 1
        sent = None
        while sent := self._next_answer(request.service, sent, context):
            yield sent

    def _next_answer(
        self, service: str, sent: HealthCheckResponse | None, context: grpc.ServicerContext
    ) -> HealthCheckResponse | None:
        with self._changed:
            while (answer := self._answer(service)) == sent:
                if self._closed or not context.is_active():
                    return None
                self._changed.wait()
        return answer

    def _answer(self, service: str) -> HealthCheckResponse:
        if service not in self._serving:
            return HealthCheckResponse(status="SERVICE_UNKNOWN")
        return HealthCheckResponse(status="SERVING" if self._serving[service] else "NOT_SERVING")

    def _end_watch(self) -> None:
        with self._changed:
            self._watches -= 1
            self._changed.notify_all()
