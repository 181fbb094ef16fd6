"""Addresses, the API key and TLS."""

import codecs
import socket

import grpc
import pytest
import trustme
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from edge0.errors import ConflictError, InvalidArgumentError
from edge0.server import ServerOptions
from edge0.server.access import check_exposure
from edge0.server.address import parse_address
from tests.server.calls import METHODS, SERVICE, Caller, connect, failure, next_health, read_failing

UNAUTHENTICATED = grpc.StatusCode.UNAUTHENTICATED


def check(listen, **settings):
    check_exposure(parse_address(listen), ServerOptions(listen=listen, **settings), "listen")


@pytest.mark.parametrize(
    "listen", ["0.0.0.0:1", "[::]:1", "192.0.2.7:1", "lab.example:1", "localhost.example:1", "0:1"]
)
def test_an_open_address_needs_a_key_or_client_certificates(listen, tmp_path):
    for settings in ({}, {"api_key": ""}, {"tls_cert": tmp_path, "tls_key": tmp_path}):
        with pytest.raises(InvalidArgumentError, match="--api-key-file"):
            check(listen, **settings)
    check(listen, api_key="key")
    check(listen, tls_client_ca=tmp_path)


@pytest.mark.parametrize(
    "listen", ["127.0.0.1:1", "127.8.8.8:1", "[::1]:1", "localhost:1", "unix:s"]
)
def test_a_local_address_needs_nothing(listen):
    assert parse_address(listen).is_local
    assert str(parse_address(listen)) == listen


@pytest.mark.parametrize("listen", ["", "50051", ":50051", "::1:80", "a:65536", "unix:", "dns:a:1"])
def test_a_malformed_address_is_refused(listen):
    with pytest.raises(InvalidArgumentError, match=r"like 127\.0\.0\.1:50051"):
        parse_address(listen)


def test_a_unix_socket_serves_and_replaces_a_stale_one(start, greeter, tmp_path):
    path = tmp_path / "a b%41?.sock"
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    assert start(greeter, listen=f"unix:{path}").ask().text == "Hello, wörld"
    assert list(tmp_path.iterdir()) == [path]


def test_a_socket_path_never_replaces_a_file(start, tmp_path):
    (path := tmp_path / "notes").write_text("keep")
    with pytest.raises(ConflictError, match="notes"):
        start(listen=f"unix:{path}")
    assert path.read_text() == "keep"


def test_an_unusable_socket_path_is_named(start, tmp_path):
    with pytest.raises(InvalidArgumentError, match="absent/s"):
        start(listen=f"unix:{tmp_path}/absent/s")


@pytest.mark.parametrize("key", [None, "wrong", "sesam", "sesame2"])
def test_without_the_key_only_health_answers(start, key):
    with connect(start(api_key="sesame").server.address, key=key) as stranger:
        for name in set(METHODS) - {"Generate"}:
            assert failure(getattr(stranger, name)).code() is UNAUTHENTICATED
        messages, failed = read_failing(stranger.stream())
        assert (messages, failed.code()) == ([], UNAUTHENTICATED)
        reflection = ProtoReflectionDescriptorDatabase(stranger.channel)
        assert failure(reflection.get_services).code() is UNAUTHENTICATED
        assert stranger.health() == next_health(stranger.watch()) == "SERVING"


def test_the_key_admits(start, greeter):
    caller = start(greeter, api_key="sesame")
    assert caller.ask().text == "Hello, wörld"
    assert Caller(caller.channel, [("authorization", "bearer sesame")]).Status().totals.turns == 1


def test_reflection_describes_the_service(start):
    reflection = ProtoReflectionDescriptorDatabase(start().channel)
    assert {SERVICE, "grpc.health.v1.Health"} <= set(reflection.get_services())
    (service,) = reflection.FindFileContainingSymbol(SERVICE).service
    assert [method.name for method in service.method] == list(METHODS)


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def tls(authority, tmp_path):
    issued = authority.issue_cert("127.0.0.1")
    files = {
        "tls_cert": issued.cert_chain_pems[0],
        "tls_key": issued.private_key_pem,
        "tls_client_ca": authority.cert_pem,
    }
    for name, pem in files.items():
        pem.write_to_path(tmp_path / name)
    return {name: tmp_path / name for name in files}


def status_over_tls(address, authority, issuer=None):
    identity = ()
    if issuer:
        issued = issuer.issue_cert("lab")
        identity = issued.private_key_pem.bytes(), issued.cert_chain_pems[0].bytes()
    credentials = grpc.ssl_channel_credentials(authority.cert_pem.bytes(), *identity)
    with connect(address, credentials=credentials) as caller:
        return caller.Status()


def test_tls_refuses_plain_callers(start, tls, authority):
    plain = start(**tls | {"tls_client_ca": None})
    assert status_over_tls(plain.server.address, authority).instance.id
    assert failure(plain.Status).code() is grpc.StatusCode.UNAVAILABLE


def test_only_the_authoritys_clients_get_in(start, tls, authority):
    address = start(**tls).server.address
    assert status_over_tls(address, authority, issuer=authority).instance.id
    for issuer in (None, trustme.CA()):
        failed = failure(status_over_tls, address=address, authority=authority, issuer=issuer)
        assert failed.code() is grpc.StatusCode.UNAVAILABLE


def test_pem_files_saved_on_windows_work(start, tls, authority):
    for path in tls.values():
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    assert status_over_tls(start(**tls).server.address, authority, issuer=authority).instance.id


@pytest.mark.parametrize("name", ["tls_cert", "tls_key", "tls_client_ca"])
def test_an_unusable_tls_file_is_named(start, tls, name):
    tls[name].write_text("not PEM")
    with pytest.raises(InvalidArgumentError, match=str(tls[name])):
        start(**tls)


def test_client_certificates_need_tls(start, tls):
    with pytest.raises(InvalidArgumentError, match="--tls-cert and --tls-key"):
        start(tls_client_ca=tls["tls_client_ca"])
