"""docker/haproxy.cfg in front of two real replicas."""

import os
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from edge0_client import Client
from edge0_client import edge0_pb2 as pb
from tests.support.scripted_model import PLAIN_TEMPLATE, scripted_model
from tests.support.serving import ServerProcess, wait_until

pytestmark = pytest.mark.system

CONFIGURATION = Path(__file__).parents[2] / "docker" / "haproxy.cfg"


class Cluster:
    def __init__(self, folder, stack):
        model = scripted_model(
            folder / "echo.gguf", ["on", " and "], template=PLAIN_TEMPLATE, context=2**18, loop=True
        )
        arguments = ("--model", model, "--context", 2**18, "--drain-timeout", 60)
        self.replicas = [stack.enter_context(ServerProcess(*arguments)) for _ in range(2)]
        self.direct = [stack.enter_context(Client(each.address)) for each in self.replicas]
        self.log = folder / "haproxy.log"
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        addresses = {
            "PROXY_LISTEN": f"fd@{listener.fileno()}",
            "FIRST_REPLICA": self.replicas[0].address,
            "SECOND_REPLICA": self.replicas[1].address,
        }
        proxy = subprocess.Popen(
            ["haproxy", "-db", "-f", CONFIGURATION],
            env=os.environ | addresses,
            pass_fds=[listener.fileno()],
            stdout=stack.enter_context(self.log.open("w")),
        )
        stack.enter_context(proxy)
        stack.callback(proxy.kill)
        self.client = stack.enter_context(Client("{}:{}".format(*listener.getsockname())))

    def turns(self):
        return [replica.status().totals.turns for replica in self.direct]

    def chat_on(self, replica, **options):
        """A conversation whose first turn went to this replica."""
        for _ in range(64):
            before = self.turns()[replica]
            chat = self.client.chat(**options)
            first = chat.send(f"Hello, replica {replica}.", max_tokens=2)
            if self.turns()[replica] > before:
                return chat, first
            chat.close()
        pytest.fail("no conversation reached the replica")


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:
        yield Cluster(tmp_path, stack)


def test_conversations_stay_on_their_replica_and_reuse_their_prefix(cluster):
    for replica in (0, 1):
        chat, previous = cluster.chat_on(replica)
        expected = cluster.turns()
        for _ in range(4):
            result = chat.send("More.", max_tokens=2)
            assert result.reused_tokens >= previous.input_tokens
            previous = result
        expected[replica] += 4
        assert cluster.turns() == expected


def test_cancel_reaches_the_replica_that_runs_the_turn(cluster):
    for replica in (0, 1):
        chat, _ = cluster.chat_on(replica)
        for _ in range(2):  # round robin would miss one of them
            with chat.stream("Go on.") as turn:
                next(iter(turn))
                turn.cancel()
                result = turn.finish()
            assert result.stop_reason == pb.STOP_REASON_CANCELLED
            # After a Cancel that missed, the client closes the call, and gets no counts.
            assert result.generated_tokens > 0


@pytest.mark.parametrize("session", [False, True])
def test_a_conversation_goes_on_after_its_replica_is_killed(cluster, session):
    chat, first = cluster.chat_on(0, session=session)
    before = cluster.turns()[1]
    cluster.replicas[0].process.kill()
    cluster.replicas[0].process.wait()

    result = chat.send("Still there?", max_tokens=2)

    assert result.text == "on and "
    assert result.input_tokens > first.input_tokens
    assert cluster.direct[1].status().totals.turns == before + 1


def test_a_draining_replica_fails_its_health_check_and_keeps_its_turn(cluster):
    chat, _ = cluster.chat_on(0)
    with chat.stream("Go on.") as turn:
        next(iter(turn))
        cluster.replicas[0].process.terminate()
        wait_until(lambda: "first is DOWN, reason: Layer7" in cluster.log.read_text())
        assert cluster.direct[0].progress().running == 1
    assert cluster.replicas[0].process.wait() == 0
    assert "second is DOWN" not in cluster.log.read_text()
