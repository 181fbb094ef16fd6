"""The key, TLS, and what keeps web pages out."""

import socket
import ssl
from contextlib import closing
from http.client import HTTPSConnection

import anthropic
import openai
import pytest
import trustme

from edge0.errors import ConflictError, InvalidArgumentError
from edge0.server.http.routes import POSTS
from tests.http.clients import CHAT, HI, JSON, Clients

ASK = {"messages": HI}


def test_each_sdk_sends_the_key_in_its_own_way(start, greeter):
    clients = start(greeter, api_key="sesame")
    stranger = Clients(clients.address, "sesam")
    for name, module in (("openai", openai), ("anthropic", anthropic)):
        assert getattr(clients, name).models.retrieve("greeter").id == "greeter"
        with pytest.raises(module.AuthenticationError):
            getattr(stranger, name).models.list()


def test_without_the_key_only_health_answers(start, greeter):
    clients = start(greeter, api_key="sesame")
    assert {clients.send(path, ASK).status for path in (*POSTS, "/absent")} == {401}
    assert clients.send("/v1/models", headers={"X-Api-Key": "é"}).status == 401
    assert clients.send("/health").json == {"status": "ok"}
    assert clients.grpc.Status().totals.turns == 0


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (JSON | {"Origin": "https://page.example"}, 403),
        (JSON | {"Origin": "null"}, 403),
        (JSON | {"Origin": "http://localhost:3000"}, 403),
        (JSON | {"Host": "page.example:8080"}, 403),
        (JSON | {"Host": "localhost.page.example"}, 403),
        ({"Content-Type": "text/plain; x=application/json"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
        ({}, 415),
        (JSON | {"Host": "LOCALHOST:1"}, 200),
        (JSON | {"Host": "[::1]:1"}, 200),
        ({"Content-Type": "Application/JSON; charset=utf-8"}, 200),
    ],
)
def test_a_keyless_server_refuses_what_a_page_could_send(start, greeter, headers, status):
    clients = start(greeter)
    answer = clients.send(CHAT, ASK, headers)
    assert answer.status == status
    assert clients.grpc.Status().totals.turns == (status == 200)
    assert not any(name.startswith("Access-Control") for name in answer.headers)


def test_with_the_key_any_host_will_do(start, greeter):
    headers = {"Authorization": "bearer sesame", "Host": "lab.example"}
    assert start(greeter, api_key="sesame").send(CHAT, ASK, headers).status == 200


def test_an_address_that_is_open_or_taken_is_refused(start):
    with pytest.raises(InvalidArgumentError, match="--api-key-file") as caught:
        start(http_listen="0.0.0.0:0")
    assert caught.value.field == "http_listen"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(ConflictError, match=address):
            start(http_listen=address)
        with pytest.raises(ConflictError, match=address):
            start(listen=address)
    assert start().send("/health").status == 200


def test_tls_and_client_certificates_are_those_of_grpc(start, tmp_path):
    authority, files = trustme.CA(), {}
    certificate = authority.issue_cert("127.0.0.1")
    for name, pem in (
        ("tls_cert", certificate.cert_chain_pems[0]),
        ("tls_key", certificate.private_key_pem),
        ("tls_client_ca", authority.cert_pem),
    ):
        pem.write_to_path(files.setdefault(name, tmp_path / name))
    clients = start(**files)

    def status(signer, headers):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        authority.configure_trust(context)
        if signer:
            signer.issue_cert("caller").configure_cert(context)
        with closing(HTTPSConnection(clients.address, context=context)) as connection:
            connection.request("GET", "/v1/models", headers=headers)
            return connection.getresponse().status

    assert status(authority, {"Host": "lab.example"}) == 200
    assert status(authority, {"Origin": "https://page.example"}) == 403
    for signer in (None, trustme.CA()):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            status(signer, {})
    with pytest.raises(ConnectionError):
        clients.send("/health")
