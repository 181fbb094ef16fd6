"""State in a folder: it outlives the runtime, and anything wrong with it costs only reuse."""

import errno
import os
import shutil
import stat
import threading
import time

import gguf
import pytest

import edge0
from edge0 import LoadOverrides
from edge0.engine.sessions.folder import SUBFOLDER, PageFolder
from edge0.engine.sessions.saved import DRAIN_SECONDS
from tests.assets.files import rewrite_gguf
from tests.engine.helpers import PATIENCE, digits, fixed, letters, reply, system, trace, user

ASKED = [system(digits("rules", 600)), user(digits("question", 300))]
HEADER = len("<assistant\n")  # in tokens


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "state" / SUBFOLDER


@pytest.fixture
def restart(open_runtime, tiny_model, folder):
    """Ends the runtime, which finishes its writing, and loads a model in a new one."""

    def start(path=None, loading=None, **options):
        runtime = open_runtime(state_dir=folder.parent, **options)
        return runtime.load_model(path or tiny_model("llama"), loading)

    return start


@pytest.mark.parametrize("kernels", ["auto", "ggml"])
@pytest.mark.parametrize("family", ["llama", "mistral", "qwen35"])
def test_a_prompt_its_conversation_and_its_system_prompt_outlive_a_restart(
    restart, tiny_model, family, kernels
):
    loading = tiny_model(family), LoadOverrides(model_options={"kernels": kernels})
    first = restart(*loading).generate(ASKED, letters())
    for messages, known in (
        (ASKED, first.input_tokens - HEADER),
        ([*ASKED, reply(first), user("More")], first.input_tokens + 7),
        ([ASKED[0], user("Another")], 600),
    ):
        model = restart(*loading)
        result, tokens = trace(model, messages, fixed(temperature=0))
        assert result.reused_tokens >= known
        cold = trace(model, messages, fixed(temperature=0, reuse=False))[1]
        if kernels == "auto":
            assert tokens == cold
        else:
            assert dict(tokens) == pytest.approx(dict(cold), abs=0.05)


def test_a_prefix_outlives_eviction(restart, open_runtime, tiny_model, folder):
    loading = LoadOverrides(context=1024)
    runtime = open_runtime(state_dir=folder.parent)
    budget = runtime.resolve_load_configuration(tiny_model("llama"), loading).needed_bytes
    restart(loading=loading).generate(ASKED, fixed())
    model = restart(loading=loading, memory_budget_bytes=budget)
    for seed in range(3):
        assert model.generate(ASKED, fixed()).reused_tokens > 900
        model.generate([user(digits(seed, 1000))], fixed())
        assert model.create_session().count_tokens(ASKED).reused_tokens < 128


def test_nothing_is_written_by_default_and_files_are_private(restart, open_runtime, folder):
    assert open_runtime().configuration.state_dir is None
    previous = os.umask(0)
    try:
        restart().generate(ASKED, fixed())
        restart()
    finally:
        os.umask(previous)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, folder.parent)} == {0o700}
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}


def swap_two(paths):
    first, second = (path.read_bytes() for path in paths[:2])
    paths[0].write_bytes(second)
    paths[1].write_bytes(first)


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[100] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [
        lambda paths: flip_a_bit(paths[0]),
        lambda paths: os.truncate(paths[0], 1000),
        lambda paths: os.truncate(paths[0], 0),
        lambda paths: paths[0].write_bytes(paths[0].read_bytes() + b"\0"),
        lambda paths: paths[0].unlink(),
        swap_two,
        lambda paths: (paths[0].unlink(), os.mkfifo(paths[0])),
        lambda paths: (paths[0].unlink(), paths[0].mkdir()),
        lambda paths: (paths[0].unlink(), paths[0].symlink_to(paths[1])),
    ],
)
def test_a_damaged_page_is_never_used_and_is_written_again(restart, open_runtime, folder, damage):
    expected = trace(restart(), ASKED, fixed())[1]
    open_runtime()
    by_need = sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime_ns)
    damage(by_need[3:])
    result, tokens = trace(restart(), ASKED, fixed())
    assert tokens == expected
    assert result.reused_tokens < 900
    for _ in range(2):  # one turn finds one damaged page
        result, tokens = trace(restart(), ASKED, fixed())
    assert (tokens, result.reused_tokens > 900) == (expected, True)


