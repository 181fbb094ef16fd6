"""The real SDKs, which here also check each reply against their types, and plain HTTP."""

import json
from contextlib import closing, contextmanager
from functools import cached_property
from http.client import HTTPConnection
from typing import NamedTuple

HI = [{"role": "user", "content": "Hi"}]
JSON = {"Content-Type": "application/json"}
CHAT = "/v1/chat/completions"
DEVICE = {"type": "object", "properties": {"device": {"type": "string"}}, "required": ["device"]}


class Answer(NamedTuple):
    status: int
    headers: dict
    data: bytes

    @property
    def json(self):
        return json.loads(self.data)

    @property
    def events(self):
        lines = self.data.decode().splitlines()
        return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]


class Clients:
    def __init__(self, address, key=None):
        self.address = str(address)
        self._key = key

    @cached_property
    def openai(self):
        import openai

        return self._sdk(openai.OpenAI, openai.DefaultHttpxClient, "/v1")

    @cached_property
    def lenient_openai(self):
        """For completions, whose types lack nulls that OpenAI itself sends."""
        import openai

        return self._sdk(openai.OpenAI, openai.DefaultHttpxClient, "/v1", strict=False)

    @cached_property
    def anthropic(self):
        import anthropic

        return self._sdk(anthropic.Anthropic, anthropic.DefaultHttpxClient, "")

    @contextmanager
    def sending(self, path, body=None, headers=JSON, method=None):
        """A connection whose request has been sent. Leaving the block closes it."""
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        with closing(HTTPConnection(self.address, timeout=100)) as connection:
            connection.request(method or ("GET" if body is None else "POST"), path, data, headers)
            yield connection

    def send(self, *arguments, **options):
        with self.sending(*arguments, **options) as connection:
            return answer_of(connection)

    def _sdk(self, kind, transport, path, strict=True):
        return kind(
            base_url=f"http://{self.address}{path}",
            api_key=self._key or "unused",
            max_retries=0,
            http_client=transport(trust_env=False, verify=False),  # loads no certificates
            _strict_response_validation=strict,
        )


def answer_of(connection):
    response = connection.getresponse()
    return Answer(response.status, dict(response.headers), response.read())
