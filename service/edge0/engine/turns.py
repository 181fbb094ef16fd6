"""Takes turns from request to result, and keeps count of them."""

from collections.abc import Iterator
from contextlib import contextmanager

from edge0.engine.batch import Batch
from edge0.engine.cancel import CancelState, CancelTokens
from edge0.engine.conversation import Conversation
from edge0.engine.gate import Ticket
from edge0.engine.generation_settings import Overrides
from edge0.engine.loaded import NO_OVERRIDES, Input, LoadedModel, Request
from edge0.engine.reports import Progress, Totals
from edge0.engine.results import GenerationProgress, GenerationResult, TokenCount
from edge0.engine.store import Store, check_loaded
from edge0.engine.turn import Turn, TurnOptions
from edge0.errors import Edge0Error


class Turns:
    def __init__(self, store: Store) -> None:
        self.tokens = CancelTokens()
        self.totals = Totals()
        self._store = store
        self._gate = store.gate
        self._batch = Batch(store.runtime.parallel)
        self._active: dict[str, Turn] = {}  # running or queued, by token id

    def generate(
        self,
        input: Input,
        overrides: Overrides | None,
        model: str,
        session: str,
        options: TurnOptions,
    ) -> GenerationResult:
        with self.counting_refusals():
            self._gate.check_open()
            loaded, named = self._store.find(model, session)
            request = _render(loaded, named, input, overrides, loaded.plan.context)
            turn = Turn(loaded, request, options)
            self._run(turn, self._ticket(turn, session, options), options.get("wait", False))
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

    def _ticket(self, turn: Turn, session: str, options: TurnOptions) -> Ticket:
        model, token = turn.model, turn.token
        named, own = self._store.named, self._store.own

        def check() -> object:
            return named.find(session) if session else check_loaded(model)

        def claim() -> bool:
            conversation = named.find(session) if session else own.choose(model, turn.request)
            if conversation:
                turn.begin(conversation)
                token.state = CancelState.RUNNING
            return conversation is not None

        return Ticket(
            session=session,
            model=model.name,
            token=token,
            check=check,
            claim=claim,
            on_accepted=options.get("on_accepted", lambda: None),
        )

    def _run(self, turn: Turn, ticket: Ticket, wait: bool) -> None:
        def leave() -> None:
            turn.end()
            self._store.reclaim()

        token = ticket.token
        with self._store.locked():
            self.tokens.take(token)
            self._active[token.id] = turn
        try:
            with self._gate.hold(ticket, wait, leave):
                token.state = CancelState.RUNNING  # also if it was cancelled before it got in
                turn.run(self._batch)
        finally:
            with self._gate.lock:
                del self._active[token.id]
                self.tokens.put_back(token)

    def count_tokens(
        self, input: Input, overrides: Overrides | None, model: str, session: str
    ) -> TokenCount:
        loaded, named = self._store.find(model, session)
        request = _render(loaded, named, input, overrides, capacity=None)
        size, capacity = len(request.prompt.tokens), loaded.plan.context
        if not named:
            return TokenCount(size, capacity)
        reused = []

        def claim() -> bool:
            reused.append(self._store.named.find(session).reusable(request))
            return True

        self._gate.visit(Ticket(places=0, session=session, claim=claim), wait=False)
        return TokenCount(size, capacity, reused[0], size - reused[0])

    def progress(self, token_id: str) -> Progress:
        with self._store.locked():
            ids = [ticket.token.id for ticket in self._gate.running]
            running = [id for id in ids if id in self._active]
            waiting = sum(ticket.token.id in self._active for ticket in self._gate.queue)
            turn = self._active.get(token_id or next(iter(running), ""))
            return Progress(
                turn.progress() if turn else GenerationProgress(), len(running), waiting
            )


def _render(
    model: LoadedModel,
    named: Conversation | None,
    input: Input,
    overrides: Overrides | None,
    capacity: int | None,
) -> Request:
    overrides = overrides or NO_OVERRIDES
    if named:
        return model.render(input, model.configure(overrides, named.defaults), named.date, capacity)
    return model.render(input, model.configure(overrides), None, capacity)
