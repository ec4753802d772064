"""Kernels with check=True, or under HEDDLE_CHECK=1. One kernel holds many cases, to save cc runs."""

import pickle
import re
from collections import Counter, namedtuple

import numpy as np
import pytest

import heddle
from heddle import cuda, float32, int32, uint8
from heddle.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float32
from support import counting, line_of

checked = cuda.jit(check=True)
Grid = namedtuple("Grid", "cells")
TABLE = counting(3)


def line_with(function, mark):
    """The number of the line that ends with the comment `mark`."""
    with open(__file__) as file:
        lines = file.read().splitlines()
    first = line_of(function, 0)
    return next(at for at, text in enumerate(lines, 1) if at >= first and text.endswith(f"# {mark}"))


def fault_of(launch, *args, kind=RuntimeError):
    with pytest.raises(kind) as caught:
        launch(*args)
    return str(caught.value)


def lines_in(message):
    return [int(line) for line in re.findall(rf'File "{re.escape(__file__)}", line (\d+)', message)]


def second_of(row, i):
    return row[i]  # callee


@checked
def index(case, a, grid, states, i, out):
    tile, mine = cuda.shared.array((2, 3), int32), cuda.local.array(2, int32)
    if cuda.blockIdx.y != 1 or cuda.threadIdx.x != 2:
        return
    j = 1
    if case == 0:
        out[0] = a[0, i]  # 0
    elif case == 1:
        a[i, 0] += 1  # 1
    elif case == 2:
        out[0] = a[j][i]  # 2
    elif case == 3:
        out[0] = a[1:3, j][i if j else 0]  # 3
    elif case == 4:
        grid.cells[i] = 1  # 4
    elif case == 5:
        cuda.atomic.add(a, (1, i), 1)  # 5
    elif case == 6:
        tile[1, i] = 1  # 6
    elif case == 7:
        mine[i] = 1  # 7
    elif case == 8:
        out[0] = TABLE[i]  # 8
    elif case == 9:
        out[0] = a.T[np.uint64(i), 0]  # 9
    elif case == 10:
        out[0] = xoroshiro128p_uniform_float32(states, i)  # 10
    elif case == 11:
        out[0] = a[i].size  # 11
    elif case == 12:
        out[0] = (out if j > i else grid.cells)[i]  # 12
    elif case == 13:
        out[0] = a.flat[i]  # 13
    else:
        out[0] = second_of(a[0], i)


def index_arguments(case, i):
    states = create_xoroshiro128p_states(2, seed=1)
    return case, cuda.to_device(counting(4, 5)), Grid(cuda.to_device(counting(2))), states, i, counting(1)


@pytest.mark.parametrize(
    ("case", "i", "what"),
    [
        (0, 5, "5 is out of bounds for axis 1 of a, whose shape is (4, 5)"),
        (0, -6, "-6 is out of bounds for axis 1 of a, whose shape is (4, 5)"),
        (1, 2**40, f"{2**40} is out of bounds for axis 0 of a, whose shape is (4, 5)"),
        (2, 5, "5 is out of bounds for axis 0 of a[j], whose shape is (5,)"),
        (3, 2, "2 is out of bounds for axis 0 of a[1:3, j], whose shape is (2,)"),
        (4, 2, "2 is out of bounds for axis 0 of grid.cells, whose shape is (2,)"),
        (5, 5, "5 is out of bounds for axis 1 of a, whose shape is (4, 5)"),
        (6, 3, "3 is out of bounds for axis 1 of tile, whose shape is (2, 3)"),
        (7, -3, "-3 is out of bounds for axis 0 of mine, whose shape is (2,)"),
        (8, 3, "3 is out of bounds for axis 0 of TABLE, whose shape is (3,)"),
        (9, -1, f"{2**64 - 1} is out of bounds for axis 0 of a.T, whose shape is (5, 4)"),
        (10, 2, "2 is out of bounds for axis 0 of states, whose shape is (2,)"),
        (11, 4, "4 is out of bounds for axis 0 of a, whose shape is (4, 5)"),
        (12, 2, "2 is out of bounds for axis 0 of an array, whose shape is (2,)"),
        (13, -21, "-21 is out of bounds for axis 0 of a.flat, whose shape is (20,)"),
    ],
)
def test_an_index_out_of_bounds_says_everything(case, i, what):
    assert fault_of(index[(1, 2), 4], *index_arguments(case, i), kind=IndexError) == (
        f'index {what}\n  File "{__file__}", line {line_with(index, case)}, in index\n'
        "  in block (0, 1, 0), thread (2, 0, 0)"
    )


