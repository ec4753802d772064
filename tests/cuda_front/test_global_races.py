"""Races in global memory, in checked kernels. One kernel holds many cases, to save cc runs."""

import inspect
import os
import pickle
import re
from collections import Counter, namedtuple

import numpy as np
import pytest

import heddle.warp as wp
from heddle import cuda, int32, uint8
from processes import assert_quiet, on_this_backend

checked = cuda.jit(check=True)
Grid = namedtuple("Grid", "cells")
ACCESS = re.compile(r"  thread \((\d+), \d+, \d+\) of block \((\d+), \d+, \d+\) (.*) it: .*, line (\d+), in")


def race_of(launch, *args):
    """The element that the report names, and for each access the block, the thread, the verb and the line."""
    with pytest.raises(RuntimeError) as caught:
        launch(*args)
    first, rest = str(caught.value).split("\n", 1)
    title, element = first.split(" two accesses to ")
    assert title == "a race in global memory: no barrier orders"
    return element, [(int(b), int(t), verb, int(line)) for t, b, verb, line in ACCESS.findall(rest)]


def marked_lines(function, mark):
    """The numbers of the lines that end with the comment `mark`."""
    lines, first = inspect.getsourcelines(getattr(function, "py_func", function))
    return {at for at, text in enumerate(lines, first) if text.rstrip().endswith(f"# {mark}")}


def ints(*shape):
    return cuda.to_device(np.zeros(shape, np.int32))


@pytest.mark.cpu_only
def test_the_report_says_everything():
    @checked
    def subtract(w):
        first = w[0]  # read
        w[cuda.threadIdx.x] -= first  # write

    with pytest.raises(RuntimeError) as caught:
        subtract[1, 32](np.arange(5.0, 37))
    (read,), (write,) = (marked_lines(subtract, mark) for mark in ("read", "write"))
    assert str(caught.value).splitlines() == [
        "a race in global memory: no barrier orders two accesses to w[0]",
        f'  thread (0, 0, 0) of block (0, 0, 0) writes it: File "{__file__}", line {write}, in subtract',
        f'  thread (1, 0, 0) of block (0, 0, 0) reads it: File "{__file__}", line {read}, in subtract',
        '  hint: if the race is deliberate, set check or HEDDLE_CHECK to "allow-global-races"',
        "  in block (0, 0, 0), thread (1, 0, 0)",
    ]


@checked
def pair(case, one, other, a, grid, out):
    """Only the threads `one` and `other` do anything."""
    i = cuda.grid(1)
    if i == one:
        if case == 0:
            out[0] = a[1, 2]  # 0
        elif case == 1:
            a[1, 2] = 1  # 1
        elif case in (2, 3):
            cuda.atomic.add(a, (1, 2), 1)  # 2
        elif case == 4:
            a[1, :] = 1  # 4
        elif case == 5:
            a[1].view(uint8)[9] = 1  # 5
        elif case == 6:
            (a.T[2] if i < 999 else grid.cells)[1] = 1  # 6
        elif case == 7:
            grid.cells[3] = 1  # 7
        elif case == 8:  # storing the same value does not excuse a read before it
            out[0] = a[1, 2]
            a[1, 2] = 2
        elif case == 9:  # nor a different value before it
            a[1, 2] = 1
            a[1, 2] = 2
        elif case == 10:  # a counter orders nothing
            a[1, 2] = 1  # 10
            out[0] = cuda.atomic.add(grid.cells, 0, 1)
    elif i == other:
        if case in (0, 1, 2, 5, 6, 8, 9):
            a[1, 2] = 2  # store
        elif case == 3:
            out[1] = a[1, 2]  # load
        elif case == 4:
            out[1] = a[:, 2].sum()  # sum
        elif case == 7:
            grid.cells[-1] = 2  # cells
        elif case == 10:
            out[1] = cuda.atomic.add(grid.cells, 0, 1)
            out[1] = a[1, 2]  # counted


PAIRS = [(0, "store"), (1, "store"), (2, "store"), (2, "load"), (4, "sum"), (5, "store"), (6, "store")]
PAIRS += [(7, "cells"), None, None, (10, "counted")]


