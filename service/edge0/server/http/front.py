"""Takes an HTTP request through the stages that a gRPC call passes: key, intake, servicer."""

from collections.abc import Iterator
from contextlib import closing, nullcontext, suppress
from http import HTTPStatus

from edge0.heap import return_freed_heap
from edge0.server.health import Health
from edge0.server.holdings import SMALL_BYTES
from edge0.server.http import routes
from edge0.server.http.dialects import messages, models, openai
from edge0.server.http.exchange import Exchange
from edge0.server.http.guard import check_key, check_not_from_page
from edge0.server.http.problems import HttpError, HungUpError, as_http_error
from edge0.server.http.service import Service
from edge0.server.http.writing import Event, Reply, Writer
from edge0.server.intake import Intake
from edge0.server.options import ServerOptions
from edge0.server.refusals import as_refusal
from edge0.server.servicer import Servicer
from edge0.server.streams import Streams

_ERROR_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "1"},
}


class Front:
    def __init__(
        self,
        options: ServerOptions,
        servicer: Servicer,
        streams: Streams,
        intake: Intake,
        health: Health,
    ) -> None:
        self._options = options
        self._servicer = servicer
        self._streams = streams
        self._intake = intake
        self._health = health

    def serve(self, exchange: Exchange) -> None:
        writer = Writer(exchange)
        with suppress(HungUpError), closing(exchange):
            error = self._attempt(exchange, writer)
            if exchange.body_bytes > SMALL_BYTES:
                return_freed_heap()
            if error:
                _refuse(exchange, writer, error)

    def _attempt(self, exchange: Exchange, writer: Writer) -> HttpError | None:
        """Returns an error without its traceback, whose frames hold the request."""
        try:
            self._check(exchange)
            self._answer(exchange, writer)
        except HungUpError:
            raise
        except HttpError as error:
            return error.with_traceback(None)
        except Exception as error:
            return as_http_error(as_refusal(error))
        return None

    def _check(self, exchange: Exchange) -> None:
        if not self._options.api_key:
            check_not_from_page(exchange.method, exchange.headers, self._options)
        elif exchange.path != routes.HEALTH:
            check_key(exchange.headers, self._options.api_key)
        method = routes.method_of(exchange.path)
        if exchange.method.replace("HEAD", "GET") != method:
            raise HttpError(HTTPStatus.METHOD_NOT_ALLOWED, "wrong_method", f"use {method}")

    def _answer(self, exchange: Exchange, writer: Writer) -> None:
        service = Service(self._servicer, self._intake.holdings, exchange.call, writer.keep_alive)
        if exchange.path == routes.HEALTH:
            self._tell_health(writer)
        elif route := routes.POSTS.get(exchange.path):
            reply = self._translate(exchange, route, service)
            if isinstance(reply, Iterator):
                for event in reply:
                    writer.event(event)
            else:
                writer.whole(reply())
        else:
            name = exchange.path.removeprefix(routes.MODELS).removeprefix("/")
            listing = models.listing(service, with_unloaded=self._options.load_on_demand)
            writer.whole(models.pick(name, listing) if name else listing)

    def _tell_health(self, writer: Writer) -> None:
        if not self._health.is_ready:
            message = "the server is loading or shutting down"
            raise HttpError(HTTPStatus.SERVICE_UNAVAILABLE, "unavailable", message)
        writer.whole({"status": "ok"})

    def _translate(self, exchange: Exchange, route: routes.Route, service: Service) -> Reply:
        counting = self._streams.counting_refusals() if route.is_turn else nullcontext()
        with counting, exchange.call.part() as call:
            with self._intake.reading(call):
                body = exchange.read()
                self._intake.holdings.admit(call, len(body))
            with self._intake.working(len(body), call.is_active):
                return route.translate(body, service)


def _refuse(exchange: Exchange, writer: Writer, error: HttpError) -> None:
    is_anthropic = exchange.path.startswith(routes.MESSAGES) or (
        "Anthropic-Version" in exchange.headers
    )
    body = messages.error_body(error) if is_anthropic else openai.error_body(error)
    if not exchange.has_begun:
        writer.whole(body, error.status, _ERROR_HEADERS.get(error.status))
    elif writer.is_streaming:
        writer.event(Event(body, "error" if is_anthropic else ""))
    else:
        exchange.call.cancel()
