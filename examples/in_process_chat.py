"""A chat with the engine in this process, from choosing a device to finishing the runtime.

python examples/in_process_chat.py [MODEL]

Ctrl-C stops an answer, `/new` starts another conversation, and Ctrl-D ends the chat.
"""

import signal
import sys

import edge0

MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"


def show(event: edge0.OutputEvent) -> None:
    stream = sys.stdout if event.kind is edge0.OutputKind.ANSWER else sys.stderr
    print(event.text, end="", file=stream, flush=True)


def answer(session: edge0.Session, messages: list[edge0.TextMessage]) -> edge0.GenerationResult:
    token = edge0.CancelToken()
    previous = signal.signal(signal.SIGINT, lambda *_: token.cancel())
    try:
        return session.generate(messages, receiver=show, cancel_token=token)
    finally:
        signal.signal(signal.SIGINT, previous)


def chat(session: edge0.Session) -> None:
    messages: list[edge0.TextMessage] = []
    for line in filter(None, map(str.strip, sys.stdin)):
        if line == "/new":
            session.reset()
            messages.clear()
            continue
        question = edge0.TextMessage(edge0.Role.USER, line)
        try:
            result = answer(session, [*messages, question])
        except edge0.CapacityExceededError as error:
            print(f"{error}; /new starts over", file=sys.stderr)
            continue
        if result.error:
            raise result.error
        # The reply goes back as it was returned, so that the next turn reuses its state.
        messages += question, edge0.TextMessage(edge0.Role.ASSISTANT, result.text, result.reasoning)
        print(f"\n[{result.stop_reason}; reused {result.reused_tokens} of {result.input_tokens}]")


def main(source: str = MODEL) -> None:
    cpu = next(device for device in edge0.query_capabilities().devices if device.backend == "cpu")
    with edge0.Runtime(edge0.RuntimeOptions(devices=[cpu.name])) as runtime:
        plan = runtime.resolve_load_configuration(source)
        with (
            runtime.load_model(source, plan.configuration) as model,
            model.create_session(edge0.GenerationOverrides(max_tokens=1024)) as session,
        ):
            mebibytes = runtime.memory_snapshot().ledger.current_bytes >> 20
            print(f"{model.name}: {model.describe().context} tokens of context, {mebibytes} MiB")
            chat(session)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:2])
    except edge0.Edge0Error as error:
        sys.exit(str(error))
