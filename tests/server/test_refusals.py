"""How errors travel."""

import json

import grpc
import pytest

from edge0.errors import Edge0Error, InvalidArgumentError
from edge0_client import edge0_pb2 as pb
from tests.server.calls import SERVICE, connect, error_in, failure, read_failing, refusal
from tests.support.serving import wait_until

CODES = {
    "invalid_argument": "INVALID_ARGUMENT",
    "conflict": "ALREADY_EXISTS",
    "busy": "ABORTED",
    "runtime_ended": "UNAVAILABLE",
    "asset_invalid": "FAILED_PRECONDITION",
    "incompatible": "FAILED_PRECONDITION",
    "session_invalid": "FAILED_PRECONDITION",
    "unloading": "FAILED_PRECONDITION",
    "budget_exceeded": "RESOURCE_EXHAUSTED",
    "capacity_exceeded": "OUT_OF_RANGE",
    "unsupported": "UNIMPLEMENTED",
    "backend_error": "INTERNAL",
}


def raising(error):
    def method(*_, **__):
        raise error

    return method


@pytest.mark.parametrize("kind", Edge0Error.__subclasses__())
def test_each_category_has_its_status_and_details(start, monkeypatch, kind):
    caller = start()
    for method in ("status", "answer"):
        monkeypatch.setattr(caller.server.runtime, method, raising(kind("cause; mend", "seed")))
    expected = pb.Error(
        category=f"ERROR_CATEGORY_{kind.category.name}", message="cause; mend", field="seed"
    )
    messages, streamed = read_failing(caller.stream())
    for failed in (failure(caller.Status), streamed):
        assert (failed.code().name, failed.details()) == (CODES[kind.category], "cause; mend")
        assert error_in(failed) == expected
        assert pb.Error.FromString(dict(failed.trailing_metadata())["edge0-error-bin"]) == expected
    retryable = kind.category in ("busy", "runtime_ended")
    assert [message.result.error for message in messages] == ([] if retryable else [expected])


def test_a_fault_of_ours_is_a_backend_error_that_quotes_nothing(start, monkeypatch, caplog):
    caller = start()
    monkeypatch.setattr(caller.server.runtime, "answer", raising(KeyError("a secret")))
    error = refusal(caller.ask)
    assert error.category == pb.ERROR_CATEGORY_BACKEND_ERROR
    assert "KeyError" in error.message
    assert caplog.records[0].fields["type"] == "KeyError"
    assert "a secret" not in error.message + str(caplog.records[0].fields)


def test_an_error_that_quotes_much_input_still_arrives(start, monkeypatch):
    caller, quote = start(), "温%" * 10_000
    error = InvalidArgumentError(quote, quote)
    monkeypatch.setattr(caller.server.runtime, "answer", raising(error))
    assert refusal(caller.ask).message.startswith("温%温%")


@pytest.mark.parametrize("field", ["model", "session", "cancel_token"])
def test_a_huge_name_gets_the_true_error(start, greeter, field):
    assert refusal(start(greeter).ask, **{field: "温" * 20_000}).field == field


def test_input_above_the_context_is_refused_with_both_numbers(start, greeter):
    caller = start(greeter, context=64)
    count = caller.CountTokens(input={"messages": [{"role": "ROLE_USER", "content": "x" * 100}]})
    error = refusal(caller.ask, text="x" * 100)
    assert error.category == pb.ERROR_CATEGORY_CAPACITY_EXCEEDED
    assert str(count.input_tokens) in error.message
    assert str(count.capacity) in error.message


def test_a_prompt_of_several_mebibytes_gets_the_true_error(start, greeter):
    error = refusal(start(greeter).ask, text="word " * 800_000)
    assert error.category == pb.ERROR_CATEGORY_CAPACITY_EXCEEDED


def test_a_request_above_the_limit_is_refused_and_the_server_goes_on(start, greeter):
    caller = start(greeter, max_request_bytes=1000)
    failed = failure(caller.ask, text="x" * 1000)
    assert failed.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
    assert "1000" in failed.details()
    assert caller.ask().text == "Hello, wörld"


def test_a_retry_policy_acts_on_busy(start, endless):
    caller = start(endless)
    policy = {
        "maxAttempts": 5,
        "initialBackoff": "0.2s",
        "maxBackoff": "1s",
        "backoffMultiplier": 2,
        "retryableStatusCodes": ["ABORTED"],
    }
    config = {"methodConfig": [{"name": [{"service": SERVICE}], "retryPolicy": policy}]}
    running, _ = caller.start()
    with connect(caller.server.address, {"grpc.service_config": json.dumps(config)}) as patient:
        retried = patient.stream(overrides={"max_tokens": 1})
        wait_until(lambda: caller.Status().totals.refusals)
        running.cancel()
        assert list(retried)[-1].result.value.generated_tokens == 1


def test_each_refused_turn_is_counted_once(start, greeter):
    caller = start(greeter)
    faults = {"cancel_token": "unknown"}, {"input": {"messages": [{}]}}, {"model": "absent"}
    for count, fields in enumerate(faults, start=1):
        refusal(caller.ask, **fields)
        assert caller.Status().totals.refusals == count
