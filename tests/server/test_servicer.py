"""The servicer alone, driven by grpcio-testing with no transport."""

import grpc
import grpc_testing
import pytest

from edge0.engine import Runtime, RuntimeOptions
from edge0.server.catalog import Catalog
from edge0.server.intake import Intake
from edge0.server.outbox import Pace
from edge0.server.residents import Residents
from edge0.server.servicer import Servicer
from edge0.server.streams import Streams
from edge0_client import edge0_pb2 as pb
from tests.server.calls import METHODS, chat
from tests.support.serving import wait_until


@pytest.fixture
def runtime(greeter, endless):
    with Runtime(RuntimeOptions(threads=1)) as runtime:
        runtime.load_model(greeter)
        runtime.load_model(endless)
        yield runtime


@pytest.fixture
def server(runtime):
    intake = Intake(1 << 20)
    residents = Residents(runtime, Catalog(None))
    streams = Streams(runtime, residents, intake, Pace(30), lambda outcome: None)
    servicer = Servicer(runtime, Catalog(None), residents, streams, intake)
    service = pb.DESCRIPTOR.services_by_name["Edge0"]
    return grpc_testing.server_from_dictionary({service: servicer}, grpc_testing.strict_real_time())


def generate(server, model):
    request = pb.GenerateRequest(model=model, input=chat("Hi"))
    return server.invoke_unary_stream(METHODS["Generate"], (), request.SerializeToString(), None)


def call(server, method, **fields):
    request = getattr(pb, f"{method}Request")(**fields)
    response, _, code, _ = server.invoke_unary_unary(
        METHODS[method], (), request, None
    ).termination()
    return response, code


def read_to_result(rpc):
    text = ""
    while not (response := rpc.take_response()).HasField("result"):
        text += response.event.text
    return text, response.result


def test_a_turn_streams_its_answer(server):
    rpc = generate(server, "greeter")
    assert rpc.take_response().started.cancel_token
    text, result = read_to_result(rpc)
    assert text == result.value.text == "Hello, wörld"
    assert rpc.termination()[1] is grpc.StatusCode.OK


def test_cancel_stops_a_turn_mid_answer(server):
    rpc = generate(server, "endless")
    token = rpc.take_response().started.cancel_token
    first = rpc.take_response().event.text
    assert call(server, "Cancel", cancel_token=token)[0].state == pb.CANCEL_STATE_RUNNING
    rest, result = read_to_result(rpc)
    assert result.value.stop_reason == pb.STOP_REASON_CANCELLED
    assert result.value.text == first + rest
    assert rpc.termination()[1] is grpc.StatusCode.OK


def test_a_closed_call_stops_its_turn(server, runtime):
    rpc = generate(server, "endless")
    rpc.take_response()
    rpc.cancel()
    totals = wait_until(lambda: (totals := runtime.status().totals).turns and totals)
    assert totals.generated_tokens < runtime.model("endless").describe().context - 100


def test_a_refused_turn_ends_with_its_error_and_status(server):
    rpc = generate(server, "absent")
    assert rpc.take_response().result.error.field == "model"
    assert rpc.termination()[1] is grpc.StatusCode.INVALID_ARGUMENT


def test_a_unary_call_answers_or_is_refused(server):
    assert call(server, "QueryModel", model="greeter")[0].model.architecture == "llama"
    assert call(server, "QueryModel")[1] is grpc.StatusCode.INVALID_ARGUMENT
