"""What rendering and tokenizing take while they run, as docs/chat.md states it."""

import json
import subprocess
import sys

import pytest

from edge0.errors import InvalidArgumentError
from edge0.text.tokenizer import MOST_MARKUP_BYTES
from edge0.text.window_cache import CACHE_BYTES, WindowCache
from tests.text.toy import Toy

MIB = 1 << 20

# Prints the growth of the peak resident size. Runs of 16 "<" or "x" are one token, so 4 MiB fit.
SCRIPT = """
import ctypes, json, re, sys
from contextlib import suppress
from pathlib import Path
from edge0.errors import InvalidArgumentError
from edge0.text import Role, TextMessage, Tool, ToolCall
from tests.text.toy import TEMPLATES, Toy, user

def status(name):
    return int(re.search(name + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) << 10

runs = [letter * length for letter in "<x" for length in (1, 2, 4, 8)]
template = TEMPLATES["tagged"] + "{{ messages[-1].tool_calls | default('') | tojson }}"
toy = Toy(template, pre="qwen2", words=[run * 2 for run in runs], merges=[f"{r} {r}" for r in runs])
action, unit, end, size = json.loads(sys.argv[1])
text = unit * (size // len(unit.encode())) + end
message, tools = user(text), []
if action == "call":
    message = TextMessage(Role.ASSISTANT, tool_calls=[ToolCall("1", "f", '{"a":[%s]}' % text)])
if action == "tools":
    schema = '{"properties":{"a":{"default":[%s]}}}' % text
    message, tools = user("Hi"), [Tool(f"f{n}", "", schema) for n in range(4)]
toy.render(user("warm"))
ctypes.CDLL(None).malloc_trim(0)
Path("/proc/self/clear_refs").write_text("5")  # resets the peak
before = status("VmRSS")
with suppress(InvalidArgumentError):
    toy.tokenizer.encode(text) if action == "tokenize" else toy.render(message, tools=tools)
print(status("VmHWM") - before)
"""


def peak(action, unit, end, size):
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    case = json.dumps([action, unit, end, size])
    return int(subprocess.check_output([sys.executable, "-c", SCRIPT, case]))


@pytest.mark.parametrize("action", ["tokenize", "render"])
@pytest.mark.parametrize(
    ("unit", "end", "size"),
    [
        ("🦀", "", MIB // 4),  # the longest word
        ("\U0001d160", "", MIB // 4),  # which NFC triples
        ("1.", "", MIB - 100),  # a word and a token for each byte
        ("🦀", "", 4 * MIB),  # too many tokens
        ("<", "", 4 * MIB),  # doubled by escaping
        ("x", "🦀", 4 * MIB),  # Python takes four bytes for every character
        ("<", "🦀", 4 * MIB),  # both
        ("<", "🦀", MOST_MARKUP_BYTES // 8 - 100),  # the most of that which is rendered
    ],
    ids=ascii,
)
def test_any_text_takes_a_bounded_amount(action, unit, end, size):
    assert peak(action, unit, end, size) < min(40 * MIB, 8 * MIB + 48 * size)


@pytest.mark.parametrize("size", [MIB // 4, 4 * MIB])
@pytest.mark.parametrize("unit", ["[]", "[" * 60 + '"<"' + "]" * 60], ids=["wide", "deep"])
def test_so_do_the_arguments_of_calls(unit, size):
    assert peak("call", unit + ",", "0", size) < 40 * MIB


def test_text_that_python_would_hold_too_widely_is_refused():
    tokenizer = Toy(words=["xx", "xxxx"], merges=["x x", "xx xx"]).tokenizer
    assert len(tokenizer.encode("x" * 2_000_000)) == 500_000
    with pytest.raises(InvalidArgumentError, match="characters"):
        tokenizer.encode("x" * 2_000_000 + "🦀")


def test_the_parameters_of_tools_take_the_largest_multiple():
    assert peak("tools", "[" * 50 + "]" * 50 + ",", "0", 125_000) < 8 * MIB + 96 * 4 * 125_000


def test_tokenizers_do_not_get_each_others_cached_tokens():
    joins, plain = Toy(words=["hi"], merges=["h i"]).tokenizer, Toy().tokenizer
    assert [len(tokenizer.encode("hi")) for tokenizer in (joins, plain, joins)] == [1, 2, 1]


def test_the_cache_drops_the_least_recently_used_windows_to_stay_in_its_bytes():
    cache, keys = WindowCache(), [(bytes([number]) * 8192, False, None) for number in range(256)]
    for key in keys:
        cache.put(key, key[0])
        assert cache.get(keys[0]) == keys[0][0]
    kept = [key for key in keys if cache.get(key)]
    assert kept[1:] == keys[1 - len(kept) :]
    assert 0.9 * CACHE_BYTES < len(kept) * 2 * 8192 <= CACHE_BYTES
