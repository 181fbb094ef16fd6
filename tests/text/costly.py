"""Tools and constraints that cost much memory. As a program, it measures one of them."""

import gc
import json
import random
import re
import string
import sys
from pathlib import Path

from edge0.errors import InvalidArgumentError
from edge0.heap import return_freed_heap
from edge0.text import ChatInput, OutputRules, Prompt, Tool
from edge0.text.parser import Thinking
from edge0.text.tools import Toolset
from tests.text.babble import allowed
from tests.text.toy import Toy

chance = random.Random(0)


def word(length):
    return "".join(chance.choices(string.ascii_lowercase, k=length))


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def schema(**keywords):
    return {"json_schema": compact(keywords)}


def tools(**keywords):
    return {"tools": [Tool(f"f{at}", "", compact(keywords)) for at in range(128)]}


def strings(count, **more):
    return {f"p{at}": {"type": "string", **more} for at in range(count)}


def chain(length, link, last=True):
    links = {str(at): link({"$ref": f"#/$defs/{at + 1}"}) for at in range(length)}
    return schema(**{"$defs": links | {str(length): last}, "$ref": "#/$defs/0"})


def options(count, option):
    return schema(anyOf=[option(at) for at in range(count)])


def under_long_keys(inner):
    for _ in range(28):
        inner = {"properties": {"k" * 2000: inner}}
    return schema(**inner)


def repeats(count):
    rules = " ".join(f"a{{{9_999_999 - at},{16_000_000 + at}}}" for at in range(count))
    return {"grammar": f'start: {rules}\na: "x"'}


def doubling(levels):
    rules = "".join(f"A{at}: A{at + 1} A{at + 1}\n" for at in range(levels))
    return {"grammar": f'start: A0\n{rules}A{levels}: "ab"'}


ACCEPTED = {
    "117 kB enum": lambda: schema(enum=[word(9) for _ in range(9800)]),
    "enum of numbers": lambda: schema(enum=list(range(18_000))),
    "128 tools": lambda: tools(properties=strings(60, description="What it is for. " * 12)),
    "2,500 keys": lambda: schema(properties=strings(2500), required=list(strings(2500))),
    "5,000 keys": lambda: schema(properties=strings(5000)),
    "long tuple": lambda: schema(type="array", prefixItems=[{"type": "null"}] * 8000),
    "tuple": lambda: schema(type="array", prefixItems=[{"type": "null"}] * 2500),
    "nested arrays": lambda: chain(1900, lambda link: {"items": link}),
    "large counts": lambda: options(2000, lambda at: {"type": "array", "minItems": 9**7 - at}),
    "large pattern": lambda: schema(type="string", pattern=r"^\p{L}{1,150}$"),
    "long regex": lambda: {"regex": "(?i)" + word(27_000)},
    "long GBNF": lambda: {"grammar": "root ::= " + "a " * 16_000 + '\na ::= "x"'},
}
REFUSED = {
    "tools of many keys": lambda: tools(properties=strings(650)),
    "tools of nested lists": lambda: tools(default=[[[[[[[[]]]]]]]] * 1000),
    "many subschemas": lambda: options(43_000, lambda _: {}),
    "long paths": lambda: under_long_keys({"anyOf": [{"type": "null"}] * 4000}),
    "long addresses": lambda: schema(
        **{"$id": f"urn:/{'x' * 50_000}/"}, anyOf=[{"$id": str(at)} for at in range(4000)]
    ),
    "references to a wide object": lambda: schema(
        definitions={"a": {"properties": strings(2000)}}, anyOf=[{"$ref": "#/definitions/a"}] * 2500
    ),
    "unevaluated": lambda: chain(600, lambda to: {"allOf": [to], "unevaluatedProperties": False}),
    "large patterns": lambda: options(4, lambda at: {"pattern": rf"\p{{L}}{{{100 + at}}}"}),
    "long pattern": lambda: schema(pattern=r"\p{L}" * 20_000),
    "longer regex": lambda: {"regex": "." * 130_000},
    "Unicode classes": lambda: {"regex": r"\w" * 4000},
    "many lexemes": lambda: {
        "grammar": "start: " + "|".join(f'"{word(5)}"' for _ in range(16_000))
    },
    "repetitions": lambda: repeats(450),
    "doubling terminals": lambda: doubling(24),
    "longer GBNF": lambda: {"grammar": "root ::= " + "a " * 65_000 + '\na ::= "x"'},
    "substrings": lambda: {"grammar": f'start: %regex {{"substring_chars": "{word(130_000)}"}}'},
    "large step": lambda: {"grammar": 'start: %json {"type": "integer", "multipleOf": 9999991}'},
}
GROWING = {
    "counted letters": lambda: {"regex": r"\w{50000}"},
    "wide rows": lambda: {
        "grammar": 'start: s* "."\nW: /[a-z] /\ns: W | '
        + "|".join(f'W "é{at}"' for at in range(4000))
    },
}


def begin(toy, tools=(), **rules):
    toolset = Toolset.from_input(ChatInput(tools=tools))
    toolset.definitions  # noqa: B018 - as for a template
    return toy.chat.reply(Prompt("", [0], [], Thinking.OFF, toolset), OutputRules(**rules))


def write(toy, reply, count):
    """Letters and spaces, for as long as they are allowed."""
    plain = {toy.ids[each.encode()] for each in string.ascii_lowercase + " "}
    for _ in range(count):
        reply.feed(chance.choice(sorted(plain.intersection(allowed(toy, reply)))))


def kilobytes(name):
    return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def measure(name, tokens):
    """The peak of resident memory in MiB, beyond the libraries' code, and the error if any."""
    toy, request, error = Toy("tagged"), (ACCEPTED | REFUSED | GROWING)[name](), ""
    begin(toy, **schema(pattern="a"))
    gc.disable()
    return_freed_heap()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = kilobytes("RssAnon")
    try:
        write(toy, begin(toy, **request), tokens)
    except InvalidArgumentError as refusal:
        error = str(refusal)
    return (kilobytes("VmHWM") - kilobytes("RssFile") - before) / 1024, error


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