def test_other_weights_and_other_arithmetic_find_nothing(
    restart, open_runtime, tiny_model, tmp_path
):
    path = shutil.copy(tiny_model("llama"), tmp_path)
    restart(path).generate(ASKED, fixed())
    ggml = restart(path, LoadOverrides(model_options={"kernels": "ggml"}))
    assert ggml.generate(ASKED, fixed()).reused_tokens == 0
    assert restart(path).generate(ASKED, fixed()).reused_tokens > 900

    open_runtime()
    before = os.stat(path)  # noqa: PTH116
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path, "r+").tensors}
    tensors["token_embd.weight"].data[20] += 1  # a digit's
    del tensors
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert restart(path).generate(ASKED, fixed()).reused_tokens == 0


def test_other_settings_beside_the_same_weights_find_nothing(restart, tiny_model, tmp_path):
    def split(name, window):
        changes = {"llama.attention.sliding_window": window}
        options = {"small_first_shard": True, "split_max_tensors": 999}
        (tmp_path / name).mkdir()
        return rewrite_gguf(tiny_model("mistral"), tmp_path / name / "m.gguf", changes, **options)[
            0
        ]

    first = split("first", 100)
    restart(first).generate(ASKED, fixed())
    assert restart(first).generate(ASKED, fixed()).reused_tokens
    shutil.copy(split("second", 80), first)
    assert restart(first).generate(ASKED, fixed()).reused_tokens == 0


def test_the_folder_keeps_to_its_size_and_to_the_latest_prefixes(restart, open_runtime, folder):
    (folder.parent).mkdir()
    (folder.parent / "notes.txt").write_text("the user's")
    limit, asked = 400_000, [[user(digits(seed, 500))] for seed in range(5)]
    for messages in asked:
        restart(state_dir_size=limit).generate(messages, fixed())
        open_runtime()
        assert 0 < sum(path.stat().st_size for path in folder.iterdir()) <= limit
    assert restart(state_dir_size=limit).generate(asked[-1], fixed()).reused_tokens > 500
    assert restart(state_dir_size=limit).generate(asked[0], fixed()).reused_tokens == 0
    restart(state_dir_size=100_000).generate(ASKED, fixed())
    assert restart(state_dir_size=100_000).generate(ASKED, fixed()).reused_tokens == 6 * 64
    assert (folder.parent / "notes.txt").exists()


def test_a_full_disk_costs_only_reuse_and_is_logged_once(restart, folder, monkeypatch, caplog):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("edge0.engine.sessions.folder._chunks", full)
    model = restart()
    for seed in range(3):
        assert model.generate([user(digits(seed, 200))], fixed()).generated_tokens == 8
    restart()
    assert not list(folder.iterdir())
    assert caplog.text.count("No space left") == 1


def test_storage_that_hangs_stalls_no_turn(restart, open_runtime, tiny_model, folder, monkeypatch):
    loading, free = LoadOverrides(context=512), threading.Event()
    runtime = open_runtime(state_dir=folder.parent)
    budget = runtime.resolve_load_configuration(tiny_model("llama"), loading).needed_bytes
    monkeypatch.setattr(PageFolder, "write", lambda *_: free.wait(2 * PATIENCE))
    model = restart(loading=loading, memory_budget_bytes=budget)
    for seed in range(3):
        result = model.generate([user(digits(seed, 480))], fixed(99))
        assert result.stop_reason is edge0.StopReason.CAPACITY
    started = time.monotonic()
    model.unload()
    assert time.monotonic() - started < DRAIN_SECONDS
    free.set()


def test_a_folder_that_cannot_be_private_is_refused(open_runtime, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / SUBFOLDER).symlink_to(tmp_path)
    for options in (
        {"state_dir": tmp_path / "file"},
        {"state_dir": tmp_path},
        {"state_dir_size": 9},
    ):
        with pytest.raises(edge0.InvalidArgumentError, match="state"):
            open_runtime(**options)
    open_runtime()
