"""Takes calls from request to result, and keeps count of them."""

from collections.abc import Iterator
from contextlib import contextmanager

from edge0.engine.models.loaded import Input, LoadedModel
from edge0.engine.models.store import Store, check_loaded
from edge0.engine.reports import Ability, Progress, Totals
from edge0.engine.scheduling.cancel import CancelState, CancelToken, CancelTokens
from edge0.engine.scheduling.gate import Ticket
from edge0.engine.sessions.prefixes import best_match
from edge0.engine.settings.generation import Overrides
from edge0.engine.tokens import as_tokens
from edge0.engine.turn.call import Call, CallOptions
from edge0.engine.turn.embedding import Embedding
from edge0.engine.turn.questions import (
    Asker,
    EmbedQuestion,
    Question,
    RerankQuestion,
    ScoreQuestion,
)
from edge0.engine.turn.results import (
    EmbedResult,
    GenerationProgress,
    GenerationResult,
    RerankResult,
    ScoreResult,
    TokenCount,
)
from edge0.engine.turn.scoring import Scoring
from edge0.engine.turn.turn import Turn, TurnOptions
from edge0.errors import Edge0Error


class Dispatcher:
    def __init__(self, store: Store) -> None:
        self.tokens = CancelTokens()
        self.totals = Totals()
        self._store = store
        self._gate = store.gate
        self._active: dict[str, Call] = {}  # running or queued, by token id

    def generate(
        self, ask: Asker[Question], model: str, session: str, options: TurnOptions
    ) -> GenerationResult:
        with self.counting_refusals():
            self._gate.check_open()
            turn = Turn(*self._store.find(model, session, Ability.GENERATE), ask, options)
            self._run(turn, session, options)
        result = turn.result()
        self._count(result.input_tokens, result.reused_tokens, result.generated_tokens)
        return result

    def score(self, ask: Asker[ScoreQuestion], model: str, options: CallOptions) -> ScoreResult:
        with self.counting_refusals():
            scoring = Scoring(self._find(model, Ability.SCORE), ask, _token(options))
            self._run(scoring, "", options)
        result = scoring.result()
        self._count(result.input_tokens, result.reused_tokens)
        return result

    def embed(self, ask: Asker[EmbedQuestion], model: str, options: CallOptions) -> EmbedResult:
        embedding = self._pool(ask, model, Ability.EMBED, options)
        return EmbedResult(tuple(embedding.take_rows()), embedding.input_tokens)

    def rerank(self, ask: Asker[RerankQuestion], model: str, options: CallOptions) -> RerankResult:
        ranking = self._pool(ask, model, Ability.RERANK, options)
        return RerankResult(tuple(score for (score,) in ranking.take_rows()), ranking.input_tokens)

    def _pool(
        self,
        ask: Asker[EmbedQuestion | RerankQuestion],
        model: str,
        ability: Ability,
        options: CallOptions,
    ) -> Embedding:
        with self.counting_refusals():
            embedding = Embedding(self._find(model, ability), ask, _token(options))
            self._run(embedding, "", options)
        self._count(embedding.input_tokens)
        return embedding

    def _find(self, model: str, ability: Ability) -> LoadedModel:
        self._gate.check_open()
        return self._store.find(model, ability=ability)[0]

    def _run(self, call: Call, session: str, options: CallOptions) -> None:
        wait = options.get("wait", False)
        ticket = Ticket(session=session, model=call.model.name, wait=wait, token=call.token)
        with self._tracking(call, ticket):
            self._enter(call, ticket, options)
            call.run(self._store.scheduler, self._store.saved)

    def _count(self, input: int, reused: int = 0, generated: int = 0) -> None:
        with self._gate.lock:
            self.totals.turns += 1
            self.totals.input_tokens += input
            self.totals.reused_tokens += reused
            self.totals.generated_tokens += generated

    @contextmanager
    def counting_refusals(self) -> Iterator[None]:
        try:
            yield
        except Edge0Error:
            with self._gate.lock:
                self.totals.refusals += 1
            raise

    @contextmanager
    def _tracking(self, call: Call, ticket: Ticket) -> Iterator[None]:
        token = ticket.token
        with self._store.locked():
            self.tokens.take(token)
            self._active[token.id] = call
        try:
            yield
        finally:
            with self._gate.lock:
                self._gate.leave(ticket)
                del self._active[token.id]
                self.tokens.put_back(token)
            if call.model.unloading:
                self._store.reclaim_soon()

    def _enter(self, call: Call, ticket: Ticket, options: CallOptions) -> None:
        """Its model or session may go while it renders, and again while it waits."""
        on_accepted = options.get("on_accepted", lambda: None)
        with self._store.locked():
            self._check_present(call, ticket)
            self._gate.join(ticket)
            is_queued = ticket in self._gate.queue
        if ticket.wait:
            if is_queued:
                call.set_aside()
            on_accepted()
        if self._gate.await_entry(ticket):
            self._begin(call, ticket)
        elif not call.token.cancelled:
            with self._store.locked():
                self._check_present(call, ticket)
        call.token.state = CancelState.RUNNING  # also if it was cancelled before it got in
        if not ticket.wait:
            on_accepted()

    def _begin(self, call: Call, ticket: Ticket) -> None:
        try:
            call.prepare()
        except Edge0Error:
            if not call.token.cancelled:
                raise
        if not call.token.cancelled:
            with self._store.locked():
                self._check_present(call, ticket)
            call.begin(self._store.room_for_turn(call.model, call.session))

    def _check_present(self, call: Call, ticket: Ticket) -> None:
        if ticket.session:
            self._store.sessions.find(ticket.session)
        check_loaded(call.model)

    def count_tokens(
        self, input: Input, overrides: Overrides | None, model: str, session: str
    ) -> TokenCount:
        loaded, named = self._store.find(model, session, Ability.GENERATE)
        request = Question(input, overrides).render(loaded, named, capacity=None)
        tokens, capacity = as_tokens(request.prompt.tokens), loaded.plan.context
        if not named:
            return TokenCount(len(tokens), capacity)
        with self._store.locked():
            self._gate.require_free(Ticket(places=0, session=session))
        # Jobs first: one that has just ended is on its way from there to the prefixes.
        known = self._store.scheduler.sequences(loaded.core)
        known += self._store.prefixes.sequences(loaded.core)
        settings = request.configuration
        adapter = loaded.adapters.number(settings.adapter)
        reused = best_match(known, tokens, adapter).reusable if settings.reuse else 0
        return TokenCount(len(tokens), capacity, reused, len(tokens) - reused)

    def progress(self, token_id: str) -> Progress:
        with self._store.locked():
            ids = [ticket.token.id for ticket in self._gate.running]
            running = [id for id in ids if id in self._active]
            waiting = sum(ticket.token.id in self._active for ticket in self._gate.queue)
            call = self._active.get(token_id or next(iter(running), ""))
            return Progress(
                call.progress() if call else GenerationProgress(), len(running), waiting
            )


def _token(options: CallOptions) -> CancelToken:
    return options.get("cancel_token") or CancelToken()
