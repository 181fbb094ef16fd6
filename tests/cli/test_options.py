import pytest
import typer

from edge0.cli.options import parse_size, read_key, read_text
from edge0.cli.terminal import plain
from edge0.errors import InvalidArgumentError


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


@pytest.mark.parametrize("saved", [b" a\n\nb", b"\xef\xbb\xbf a\r\n\r\nb\r\n", b" a\n\nb\n\n"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "prompt").write_bytes(saved)
    assert read_text(tmp_path / "prompt") == " a\n\nb"


@pytest.mark.parametrize("saved", [b"\n", b"two\nlines", "clé".encode(), "key".encode("utf-16")])
def test_what_is_not_a_key(tmp_path, saved):
    (tmp_path / "secret").write_bytes(saved)
    with pytest.raises(InvalidArgumentError, match="secret"):
        read_key(tmp_path / "secret")


def test_only_tabs_and_newlines_survive_among_control_characters():
    assert {c for c in plain("".join(map(chr, range(0xA0)))) if not c.isprintable()} == {"\t", "\n"}