def test_the_line_is_in_the_callee_nothing_is_written_and_the_device_goes_on():
    message = fault_of(index[(1, 2), 4], *index_arguments(14, 5), kind=IndexError)
    assert "of row," in message and lines_in(message) == [line_with(second_of, "callee")]
    arguments = index_arguments(5, 5)
    fault_of(index[(1, 2), 4], *arguments, kind=IndexError)
    np.testing.assert_array_equal(arguments[1].copy_to_host(), counting(4, 5))
    for i, expected in [(4, 5), (-5, 1)]:
        arguments = index_arguments(0, i)
        index[(1, 2), 4](*arguments)
        assert arguments[-1][0] == expected


def store(a, i):
    if i == 7:
        raise KeyError("seven")
    a[i] = 1 / (i - 1)


def test_each_way_to_ask(monkeypatch):
    def source(kernel):
        kernel.compile("(float64[:], int64)")
        return kernel.inspect_source(kernel.signatures[0])

    monkeypatch.delenv("HEDDLE_CHECK", raising=False)
    plain, wanted = source(cuda.jit(store)), source(checked(store))
    assert "out of bounds" in wanted and "out of bounds" not in plain
    assert source(cuda.jit(boundscheck=True)(store)) == source(cuda.jit(check="allow-global-races")(store))
    assert pickle.loads(pickle.dumps(checked(lambda a: None))).targetoptions["check"]
    monkeypatch.setenv("HEDDLE_CHECK", "1")
    assert source(cuda.jit(store)) == wanted
    assert source(cuda.jit(check=False)(store)) == plain


@pytest.mark.parametrize("name", ["HEDDLE_CHECK", "HEDDLE_OPTIMIZE", "HEDDLE_CHECK_CUDA"])
def test_a_misspelt_switch_is_refused(name, monkeypatch):
    monkeypatch.setenv(name, "yes")
    with pytest.raises(ValueError, match=f"{name} must be 0 or 1, not 'yes'"):
        cuda.jit(store)


def test_exceptions_raise_but_arithmetic_is_the_same():
    kernel, a = checked(store), cuda.to_device(np.zeros(2))
    assert "seven" in fault_of(kernel[1, 1], a, 7, kind=KeyError)
    kernel[1, 1](a, 1)
    assert a[1] == np.inf


def test_a_checked_function_in_a_plain_kernel_and_in_a_ufunc():
    pick = cuda.jit(device=True, check=True)(second_of)

    @cuda.jit(check=False)
    def kernel(a, i):
        a[0, 0] = pick(a[0], i)

    assert "index 2 " in fault_of(kernel[1, 1], counting(2, 2), 2, kind=IndexError)

    @heddle.guvectorize("(n)->()", target="cuda", boundscheck=True)
    def third(row, out):
        out[0] = row[2]

    message = fault_of(third, cuda.to_device(counting(4, 2)), cuda.to_device(counting(4)), kind=IndexError)
    assert "of row, whose shape is (2,)" in message


def test_no_thread_waits_for_ever_for_one_that_failed():
    @checked
    def kernel(lock, a, locking, shift):
        if locking:
            while cuda.atomic.cas(lock, 0, 0, 1):
                pass
        a[cuda.blockIdx.x + shift] = 1
        cuda.atomic.exch(lock, 0, 0)
        cuda.cg.this_grid().sync()

    for locking in (True, False):
        fault_of(kernel[4, 2], np.zeros(1, np.int32), np.zeros(4), locking, 1, kind=IndexError)
        a = np.zeros(4)
        kernel[4, 2](np.zeros(1, np.int32), a, locking, 0)
        assert a.all()