@pytest.mark.cpu_only
@pytest.mark.parametrize("case", range(len(PAIRS)))
def test_a_race_is_found_whichever_thread_runs_first(case):
    for one, other in [(0, 1), (1, 0), (3, 40), (70, 5), (5, 250), (250, 130)]:
        element, accesses = race_of(pair[4, 64], case, one, other, ints(3, 4), Grid(ints(4)), ints(2))
        assert element == ("grid.cells[3]" if case == 7 else "a[1, 2]")
        assert {64 * block + thread for block, thread, _, _ in accesses} == {one, other}
        if PAIRS[case]:
            assert {line for *_, line in accesses} == set().union(
                *(marked_lines(pair, m) for m in PAIRS[case])
            )


@checked
def copy(target, source):
    i = cuda.grid(1)
    target[i] = source[i] + 1


@pytest.mark.cpu_only
def test_arguments_that_share_memory():
    a = ints(64)
    assert race_of(copy[2, 8], a[:16], a[1:17])[0] == "source[0], which is also target[1]"
    assert race_of(copy[2, 8], a[:16], a[15::-1])[0] == "target[7], which is also source[8]"
    assert race_of(copy[2, 8], a[:16], a.view(np.uint8)[1:])[0] == "target[0], which is also source[1]"
    host = np.zeros(17)
    assert race_of(copy[2, 8], host[1:], host[:-1])[0] == "target[0], which is also source[1]"


def test_arguments_that_only_seem_to_share_memory():
    a = ints(32)
    copy[2, 8](a[:16], a[:16])
    copy[2, 8](a[::2], a[1::2])
    copy[2, 8](a[16:], a[:16])  # it reads what an earlier launch wrote
    assert a.copy_to_host().tolist() == [2, 1] * 8 + [3, 2] * 8


@pytest.mark.cpu_only
@pytest.mark.parametrize("align", [False, True])
def test_each_field_of_a_record_is_apart(align):
    @checked
    def kernel(items, clash):
        t = cuda.threadIdx.x
        if t == 0:
            items[2].tag = 1
        elif t == 1 or clash:
            items[2].weight = t

    items = np.zeros(3, np.dtype([("tag", np.uint8), ("weight", np.float64)], align=align))
    kernel[1, 3](items, False)
    assert items[2].tolist() == (1, 1.0)
    assert race_of(kernel[1, 3], items, True)[0] == "items[2]"


@pytest.mark.cpu_only
def test_a_captured_array_in_a_device_function():
    totals = ints(2, 3)

    @cuda.jit(device=True)
    def bump(column):
        totals[1, column] += 1  # bump

    @checked
    def kernel():
        bump(2)

    element, accesses = race_of(kernel[2, 1])
    (line,) = marked_lines(bump, "bump")
    assert (element, accesses) == ("totals[1, 2]", [(0, 0, "writes", line), (1, 0, "reads", line)])


@pytest.mark.cpu_only
def test_warps_dialect(monkeypatch):
    monkeypatch.setenv("HEDDLE_CHECK", "1")

    @wp.kernel
    def kernel(points: wp.array(dtype=wp.vec3), lock: wp.array(dtype=int), locking: bool):
        while locking and wp.atomic_cas(lock, 0, 0, 1) == 1:
            pass
        points[1] = points[1] + wp.vec3(1.0, 2.0, 3.0)
        wp.atomic_exch(lock, 0, 0)

    points, lock = wp.zeros(2, dtype=wp.vec3), wp.zeros(1, dtype=int)
    wp.launch(kernel, 600, [points, lock, True])
    assert points.numpy()[1].tolist() == [600, 1200, 1800]
    assert race_of(wp.launch, kernel, 600, [points, lock, False])[0] == "points[1]"


