"""Takes turns from request to result, and keeps count of them."""

from collections.abc import Iterator
from contextlib import contextmanager

from edge0.engine.models.loaded import Input
from edge0.engine.models.store import Store, check_loaded
from edge0.engine.reports import Progress, Totals
from edge0.engine.scheduling.cancel import CancelState, CancelTokens
from edge0.engine.scheduling.gate import Ticket
from edge0.engine.sessions.prefixes import best_match
from edge0.engine.settings.generation import Overrides
from edge0.engine.tokens import as_tokens
from edge0.engine.turn.results import GenerationProgress, GenerationResult, TokenCount
from edge0.engine.turn.turn import Asker, Question, Turn, TurnOptions
from edge0.errors import Edge0Error


class Dispatcher:
    def __init__(self, store: Store) -> None:
        self.tokens = CancelTokens()
        self.totals = Totals()
        self._store = store
        self._gate = store.gate
        self._active: dict[str, Turn] = {}  # running or queued, by token id

    def generate(
        self, ask: Asker, model: str, session: str, options: TurnOptions
    ) -> GenerationResult:
        with self.counting_refusals():
            self._gate.check_open()
            loaded, named = self._store.find(model, session)
            turn = Turn(loaded, named, ask, options)
            wait = options.get("wait", False)
            ticket = Ticket(session=session, model=loaded.name, wait=wait, token=turn.token)
            with self._tracking(turn, ticket):
                self._enter(turn, ticket, options)
                turn.run(self._store.scheduler, self._store.saved)
        result = turn.result()
        with self._gate.lock:
            self.totals.turns += 1
            self.totals.input_tokens += result.input_tokens
            self.totals.reused_tokens += result.reused_tokens
            self.totals.generated_tokens += result.generated_tokens
        return result

    @contextmanager
    def counting_refusals(self) -> Iterator[None]:
        try:
            yield
        except Edge0Error:
            with self._gate.lock:
                self.totals.refusals += 1
            raise

    @contextmanager
    def _tracking(self, turn: Turn, ticket: Ticket) -> Iterator[None]:
        token = ticket.token
        with self._store.locked():
            self.tokens.take(token)
            self._active[token.id] = turn
        try:
            yield
        finally:
            with self._gate.lock:
                self._gate.leave(ticket)
                del self._active[token.id]
                self.tokens.put_back(token)
            if turn.model.unloading:
                self._store.reclaim_soon()

    def _enter(self, turn: Turn, ticket: Ticket, options: TurnOptions) -> None:
        """Its model or session may go while it renders, and again while it waits."""
        on_accepted = options.get("on_accepted", lambda: None)
        with self._store.locked():
            self._check_present(turn, ticket)
            self._gate.join(ticket)
            is_queued = ticket in self._gate.queue
        if ticket.wait:
            if is_queued:
                turn.set_aside()
            on_accepted()
        if self._gate.await_entry(ticket):
            self._begin(turn, ticket)
        elif not turn.token.cancelled:
            with self._store.locked():
                self._check_present(turn, ticket)
        turn.token.state = CancelState.RUNNING  # also if it was cancelled before it got in
        if not ticket.wait:
            on_accepted()

    def _begin(self, turn: Turn, ticket: Ticket) -> None:
        try:
            turn.prepare()
        except Edge0Error:
            if not turn.token.cancelled:
                raise
        if not turn.token.cancelled:
            with self._store.locked():
                self._check_present(turn, ticket)
            turn.begin(self._store.room_for_turn(turn.model, turn.session))

    def _check_present(self, turn: Turn, ticket: Ticket) -> None:
        if ticket.session:
            self._store.sessions.find(ticket.session)
        check_loaded(turn.model)

    def count_tokens(
        self, input: Input, overrides: Overrides | None, model: str, session: str
    ) -> TokenCount:
        loaded, named = self._store.find(model, session)
        request = Question(input, overrides).render(loaded, named, capacity=None)
        tokens, capacity = as_tokens(request.prompt.tokens), loaded.plan.context
        if not named:
            return TokenCount(len(tokens), capacity)
        with self._store.locked():
            self._gate.require_free(Ticket(places=0, session=session))
        # Jobs first: one that has just ended is on its way from there to the prefixes.
        known = self._store.scheduler.sequences(loaded.core)
        known += self._store.prefixes.sequences(loaded.core)
        reused = best_match(known, tokens).reusable if request.configuration.reuse else 0
        return TokenCount(len(tokens), capacity, reused, len(tokens) - reused)

    def progress(self, token_id: str) -> Progress:
        with self._store.locked():
            ids = [ticket.token.id for ticket in self._gate.running]
            running = [id for id in ids if id in self._active]
            waiting = sum(ticket.token.id in self._active for ticket in self._gate.queue)
            turn = self._active.get(token_id or next(iter(running), ""))
            return Progress(
                turn.progress() if turn else GenerationProgress(), len(running), waiting
            )
