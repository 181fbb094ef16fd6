"""The commands on a pseudo-terminal."""

import os
import pty
import signal
import subprocess
from contextlib import contextmanager

import pytest

from edge0.cli.terminal import DIM, NORMAL
from tests.support.scripted_model import scripted_model
from tests.support.serving import EDGE0


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor = descriptor
        self.process = process
        self.unread = b""

    def type(self, keys):
        os.write(self.descriptor, keys.encode())

    def read_past(self, text):
        while text.encode() not in self.unread:
            self.unread += os.read(self.descriptor, 1 << 16)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()


@contextmanager
def terminal(*arguments):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [EDGE0, *map(str, arguments)],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm", "NO_COLOR": "", "EDGE0_THREADS": "1"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a CI job may ignore it
    )
    os.close(theirs)
    try:
        yield Terminal(ours, process)
    finally:
        process.terminate()  # so that it removes its socket
        os.close(ours)
        process.wait()


@pytest.fixture
def endless_model(tmp_path):
    return scripted_model(tmp_path / "endless.gguf", ["tick", " "], loop=True, context=200_000)


def test_chat_shows_progress_dims_reasoning_and_recalls_lines(model):
    with terminal("chat", "--model", model, "--thinking", "--prefill-chunk", 16) as screen:
        screen.read_past("> ")
        screen.type("a question that takes a few chunks\r")
        shown = screen.read_past("tokens/s")
        assert "reading [" in shown
        assert f"{DIM}Hmm{NORMAL}" in shown
        assert "[red]Hi␛[2J!" in shown
        screen.read_past("> ")
        screen.type("\x10")  # Ctrl-P
        screen.read_past("a few chunks")
        screen.type("\x15\x04")  # Ctrl-U, Ctrl-D
        assert screen.process.wait() == 0


def test_ctrl_c_stops_an_answer_and_the_chat_goes_on(endless_model):
    with terminal("chat", "--model", endless_model) as screen:
        for _ in range(2):
            screen.read_past("> ")
            screen.type("go\r")
            screen.read_past("tick")
            screen.process.send_signal(signal.SIGINT)
        assert "Traceback" not in screen.read_past("> ")


def test_ctrl_c_ends_run(endless_model):
    with terminal("run", "go", "--model", endless_model) as screen:
        screen.read_past("tick")
        screen.process.send_signal(signal.SIGINT)
        screen.read_past("\n")
        assert screen.process.wait() == 130


def test_a_batch_shows_its_progress(server, tmp_path):
    (tmp_path / "batch").write_text('"one"\n"two"\n')
    with terminal("run", "--batch", tmp_path / "batch", "--server", server) as screen:
        assert "] 1/2" in screen.read_past("2 answered")


def test_ctrl_c_ends_a_batch(endless_model, tmp_path):
    (tmp_path / "batch").write_text('{"prompt": "go", "max_tokens": 1}\n' + '"go"\n' * 9)
    with terminal("run", "--batch", tmp_path / "batch", "--model", endless_model) as screen:
        screen.read_past("] 1/10")
        screen.process.send_signal(signal.SIGINT)
        assert screen.process.wait() == 130


def test_watch_follows_the_server(edge0, server):
    with terminal("status", "--watch", "--server", server) as screen:
        screen.read_past("0 run")
        edge0("run", "Hi", "--server", server)
        assert "\x1b[2K" in screen.read_past("1 run")  # redrawn in place