@checked
def cooperate(case, flaw, data, flags, out):
    """Each case is correct, and leaves the number of threads in out[0], unless it is given a flaw."""
    t, b, i, n = cuda.threadIdx.x, cuda.blockIdx.x, cuda.grid(1), cuda.gridsize(1)
    width, last = cuda.blockDim.x, cuda.shared.array(1, int32)
    data[i] = 1
    if case == 0:  # a barrier of the block
        cuda.syncthreads()
        cuda.atomic.add(out, 0, data[(i + width) % n if flaw else b * width + (t + 33) % width])
    elif case == 1:  # a barrier of the warp
        cuda.syncwarp()
        cuda.atomic.add(out, 0, data[i ^ (32 if flaw else 16)])
    elif case == 2:  # a shuffle
        one = cuda.shfl_xor_sync(0xFFFF << (t & 16), 1, 1)
        cuda.atomic.add(out, 0, one * data[i ^ (16 if flaw else 8)])
    elif case == 3:  # a barrier of the grid
        for _ in range(2):
            cuda.cg.this_grid().sync()
            mirrored = data[n - 1 - i]
            if not flaw:
                cuda.cg.this_grid().sync()
            data[i] = mirrored + 1
        cuda.atomic.add(out, 0, data[i] - 2)
    elif case == 4:  # a lock
        lock = b % 2 if flaw else 0
        while cuda.atomic.cas(flags, lock, 0, 1):
            pass
        cuda.threadfence()
        out[0] += 1
        cuda.threadfence()
        cuda.atomic.exch(flags, lock, 0)
    elif case == 5:  # the last block to finish adds up, and resets the counter
        cuda.threadfence()
        cuda.syncthreads()
        if t == 0:
            last[0] = cuda.atomic.add(flags, 0, 1) == cuda.gridDim.x - 1
        cuda.syncthreads()
        if flaw and t == 1:
            data[i] = 2
        if last[0] and t == 2:
            flags[0] = 0
            out[0] = data.sum()
    elif case == 6:  # each block waits for a flag from the next, and the first adds up
        if t == 0 and b + 1 < cuda.gridDim.x:
            while flags[b + 1] == 0:
                cuda.nanosleep(10)
        cuda.threadfence()
        if not (flaw and b == 0):
            cuda.syncthreads()
        if t == 0:
            flags[b] = 1
        if i == 0:
            out[0] = data.sum()
    elif case == 7:  # all store the same value, and read it back
        flags[0] = 7 + (flaw and i == 100)
        cuda.atomic.add(out, 0, flags[0] - 6)
    elif case == 8:  # each takes a place in a queue
        place = cuda.atomic.add(flags, 0, 1)
        out[1 + (place // 2 if flaw else place)] = i
        cuda.atomic.add(out, 0, 1)


def cooperation(case, flaw):
    return case, flaw, ints(256), ints(4), ints(257)


@pytest.mark.parametrize("case", range(9))
def test_correct_programs_raise_no_alarm(case):
    arguments = cooperation(case, False)
    cooperate[4, 64](*arguments)
    assert arguments[-1][0] == 256


@pytest.mark.cpu_only
@pytest.mark.parametrize("case", range(9))
def test_the_same_programs_with_a_flaw(case):
    element, _ = race_of(cooperate[4, 64], *cooperation(case, True))
    assert element.startswith({4: "out[", 7: "flags[", 8: "out["}.get(case, "data["))


def test_the_thread_that_counts_last_may_reset_the_counter():
    @checked
    def kernel(counter):
        if cuda.atomic.add(counter, 0, 1) == cuda.gridsize(1) - 1:
            counter[0] = -1

    counter = ints(1)
    kernel[3, 40](counter)
    assert counter[0] == -1


def hogwild(weights, i):
    weights[i] += 1


@pytest.mark.parametrize("by_variable", [False, True])
def test_a_deliberate_race_can_be_allowed(by_variable, monkeypatch):
    monkeypatch.setenv("HEDDLE_CHECK", "allow-global-races" if by_variable else "0")
    kernel = cuda.jit(check=None if by_variable else "allow-global-races")(hogwild)
    weights = np.zeros(2)
    for each in (kernel, pickle.loads(pickle.dumps(kernel))):
        each[2, 32](weights, 1)
        with pytest.raises(IndexError):
            each[2, 32](weights, 2)
    assert 2 <= weights[1] <= 128


def test_single_accesses_can_be_marked_as_deliberate():
    @checked
    def kernel(weights):
        cuda.stcg(weights, 0, cuda.ldcg(weights, 0) + 1)

    weights = ints(1)
    kernel[2, 32](weights)
    assert 1 <= weights[0] <= 64


def test_any_other_fault_comes_before_a_global_race():
    @checked
    def kernel(a):
        a[0] += a[cuda.grid(1)]

    with pytest.raises(IndexError):
        kernel[2, 4](np.ones(7))


MEMORY_PROGRAM = """
import resource
import numpy as np

def address_space():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[0]) * resource.getpagesize()

@cuda.jit(check=True)
def add(out, table):
    i = cuda.grid(1)
    out[i] += table[i]

def launch(spare_bytes):
    resource.setrlimit(resource.RLIMIT_AS, (address_space() + spare_bytes, resource.RLIM_INFINITY))
    add[count // 256, 256](out, table)

count = 1 << 21
out, table = cuda.to_device(np.zeros(count)), cuda.to_device(np.ones(count))
add[1, 1](out, table)
try:
    launch(4 * count)
except MemoryError as error:
    assert "for checking" in str(error)
else:
    assert False
launch(14 * count)
assert out[count - 1] == 2
"""


@pytest.mark.cpu_only
@pytest.mark.skipif("san.so" in os.environ.get("LD_PRELOAD", ""), reason="a sanitizer maps its own memory")
def test_only_written_elements_take_memory_and_running_out_is_an_error():
    assert_quiet(
        on_this_backend(MEMORY_PROGRAM, HEDDLE_THREADS=1, MALLOC_ARENA_MAX=1, MALLOC_MMAP_THRESHOLD_=1 << 17)
    )


READ, WRITE, ADD, READ_BYTE, WRITE_BYTE, WARP, BLOCK, GRID = range(1, 9)
BLOCKS, WIDTH = 3, 34


@checked
def obey(orders, words, out):
    i, octets = cuda.grid(1), words.view(uint8)
    for step in range(len(orders)):
        kind, at = orders[step, i, 0], orders[step, i, 1]
        if kind == READ:
            out[i] += words[at // 4]
        elif kind == WRITE:
            words[at // 4] = 0x1010101 * (step + 1)
        elif kind == ADD:
            cuda.atomic.add(words, at // 4, 0)
        elif kind == READ_BYTE:
            out[i] += octets[at]
        elif kind == WRITE_BYTE:
            octets[at] = step + 1
        elif kind == WARP:
            cuda.syncwarp(at)
        elif kind == BLOCK:
            cuda.syncthreads()
        elif kind == GRID:
            cuda.cg.this_grid().sync()


def random_orders(random):
    """Each step is one access, which stores a value of its own, or one meeting of threads."""
    orders = np.zeros((9, BLOCKS * WIDTH, 2), np.int64)
    for row in orders:
        kind = random.choice([READ, READ, READ, WRITE, ADD, READ_BYTE, WRITE_BYTE, WARP, BLOCK, BLOCK, GRID])
        first = WIDTH * random.choice(BLOCKS, p=[0.15, 0.7, 0.15])
        if kind == GRID:
            row[:, 0] = GRID
        elif kind == BLOCK:
            row[first : first + WIDTH, 0] = BLOCK
        elif kind == WARP:
            row[first : first + 2] = WARP, 0b11
        else:
            row[first + random.choice([0, 1, 33])] = kind, random.choice([0, 1, 4, 8])
    return orders


def races_in(orders):
    """By the definition: the pairs of threads with accesses that conflict, and no path between them."""
    steps = []
    for row in orders:
        threads = set(np.flatnonzero(row[:, 0]).tolist())
        kind, at = row[min(threads)].tolist()
        touched = {at} if kind in (READ_BYTE, WRITE_BYTE) else {at // 4 * 4 + i for i in range(4)}
        steps.append((kind, threads, touched if kind < WARP else set()))
    races = set()
    for start, (kind, own, touched) in enumerate(steps):
        informed = set(own)
        for later, threads, also_touched in steps[start + 1 :]:
            harmless = {kind, later} <= {READ, READ_BYTE} or kind == later == ADD
            if threads & informed:
                informed |= threads
            elif touched & also_touched and not harmless:
                races.add(frozenset(own | threads))
    return races


@pytest.mark.cpu_only
def test_random_programs_race_as_the_definition_says():
    random, outcomes = np.random.default_rng(0), Counter()
    for _ in range(500):
        orders = random_orders(random)
        races, arguments = races_in(orders), (orders, np.zeros(3, np.int32), np.zeros(BLOCKS * WIDTH))
        if races:
            _, accesses = race_of(obey[BLOCKS, WIDTH], *arguments)
            assert {WIDTH * block + thread for block, thread, _, _ in accesses} in races
        else:
            obey[BLOCKS, WIDTH](*arguments)
        outcomes[bool(races)] += 1
    assert min(outcomes[True], outcomes[False]) > 100


def test_boundscheck_alone_does_not_stop_a_kernel_that_races():
    @cuda.jit(boundscheck=True)
    def last_wins(out):
        out[0] = cuda.grid(1) + 1

    out = np.zeros(1)
    last_wins[2, 4](out)
    assert 1 <= out[0] <= 8
