"""Writes prefixes to storage in the background, and reads them back for turns that need them."""

import hashlib
import logging
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from edge0 import native
from edge0.engine.sessions.folder import PageFolder, file_bytes
from edge0.engine.sessions.prefixes import Prefix, Prefixes, best_match
from edge0.engine.tokens import TOKEN_BYTES, Tokens, as_tokens
from edge0.errors import BudgetExceededError, Edge0Error

log = logging.getLogger("edge0")

DRAIN_SECONDS = 10.0  # that unloading waits for a model's prefixes to be written
WORTH_READING = 16  # tokens more than memory has
_CANCEL_POLL_SECONDS = 0.005
_READERS = 4  # storage is quicker with several reads under way


class PageNames:
    """A page's name is a digest of all that it depends on: the model, and the tokens to its end."""

    def __init__(self, identity: bytes, tokens: Tokens) -> None:
        self._bytes = memoryview(tokens).cast("B")
        self._digests = [hashlib.sha256(identity)]  # by the whole pages that they have taken in
        for end in range(native.PAGE_POSITIONS, len(tokens) + 1, native.PAGE_POSITIONS):
            self._digests.append(self._extended(len(self._digests) - 1, end))

    def name(self, kind: int, end: int) -> str:
        return f"{self._extended(end // native.PAGE_POSITIONS, end).hexdigest()}.{kind}"

    def _extended(self, pages: int, end: int) -> "hashlib._Hash":
        digest = self._digests[pages].copy()
        digest.update(self._bytes[pages * native.PAGE_POSITIONS * TOKEN_BYTES : end * TOKEN_BYTES])
        return digest


class SavedState:
    def __init__(self, folder: PageFolder, prefixes: Prefixes) -> None:
        self._folder = folder
        self._prefixes = prefixes
        self._identities: dict[native.Model, Sequence[bytes]] = {}
        self._changed = threading.Condition()
        self._writing: list[Prefix] = []  # it may have left the prefixes meanwhile
        self._closed = False
        self._complained = False
        self._reading = threading.Lock()  # so that turns with one prompt read it once
        threading.Thread(target=self._write_all, name="edge0-saver", daemon=True).start()

    def add_model(self, core: native.Model, identities: Sequence[bytes]) -> None:
        """It has one without an adapter, and then one with each."""
        self._identities[core] = identities

    def remove_model(self, core: native.Model) -> None:
        def is_written() -> bool:
            return all(each.core is not core for each in self._writing + self._prefixes.unsaved())

        with self._changed:
            self._changed.wait_for(is_written, DRAIN_SECONDS)
            del self._identities[core]

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def close(self) -> None:
        self._closed = True
        self.wake()

    # Writing holds one page at a time, so a prefix can give way as if nobody were saving it.

    def _write_all(self) -> None:
        while not self._closed:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._prefixes.unsaved())
                self._writing = self._prefixes.unsaved()[:1]
            for prefix in self._writing:
                self._try_to_write(prefix)
            self._writing = []
            self.wake()

    def _try_to_write(self, prefix: Prefix) -> None:
        try:
            if identities := self._identities.get(prefix.core):
                self._write(prefix, identities[prefix.sequence.adapter])
                self._complained = False
        except (OSError, Edge0Error) as error:
            if not self._complained:
                log.warning("state is not being saved: %s", getattr(error, "strerror", error))
            self._complained = True
        prefix.saved = True

    def _write(self, prefix: Prefix, identity: bytes) -> None:
        sequence = prefix.sequence
        tokens = as_tokens(sequence.token_bytes())
        names = PageNames(identity, tokens)
        stops = {sequence.reachable(point) for point in (*prefix.branch_points, len(tokens))}
        needs = {
            names.name(need.kind, need.end): need
            for stop in sorted(stops)
            for need in prefix.core.needs(stop)
        }
        self._folder.refresh()
        self._folder.mark_used(needs)  # or making room for the new pages might take these
        room = self._folder.limit_bytes
        for name, need in needs.items():
            page = sequence.page(need)
            if not page or (room := room - file_bytes(page)) < 0:
                break
            if not self._folder.holds_whole(name, page):
                self._folder.write(name, page)
        self._folder.mark_used(reversed(needs))  # the start is of use without the end

    def restore(
        self, core: native.Model, tokens: Tokens, adapter: int, cancel: native.CancelFlag
    ) -> None:
        """Adds to the prefixes the longest start of `tokens` that storage has and memory lacks."""
        while not self._reading.acquire(timeout=_CANCEL_POLL_SECONDS):
            if cancel.is_set():
                return
        try:
            self._folder.refresh()
            identity = self._identities[core][adapter]
            reading = _Reading(self._folder, self._prefixes, core, identity, tokens, adapter)
            if sequence := reading.longest(cancel):
                self._prefixes.add(Prefix(core, sequence, [], saved=True))
        finally:
            self._reading.release()


class _Reading:
    """The search for one prompt's pages."""

    def __init__(
        self,
        folder: PageFolder,
        prefixes: Prefixes,
        core: native.Model,
        identity: bytes,
        tokens: Tokens,
        adapter: int,
    ) -> None:
        self._folder = folder
        self._prefixes = prefixes
        self._core = core
        self._tokens = tokens
        self._adapter = adapter
        self._names = PageNames(identity, tokens)
        self._in_memory = best_match(prefixes.sequences(core), tokens, adapter)
        self._pages: dict[str, native.Page] = {}

    def longest(self, cancel: native.CancelFlag) -> native.Sequence | None:
        position = len(self._tokens) - 1
        while position >= self._in_memory.reusable + WORTH_READING and not cancel.is_set():
            if self._names.name(0, position) not in self._folder:
                position -= 1
                continue
            needs = {self._names.name(n.kind, n.end): n for n in self._core.needs(position)}
            if lacking := self._gather(needs, cancel):
                position = lacking.end - 1  # every later position needs that page, or one after it
                continue
            self._folder.mark_used(reversed(needs))
            pages = [self._pages[name] for name in needs]
            return self._core.create_sequence(self._tokens[:position], pages, self._adapter)
        return None

    def _gather(
        self, needs: dict[str, native.Need], cancel: native.CancelFlag
    ) -> native.Need | None:
        """Returns the first need that cannot be met. Nothing is read while a file is missing."""
        self._pages = {name: page for name, page in self._pages.items() if name in needs}
        if known := self._in_memory.sequence:
            shared = known.shared_prefix(self._tokens)
            for name, need in needs.items():
                if need.end <= shared and (page := known.page(need)):
                    self._pages[name] = page
        unread = {name: need for name, need in needs.items() if name not in self._pages}
        for name, need in unread.items():
            if name not in self._folder:
                return need
        readings = []
        with ThreadPoolExecutor(_READERS, "edge0-restorer") as readers:
            for name, need in unread.items():
                if cancel.is_set() or not (page := self._new_page(need.kind)):
                    break
                readings.append(readers.submit(self._read, name, page, cancel))
        for reading in readings:
            reading.result()
        return next((need for name, need in unread.items() if name not in self._pages), None)

    def _read(self, name: str, page: native.Page, cancel: native.CancelFlag) -> None:
        if not cancel.is_set() and self._folder.read(name, page):
            self._pages[name] = page

    def _new_page(self, kind: int) -> native.Page | None:
        while True:
            with suppress(BudgetExceededError):
                return self._core.create_page(kind)
            if not self._prefixes.shed():
                return None
