import re
from dataclasses import fields
from pathlib import Path

import pytest
import typer

from edge0.cli import app
from edge0.cli.options import parse_size
from edge0.cli.reading import read_key, read_lines, read_text
from edge0.cli.terminal import plain
from edge0.engine import GenerationOverrides, RuntimeOptions
from edge0.engine.settings.declare import declared
from edge0.errors import InvalidArgumentError
from edge0.server import ServerOptions


@pytest.mark.parametrize(
    ("text", "count"),
    [("600MiB", 600 << 20), ("2GB", 2 * 10**9), ("1.5 gib", 3 << 29), ("4096", 4096), ("7B", 7)],
)
def test_sizes(text, count):
    assert parse_size(text) == count


@pytest.mark.parametrize("text", ["", "-1", "1e9", "MiB", "2 XB", "nan", "1,5GB"])
def test_what_is_not_a_size(text):
    with pytest.raises(typer.BadParameter):
        parse_size(text)


@pytest.mark.parametrize(
    "saved",
    [
        b" a\n\nb",
        b"\xef\xbb\xbf a\r\n\r\nb\r\n",
        b" a\n\nb\n\n",
        b" a\r\rb\r",
        "\ufeff a\r\n\r\nb\r\n".encode("utf-16-le"),
        "\ufeff a\n\nb".encode("utf-16-be"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "prompt").write_bytes(saved)
    assert read_text(tmp_path / "prompt") == " a\n\nb"
    assert list(read_lines(tmp_path / "prompt"))[:3] == [" a", "", "b"]


def test_noise_costs_only_its_own_bytes(tmp_path):
    (tmp_path / "log").write_bytes(b"boot \xfe\x80 caf\xc3\xa9 \xc3")
    assert read_text(tmp_path / "log") == "boot \ufffd\ufffd café \ufffd"


def test_a_file_without_an_end_is_refused():
    with pytest.raises(InvalidArgumentError, match="shorten it"):
        read_text(Path("/dev/zero"))


@pytest.mark.parametrize("saved", [b"\n", b"two\nlines", "clé".encode(), b"k\xffey"])
def test_what_is_not_a_key(tmp_path, saved):
    (tmp_path / "secret").write_bytes(saved)
    with pytest.raises(InvalidArgumentError, match="secret"):
        read_key(tmp_path / "secret")


def test_only_tabs_and_newlines_survive_among_control_characters():
    assert {c for c in plain("".join(map(chr, range(0xA0)))) if not c.isprintable()} == {"\t", "\n"}


def options_of(command):
    return {each.name: each for each in typer.main.get_command(app).commands[command].params}


def test_run_has_every_generation_setting():
    assert {field.name for field in fields(GenerationOverrides)} <= options_of("run").keys()


def test_help_shows_the_defaults_that_apply():
    settings = declared(GenerationOverrides) | declared(RuntimeOptions)
    defaults = {name: entry.default for name, entry in settings.items()}
    defaults |= {field.name: field.default for field in fields(ServerOptions)}
    options = options_of("run") | options_of("serve")
    numbers = {name: value for name, value in defaults.items() if type(value) in (int, float)}
    for name, value in numbers.items():
        [shown] = re.findall(r"\[default: \D*(.+)]", options[name].help)
        assert (parse_size(shown) if name.endswith(("bytes", "size")) else float(shown)) == value, (
            name
        )
