"""The disk cache under processes that share it, die or cannot write. c/test_cache.c has its finer points."""

import os
import signal
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from processes import LAUNCH, TESTS, assert_quiet, heddle_command, on_this_backend


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "made/for/heddle"


def launch(cache):
    assert_quiet(on_this_backend(LAUNCH, HEDDLE_CACHE_DIR=cache, HEDDLE_CHECK_CUDA=0))


def entries(cache):
    return {path: path.read_bytes() for path in cache.glob("*/*")}


def command(cache, *words, **variables):
    return on_this_backend(heddle_command(*words), HEDDLE_CACHE_DIR=cache, **variables)


def test_eight_processes_share_a_new_cache_and_it_is_private(cache):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(launch, [cache] * 8))
    (entry,) = entries(cache)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (cache, entry.parent, entry)] == [
        0o700,
        0o700,
        0o600,
    ]


def test_an_edit_to_a_callee_in_another_file_is_seen(cache, tmp_path):
    for value in (4, 16):
        (tmp_path / "edited.py").write_text(f"def value(): return {value}")
        program = f"""
import sys; sys.path.append({str(tmp_path)!r})
import numpy as np, edited
from heddle import cuda
out = np.zeros(1)
cuda.jit(lambda a: a.fill(edited.value()), cache=True)[1, 1](out)
assert out[0] == {value}
"""
        assert_quiet(on_this_backend(program, HEDDLE_CACHE_DIR=cache, HEDDLE_CHECK_CUDA=0))
    assert len(entries(cache)) == 2


@pytest.mark.cpu_only
@pytest.mark.needs_nvrtc
def test_a_source_that_passed_the_check_for_a_gpu_is_not_compiled_again(cache):
    program = LAUNCH + "\nprint('libnvrtc' in open('/proc/self/maps').read())"
    results = [on_this_backend(program, HEDDLE_CACHE_DIR=cache, HEDDLE_CHECK_CUDA=1) for _ in range(2)]
    assert [result.stdout.split() for result in results] == [["True"], ["False"]]


def test_a_damaged_entry_is_compiled_again(cache):
    launch(cache)
    ((entry, sound),) = entries(cache).items()
    for damaged in (sound[: len(sound) // 2], sound[:999] + bytes([sound[999] ^ 1]) + sound[1000:]):
        entry.write_bytes(damaged)
        launch(cache)
        assert entry.read_bytes() != damaged and len(entry.read_bytes()) == len(sound)


@pytest.fixture(scope="module")
def on_bad_disk(tmp_path_factory):
    library = tmp_path_factory.mktemp("disk") / "bad_disk.so"
    subprocess.run(["cc", "-shared", "-fPIC", TESTS / "c/bad_disk.c", "-o", library], check=True)
    preload = f"{os.environ.get('LD_PRELOAD', '')} {library}"
    return lambda cache, fault: on_this_backend(
        LAUNCH, HEDDLE_CACHE_DIR=cache, LD_PRELOAD=preload, BAD_DISK=fault
    )


@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_a_cache_that_cannot_be_written_costs_only_a_compile(on_bad_disk, cache, fault):
    assert_quiet(on_bad_disk(cache, fault))
    assert cache.exists() and not entries(cache)


def test_a_process_that_is_killed_as_it_writes_leaves_no_entry(on_bad_disk, cache):
    assert on_bad_disk(cache, "killed").returncode == -signal.SIGKILL
    (draft,) = entries(cache)
    assert draft.name.startswith("draft-") and draft.stat().st_size
    launch(cache)
    os.utime(draft, (0, 0))
    assert "1 entry" in command(cache, "cache").stdout
    assert not draft.exists()


def test_a_folder_that_others_can_write_is_not_used_and_the_command_says_so(cache):
    cache.mkdir(parents=True)
    cache.chmod(0o777)
    result = command(cache, "info")
    assert_quiet(result)
    assert "not used: it must be a folder of your own" in result.stdout and "compile and run" in result.stdout
    assert not any(cache.iterdir())


def test_a_folder_that_cannot_be_made_is_not_shown_as_empty(cache):
    assert "0 entries" in command(cache, "cache").stdout
    cache.parents[1].write_text("a file")
    assert "not used: it cannot be made" in command(cache, "cache").stdout


@pytest.mark.parametrize(("mode", "size"), [(0o777, 1), (0o700, 0)])
def test_clearing_fails_where_it_leaves_the_folder_alone(cache, mode, size):
    cache.mkdir(parents=True)
    cache.chmod(mode)
    result = command(cache, "cache", "clear", HEDDLE_CACHE_SIZE=size)
    assert result.returncode == 1 and "not cleared" in result.stdout


def test_the_command_ends_quietly_when_nobody_reads_on(cache):
    closing = "reader, writer = os.pipe()\nos.dup2(writer, 1)\nos.close(reader)\n"
    result = on_this_backend(closing + heddle_command("cache"), HEDDLE_CACHE_DIR=cache)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, "")


def test_clearing_removes_only_entries(cache):
    launch(cache)
    (cache / "notes.txt").write_text("mine")
    assert "0 entries, 0.0 of 7 MiB" in command(cache, "cache", "clear", HEDDLE_CACHE_SIZE=7).stdout
    assert not entries(cache) and (cache / "notes.txt").read_text() == "mine"
