"""Real servers for tests, on free loopback ports."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import fields
from functools import cached_property
from pathlib import Path

EDGE0 = str(Path(sys.executable).with_name("edge0"))
WITH_HTTP = ("--http-listen", "127.0.0.1:0")


@contextmanager
def serve(*models, **settings):
    """A server in this process, which can hold one at a time.

    `settings` are fields of ServerOptions, RuntimeOptions or LoadOverrides.
    """
    from edge0.engine import LoadOverrides, RuntimeOptions
    from edge0.server import ServerOptions, serving

    def take(kind):
        return {f.name: settings.pop(f.name) for f in fields(kind) if f.name in settings}

    # `edge0 serve` reads the same variable, so it moves all the servers of a test run.
    settings.setdefault("devices", (os.environ.get("EDGE0_DEVICE", "CPU"),))
    settings = {"listen": "127.0.0.1:0", "threads": 1, "drain_timeout": 0} | settings
    runtime = RuntimeOptions(
        **{"load_defaults": LoadOverrides(**take(LoadOverrides))} | take(RuntimeOptions)
    )
    with serving(
        ServerOptions(models=list(map(str, models)), runtime=runtime, **settings)
    ) as server:
        yield server


class ServerProcess:
    """`edge0 serve ARGUMENTS` as a child. A `with` block waits until it is ready, and ends it."""

    def __init__(self, *arguments, launcher=(), env=None):
        self._stderr = tempfile.NamedTemporaryFile()  # noqa: SIM115 (closed with this object)
        defaults = ("--listen", "127.0.0.1:0", "--threads", "1")  # later arguments win
        command = [*launcher, EDGE0, "serve", *defaults, *map(str, arguments)]
        self.process = subprocess.Popen(command, stderr=self._stderr, env=env)

    def __enter__(self):
        try:
            self.wait_for("ready")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @cached_property
    def address(self):
        return self.wait_for("listening")["address"]

    @cached_property
    def http_address(self):
        return self.wait_for("listening")["http"]

    def stderr(self):
        return Path(self._stderr.name).read_text()

    def log(self):
        """The structured lines so far."""
        lines = self.stderr().splitlines()
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]

    def wait_for(self, message):
        def find():
            ended = self.process.poll() is not None
            found = next((line for line in self.log() if line["message"] == message), None)
            assert found or not ended, f"the server ended before {message!r}:\n{self.stderr()}"
            return found

        return wait_until(find)


def wait_until(condition, timeout=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value
