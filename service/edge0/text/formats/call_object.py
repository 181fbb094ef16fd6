"""`{"name": ..., "arguments": ...}`, which three formats share."""

from edge0.text.calls import Calls, read_value
from edge0.text.constraints.grammar import Grammar, either
from edge0.text.constraints.json_rules import BRACES, COLON, COMMA, JsonRules, key
from edge0.text.formats.base import Escape, Tools
from edge0.text.messages import ToolCall
from edge0.text.stream import MalformedError, Markers, Reading, Stream

_ARGUMENT_KEYS = ("arguments", "parameters")
_WORD_END = Markers(('"', "<", "\n"))  # so that a broken call cannot swallow a tag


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


def write_call_object(call: ToolCall, escape: Escape, word: str = "arguments") -> str:
    return escape(f'{{"name": "{call.name}", "{word}": {call.arguments_json or "{}"}}}')


def constrain_call_object(grammar: Grammar, tools: Tools) -> str:
    """The name comes first, since it decides what the arguments may be."""
    by_outline: dict[int, str] = {}
    calls = []
    for name, outline in tools.items():
        if id(outline) not in by_outline:
            by_outline[id(outline)] = grammar.rule(JsonRules(grammar, outline).root())
        arguments = f"{either(map(key, _ARGUMENT_KEYS))} {COLON} {by_outline[id(outline)]}"
        calls.append(f"{key(name)} {COMMA} {arguments}")
    kind = f"({key('type')} {COLON} {key('function')} {COMMA})?"
    return grammar.rule(
        f"{BRACES.opening} {kind} {key('name')} {COLON} {either(calls)} {BRACES.closing}"
    )


def _read_word(stream: Stream) -> Reading[str]:
    yield from stream.expect('"')
    parts: list[str] = []
    if (yield from stream.until(_WORD_END, parts.append)) != '"':
        raise MalformedError
    return str(read_value(f'"{"".join(parts)}"'))
