"""The server's state for one chat."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from edge0_client import edge0_pb2 as pb
from edge0_client.errors import Edge0Error, SessionInvalidError, UnloadingError
from edge0_client.link import Link

CLEANUP_SECONDS = 2.0  # tidying up must not hang on a server that is gone


class Session:
    """A named session, created on first use and again after its loss; or, unwanted, none."""

    def __init__(self, link: Link, model: str, wanted: bool) -> None:
        self._link = link
        self._model = model
        self._wanted = wanted
        self._id = ""

    @asynccontextmanager
    async def use(self) -> AsyncIterator[str]:
        if self._wanted and not self._id:
            request = pb.CreateSessionRequest(model=self._model, wait=self._link.wait)
            self._id = (await self._link.call(request, pb.CreateSessionResponse)).session
        try:
            yield self._id
        except (SessionInvalidError, UnloadingError):
            await self.release()
            raise

    async def release(self) -> None:
        request, self._id = pb.ReleaseSessionRequest(session=self._id), ""
        if request.session:
            with suppress(Edge0Error):  # the server expires what is left behind
                await self._link.call(request, pb.ReleaseSessionResponse, CLEANUP_SECONDS)