@checked
def racy(case, out):
    s, more = cuda.shared.array((2, 32), int32), cuda.shared.array(0, float32)
    flat, t = s.ravel(), cuda.threadIdx.x
    flat[t] = more[t] = 1
    cuda.syncthreads()
    if case == 0:
        flat[t] = t  # 0 first
        out[t] = flat[max(t - 1, 0)]  # 0 second
    elif case == 1:
        out[t] = flat[63]  # 1 first
        flat[t] = 1  # 1 second
    elif case == 2:
        s[1, 2] = t  # 2 first
    elif case == 3:
        cuda.atomic.add(flat, 0, 1)  # 3 second
        out[t] = flat[0]  # 3 first
    elif case == 4:
        flat[t] = t  # 4 first
        cuda.syncwarp()
        out[t] = flat[t ^ 32]  # 4 second
    elif case == 5:
        flat[t] = t  # 5 first
        cuda.syncwarp(0xFFFF << (t & 16))
        out[t] = flat[t ^ 16]  # 5 second
    elif case == 6:
        more[t] = t  # 6 first
        cuda.threadfence_block()
        out[t] = more.view(uint8)[5 if t == 2 else 4 * t]  # 6 second
    elif case == 7:  # the same value from all is fine, until one changes it
        flat[5] = 0  # 7 first
        if t == 63:
            flat[5] = out.size  # 7 second
    elif case == 8:
        flat[6] = 0  # 8 second
        cuda.atomic.add(flat, 6, t // 63)  # 8 first


RACED = ["s[0, 0]", "s[1, 31]", "s[1, 2]", "s[0, 0]", "s[1, 0]", "s[0, 16]", "byte 5 of the dynamic"]
RACED += ["s[0, 5]", "s[0, 6]"]


@pytest.mark.cpu_only
@pytest.mark.parametrize(("case", "element"), [*enumerate(RACED)])
def test_a_race_names_both_lines(case, element):
    message = fault_of(racy[3, 64, 0, 256], case, np.zeros(64))
    first = line_with(racy, f"{case} first")
    assert message.startswith(f"a race in shared memory: no barrier orders two accesses to {element}")
    assert lines_in(message) == [first, first if case == 2 else line_with(racy, f"{case} second")]


@checked
def ordered(case, lock, out):
    s, flag, t = cuda.shared.array(64, int32), cuda.shared.array(2, int32), cuda.threadIdx.x
    s[t] = t
    for _ in range(1 + len(out)):
        flag[0] = flag[1] = 0  # every thread stores the same, again and again
    cuda.syncthreads()
    if case == 0:  # warps reduce their own halves
        step = 16
        while step:
            if t % 32 < step:
                s[t] += s[t + step]
            cuda.syncwarp()
            step //= 2
        cuda.syncthreads()
        if t == 0:
            s[0] += s[32]
    elif case == 1:
        cuda.atomic.add(s, 0, t)
    elif case in (2, 3):
        mutex = flag if case == 2 else lock
        while cuda.atomic.cas(mutex, 0, 0, 1):
            pass
        s[0] += t
        cuda.threadfence()
        if t % 2:
            cuda.atomic.exch(mutex, 0, 0)
        else:
            cuda.threadfence()
            mutex[0] = 0
    elif case == 4:  # the last to arrive sees what the others wrote
        s[t] = s[t] + 1
        cuda.threadfence_block()
        if cuda.atomic.add(flag, 0, 1) == 63:
            s[0] = s.sum() - 64
    elif case == 5:  # one thread waits for another
        if t == 63:
            s[1] = 2016
            cuda.threadfence_block()
            flag[1] = 1
        elif t == 0:
            while flag[1] == 0:
                cuda.nanosleep(10)
            s[0] = s[1]
    cuda.syncthreads()
    out[cuda.blockIdx.x] = s[0]


@pytest.mark.parametrize("case", range(6))
def test_warp_operations_atomics_and_barriers_order_accesses(case):
    out = np.zeros(3)
    ordered[3, 64](case, np.zeros(2, np.int32), out)
    assert (out == 2016).all()


def scratch_sum(count):
    mine = cuda.local.array((2, 2), float32)
    for i in range(count):
        mine.flat[i] = 1
    return mine[0, 0] + mine[1, 0]  # local


@pytest.mark.cpu_only
@pytest.mark.parametrize("waits", [False, True])
def test_reads_of_uninitialised_memory(waits):
    @checked
    def kernel(case, out):
        s, t = cuda.shared.array(8, np.complex64), cuda.threadIdx.x
        if case != 0 or cuda.blockIdx.x < 40:
            s[t] = t
        if waits:
            cuda.syncthreads()
        out[t] = s[t].real  # shared
        for turn in range(2):
            out[t] += scratch_sum(2 if case == 1 and turn == 1 and t == 3 else 4)

    out = np.zeros(8)
    message = fault_of(kernel[41, 8], 0, out)
    assert message.startswith("a read of uninitialised shared memory: nothing has written s[0]")
    assert lines_in(message) == [line_with(kernel, "shared")] and "block (40, 0, 0)" in message
    message = fault_of(kernel[1, 8], 1, out)
    assert message.startswith("a read of uninitialised local memory: nothing has written mine[1, 0]")
    assert lines_in(message) == [line_with(scratch_sum, "local")] and message.endswith("thread (3, 0, 0)")
    kernel[1, 8](2, out)
    np.testing.assert_array_equal(out, np.arange(8) + 4)


@checked
def waiting(case, out):
    t = cuda.threadIdx.x
    if case == 0:
        if t < 4:
            cuda.syncthreads()  # 0 waits
        out[t] = 1  # 0 other
    elif case == 1:
        if t < 4:
            cuda.syncthreads()  # 1 waits
        cuda.syncthreads_count(t)  # 1 other
    elif case == 2:
        for _ in range(1 + (t < 4)):
            cuda.syncthreads()  # 2 waits
        out[t] = 1  # 2 other
    elif case == 3:  # threads that have ended are not waited for
        if t >= 4:
            out[t] = 1
            return
        cuda.syncthreads()
        out[t] = 1
    elif case == 4:
        for i in range(t, 12, 8):
            for _ in range(2):
                cuda.syncthreads()
            out[i % 8] = 1
    else:
        turn = 0
        while cuda.syncthreads_or(turn < t):
            cuda.syncthreads()
            if turn == t:
                out[t] = 1
                return
            turn += 1
        out[t] = 1


@pytest.mark.cpu_only
@pytest.mark.parametrize("case", range(3))
def test_a_barrier_that_live_threads_skip(case):
    message = fault_of(waiting[2, 8], case, np.zeros(8))
    assert message.startswith("only some threads of a block reach a barrier\n  thread (0, 0, 0) waits at it")
    assert lines_in(message) == [line_with(waiting, f"{case} {what}") for what in ("waits", "other")]
    assert message.endswith("thread (4, 0, 0)")


@pytest.mark.parametrize("case", range(3, 6))
def test_threads_may_end_before_a_barrier(case):
    out = np.zeros(8)
    waiting[2, 8](case, out)
    assert out.all()


def test_a_thread_may_write_and_end_in_a_loop_above_its_barrier():
    @checked
    def kernel(out):
        t = cuda.threadIdx.x
        for turn in range(9):
            if turn == t:
                out[t] = turn
                return
            cuda.syncthreads()

    out = np.zeros(8)
    kernel[1, 8](out)
    assert out.tolist() == list(range(8))


READ, WRITE, ADD, WARP, BLOCK = range(1, 6)


@checked
def obey(orders, out):
    s, t = cuda.shared.array(4, int32), cuda.threadIdx.x
    if t < 4:
        s[t] = 0
    cuda.syncthreads()
    for step in range(len(orders)):
        kind, operand = orders[step, t, 0], orders[step, t, 1]
        if kind == READ:
            out[t] += s[operand]
        elif kind == WRITE:
            s[operand] = (100 * step + t + 1) << 8
        elif kind == ADD:
            cuda.atomic.add(s, operand, 1)
        elif kind == WARP:
            cuda.syncwarp(operand)
        elif kind == BLOCK:
            cuda.syncthreads()


def has_race(orders):
    """By the definition: each thread carries the set of accesses that it is ordered after."""
    known, accesses = [set() for _ in orders[0]], []
    for row in orders.tolist():
        before = list(known)
        for t, (kind, operand) in enumerate(row):
            if kind == BLOCK:
                known[t] = set().union(*before)
            elif kind == WARP:
                known[t] = set().union(*(before[t & 32 | i] for i in range(32) if operand >> i & 1))
            elif kind:
                for at, (other, place) in enumerate(accesses):
                    if place == operand and at not in known[t] and (kind != other or kind == WRITE):
                        return True
                known[t] = known[t] | {len(accesses)}
                accesses.append((kind, operand))
    return False


@pytest.mark.cpu_only
def test_random_programs_race_as_the_definition_says():
    random, outcomes = np.random.default_rng(0), Counter()
    threads = np.array([0, 1, 2, 3, 32, 33])
    for _ in range(400):
        orders = np.zeros((14, 40, 2), np.int64)
        for row in orders:
            kind = random.choice([READ, READ, WRITE, ADD, WARP, WARP, WARP, BLOCK])
            if kind == BLOCK:
                row[:, 0] = BLOCK
            elif kind == WARP:
                lanes = threads[:4][random.random(4) < 0.7]
                row[lanes] = WARP, (1 << lanes).sum()
            else:
                row[random.choice(threads, p=[0.23] * 4 + [0.04] * 2)] = kind, random.integers(2)
        try:
            obey[1, 40](orders, np.zeros(40))
            found = False
        except RuntimeError as error:
            found = str(error).startswith("a race")
        outcomes[found, has_race(orders)] += 1
    # A cell remembers only two readers, so about one race in 3,000 of these goes unseen.
    assert outcomes[True, False] == 0 and outcomes[False, True] <= 1
    assert outcomes[True, True] > 50 and outcomes[False, False] > 50
