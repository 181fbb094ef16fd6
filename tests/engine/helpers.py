"""Short ways to ask for turns, and to hold one still."""

import random
import threading
import time
from concurrent.futures import Future

import edge0
from edge0 import GenerationOverrides, OutputKind, Role, TextMessage

PATIENCE = 30  # seconds, only ever reached by a failing test


def user(text):
    return TextMessage(Role.USER, text)


def system(text):
    return TextMessage(Role.SYSTEM, text)


def assistant(text):
    return TextMessage(Role.ASSISTANT, text)


def reply(result):
    return TextMessage(Role.ASSISTANT, result.text, result.reasoning, result.tool_calls)


def digits(seed, count):
    """A token each."""
    return "".join(random.Random(seed).choices("0123456789", k=count))


HELLO = [user("Hello")]


def fixed(max_tokens=8, **settings):
    """Exactly `max_tokens` tokens, the same every time, each with an event."""
    defaults = {"seed": 1, "logprobs": True, "ignore_end_of_generation": True}
    return GenerationOverrides(max_tokens=max_tokens, **defaults | settings)


def letters(max_tokens=8, **settings):
    """Like `fixed`, in capitals, which the tiny tokenizer reads back as the same tokens."""
    return fixed(max_tokens, regex="[A-Z]{200}", **settings)


def trace(target, messages, overrides, receiver=None, **options):
    """The result, and each generated token with its logprob."""
    tokens = []

    def receive(event):
        if event.kind is OutputKind.TOKEN_LOGPROB:
            tokens.append((event.logprob.token, event.logprob.logprob))
        if receiver:
            receiver(event)

    return target.generate(messages, overrides, receiver=receive, **options), tokens


def in_thread(function, *arguments, **options):
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments, **options))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def queued(runtime, function, *arguments, **options):
    """Starts a turn with `wait`, and returns once it is in the queue."""
    before = runtime.progress().waiting
    future = in_thread(function, *arguments, wait=True, **options)
    eventually(lambda: runtime.progress().waiting > before)
    return future


def used(runtime, purpose=None):
    ledger = runtime.memory_snapshot().ledger
    sizes = {usage.purpose: usage.current_bytes for usage in ledger.by_purpose}
    return sizes[purpose] if purpose else ledger.current_bytes


class HeldTurn:
    """A turn on another thread that stands in its receiver, after one token, until `finish`."""

    def __init__(self, target, messages=HELLO, overrides=None, **options):
        self.token = options.pop("cancel_token", None) or edge0.CancelToken()
        self._holding, self._free = threading.Event(), threading.Event()
        options |= {"receiver": self._receive, "cancel_token": self.token}
        self._future = in_thread(trace, target, messages, overrides or fixed(), **options)
        eventually(lambda: self._holding.is_set() or self._future.done())
        assert self._holding.is_set(), self._future.result()

    def _receive(self, event):
        self._holding.set()
        assert self._free.wait(PATIENCE)

    def finish(self):
        self._free.set()
        result, self.tokens = self._future.result(PATIENCE)
        return result
