"""`{"name": ..., "arguments": ...}`, which several formats share."""

from edge0.text.calls import Calls, read_value
from edge0.text.constraints.grammar import Grammar, either
from edge0.text.constraints.json_rules import BRACES, COLON, COMMA, JsonRules, key
from edge0.text.formats.base import Escape, Tools, argument_rules
from edge0.text.messages import ToolCall
from edge0.text.stream import MalformedError, Reading, Stream

_ARGUMENT_KEYS = ("arguments", "parameters")


def read_call_object(stream: Stream, calls: Calls) -> Reading[str]:
    """Reads `{"name": ..., "arguments": ...}` in either order, and returns the name.

    The call begins only once both keys are seen, so other JSON with a name sends no event.
    """
    name, has_arguments = None, False
    yield from stream.expect("{")
    while True:
        word = yield from _read_word(stream)
        yield from stream.expect(":")
        if word == "name" and name is None:
            name = yield from _read_word(stream)
            calls.expect(name)
            if has_arguments:
                calls.begin(name)
        elif word in _ARGUMENT_KEYS and not has_arguments:
            has_arguments = True
            if name is not None:
                calls.begin(name)
            yield from stream.skip()
            yield from stream.json(calls.arguments)
        elif word in ("type", "id"):
            yield from _read_word(stream)
        else:
            raise MalformedError
        if (yield from stream.expect(",", "}")) == "}":
            break
    if name is None:
        raise MalformedError
    return name


def read_whole_call(stream: Stream, calls: Calls) -> Reading[None]:
    """Where a tag has announced it, a call may leave out its arguments."""
    name = yield from read_call_object(stream, calls)
    if not calls.open:
        calls.begin(name)


def write_call_object(call: ToolCall, escape: Escape, word: str = "arguments") -> str:
    return escape(f'{{"name": "{call.name}", "{word}": {call.arguments_json or "{}"}}}')


def constrain_call_object(grammar: Grammar, tools: Tools) -> str:
    """The name comes first, since it decides what the arguments may be."""
    rules = argument_rules(grammar, tools, lambda outline: JsonRules(grammar, outline).root())
    arguments = f"{either(map(key, _ARGUMENT_KEYS))} {COLON}"
    calls = (f"{key(name)} {COMMA} {arguments} {rule}" for name, rule in rules.items())
    kind = f"({key('type')} {COLON} {key('function')} {COMMA})?"
    return grammar.rule(
        f"{BRACES.opening} {kind} {key('name')} {COLON} {either(calls)} {BRACES.closing}"
    )


def _read_word(stream: Stream) -> Reading[str]:
    yield from stream.expect('"')
    word = yield from stream.text_before('"', "<", "\n")  # so that a broken call swallows no tag
    return str(read_value(f'"{word}"'))
