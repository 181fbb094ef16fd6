"""Metrics and the log."""

import json
import logging
import socket
from http.client import HTTPConnection

import pytest
from prometheus_client.parser import text_string_to_metric_families

from edge0.errors import ConflictError
from edge0.server.log import JsonFormatter
from tests.server.calls import refusal
from tests.support.serving import wait_until


def scrape(address):
    connection = HTTPConnection(address.host, address.port)
    connection.request("GET", "/metrics")
    text = connection.getresponse().read().decode()
    connection.close()
    families = text_string_to_metric_families(text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_metrics_count_what_happened(start, greeter, tmp_path):
    name = 'odd "name"\\'
    (model := tmp_path / f"{name}.gguf").symlink_to(greeter)
    caller = start(model, metrics_listen="127.0.0.1:0")
    result = caller.ask()
    refusal(caller.ask, model="absent")
    metrics = scrape(caller.server.metrics.address)
    assert metrics["edge0_turns_total", "end_of_generation"] == 1
    assert metrics["edge0_turns_total", "cancelled"] == 0
    assert metrics["edge0_refusals_total", "invalid_argument"] == 1
    assert metrics["edge0_input_tokens_total",] == result.input_tokens
    assert metrics["edge0_first_token_seconds_sum",] == result.request_summary.first_token_seconds
    assert metrics["edge0_expert_loads_total", name] == 0
    held = [value for key, value in metrics.items() if key[0] == "edge0_ledger_bytes"]
    assert sum(held) == caller.ledger_bytes()


def test_a_metrics_port_in_use_is_named(start, cleanup):
    port = cleanup.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    with pytest.raises(ConflictError, match=f":{port} is in use"):
        start(metrics_listen=f"127.0.0.1:{port}")


def test_each_turn_logs_one_line_with_no_secret(start, greeter, caplog):
    caller = start(greeter)
    caplog.set_level(logging.INFO, "edge0")
    session, token = caller.CreateSession().session, caller.CreateCancelToken().cancel_token
    result = caller.ask("my secret", session=session, cancel_token=token)
    wait_until(lambda: caplog.records)
    refusal(caller.ask, model="my secret")
    wait_until(lambda: len(caplog.records) == 2)
    lines = [JsonFormatter().format(record) for record in caplog.records]
    turn, refused = map(json.loads, lines)
    assert (turn["message"], turn["model"]) == ("turn", "greeter")
    assert (turn["stop_reason"], turn["input_tokens"]) == ("end_of_generation", result.input_tokens)
    assert (refused["message"], refused["category"]) == ("refusal", "invalid_argument")
    assert not any(secret in str(lines) for secret in (session, token, "my secret", "Hello"))
