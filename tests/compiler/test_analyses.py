"""What the shared analyses say of loops, indices and accesses, as HEDDLE_PRINT_AFTER=analyses shows it."""

import re
import textwrap

import numpy as np
import pytest

import heddle.warp as wp
from heddle import cuda
from listings import listings
from support import assert_same

HEAD = "def kernel(a, m, n):\n    x, y = cuda.grid(2)\n"


@pytest.fixture
def analyse(capfd):
    def run(body):
        namespace = {"cuda": cuda, "np": np}
        exec(HEAD + textwrap.indent(textwrap.dedent(body), "    "), namespace)
        return listings("analyses", lambda: cuda.jit("i8[:], i8[:, :], i8")(namespace["kernel"]), capfd)[-1]

    return run


def notes(listing, pattern):
    """The comments on the lines that match, without the numbers of values and blocks."""
    lines = [line.partition("  ; ") for line in listing.splitlines()]
    return [re.sub(r"\b([vb])\d+", r"\1", note) for text, _, note in lines if re.search(pattern, text)]


def stored_value(listing):
    return re.search(r"store a.base\[[^]]*\], (\w+)", listing)[1]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("n + 1", ""),
        ("x", "x: stride 1"),
        ("cuda.threadIdx.y + cuda.blockDim.y * cuda.blockIdx.y", "y: stride 1"),
        ("2 * x + n - 3 * y", "x: stride 2, y: stride -3"),
        ("x + y * n", "x: stride 1, y: some stride"),
        ("x * y", "x: some stride, y: some stride"),
        ("x * x", "x: no stride"),
        ("min(x, n)", "x: stride 1 piecewise"),
        ("x % n", "x: stride 1 piecewise"),
        ("x // n", "x: stride 0 piecewise"),
        ("x % 3", "x: no stride"),
        ("cuda.threadIdx.x + n", "x: stride 1 piecewise"),
        ("x + 1 if n else x + 5", "x: stride 1"),
        ("x if n else 2 * x", "x: some stride"),
        ("m[n, 0]", ""),
        ("cuda.shared.array(2, np.int64)[0]", "x: no stride, y: no stride, z: no stride"),
        (
            "(cuda.local.array(1, np.int64) if n else cuda.local.array(2, np.int64))[0]",
            "x: no stride, y: no stride, z: no stride",
        ),
        ("m[x, 0] + 1", "x: no stride"),
        ("cuda.atomic.add(m, (0, 0), 1) + 1", "x: no stride, y: no stride, z: no stride"),
    ],
)
def test_variation_between_threads(analyse, expression, expected):
    listing = analyse(f"a[0] = ({expression}) + n")
    assert notes(listing, stored_value(listing) + ":") == [expected]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("n * n", ""),
        ("3 * j + n", "b: stride 3"),
        ("i - j", "b: stride -1, b: stride 1"),
        ("i * n", "b: some stride"),
        ("m[0, 0]", "b: no stride, b: no stride"),
    ],
)
def test_variation_between_turns_of_the_inner_and_the_outer_loop(analyse, expression, expected):
    listing = analyse(f"for i in range(n):\n  for j in range(0, n, 4):\n    a[0] = ({expression}) + n")
    assert notes(listing, stored_value(listing) + ":") == [expected]


@pytest.mark.parametrize("bounds", [(5,), (0,), (2, 11, 3), (2, 12, 3), (9, -1, -1), (9, 0, -4), (3, 9, -1)])
def test_trip_counts(analyse, bounds):
    (note,) = notes(analyse(f"for i in range{bounds}:\n  a[0] += i"), "^b.*")[1:2]
    assert note.endswith(f", {len(range(*bounds))} trips")


def loops_of(listing):
    """Each loop's first and last block."""
    return [tuple(map(int, ends)) for ends in re.findall(r"b(\d+):  ; a loop to b(\d+)", listing)]


def test_continue_shares_the_latch_and_break_lies_outside(analyse):
    listing = analyse("""
        for i in range(n):
            if m[i, 0]:
                continue
            if m[i, 1]:
                a[0] = 7
                break
            m[i, 2] = 1
    """)
    ((header, latch),) = loops_of(listing)
    assert listing.count(f"jump to b{header}\n") == 2
    assert listing.index("store m.base") < listing.index(f"\nb{latch + 1}:") < listing.index("store a.base")


def test_the_loops_of_a_while_with_continue_nest(analyse):
    listing = analyse("""
        while a[0] < n:
            a[0] += 1
            if a[1]:
                continue
            a[2] += 1
    """)
    outer, *inner = loops_of(listing)
    assert all(outer[0] < first and last < outer[1] for first, last in inner)
    assert listing.rindex("store") < listing.index(f"\nb{outer[1] + 1}:")


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("m[x, y] = 1", "m.base[v][v], own"),
        ("m[y][x] = 1", "m.base[v][v], own"),
        ("m[x, n] = y", "m.base[v][v], written later"),
        ("m[x, x] = y", "m.base[v][v], written later"),
        ("a[x] = 1", "a.base[v], own"),
        ("a[x // 2] = 1", "a.base[v], written later"),
        ("m[x // n, x % n] = 1", "m.base[v][v], own"),
        ("t = cuda.threadIdx.x; m[x // t, x % t] = 1", "m.base[v][v], written later"),
        ("m[x // -4, x % -4] = 1", "m.base[v][v], written later"),
        ("a[::2][x] = 1", "a.base, written later"),
        ("for i in range(n):\n  a[x] = 1; a = m[i]", "any array, written later"),
        ("cuda.local.array(2, np.int64)[n] = 1", "local1, own"),
    ],
)
def test_whose_element_it_is(analyse, statement, expected):
    assert notes(analyse(statement), "store") == [expected]


@pytest.mark.parametrize(
    ("body", "later"),
    [
        ("m[x, 0] = a[x]", False),
        ("a[x] = a[x] + 1", True),
        ("a[x] = 1; m[x, 0] = a[x]", False),
        ("a[x] = 1; m[x, 0] = a[x + 1]", True),
        ("for i in range(n):\n  a[x] = 1; m[x, 0] = a[x]", True),
    ],
)
def test_whether_a_loaded_element_is_written_later(analyse, body, later):
    assert [note.endswith("written later") for note in notes(analyse(body), "load a")] == [later]


def test_a_recursive_call_may_write_what_was_loaded_before_it(capfd):
    @cuda.jit(device=True)
    def descend(n):
        counts[cuda.grid(1)] = n
        total = 0
        for _ in range(n):
            total += counts[0] * 3 + descend(n - 1)
        return total

    @cuda.jit(device=True)
    def descend_once(n):
        counts[cuda.grid(1)] = n
        return counts[cuda.grid(1)] + descend_once(n - 1) if n else 0

    def analyse_call(function):
        def kernel(a):
            a[0] = function(2)

        return listings("analyses", lambda: cuda.jit("i8[:]")(kernel), capfd)[-1]

    counts = cuda.to_device(np.zeros(1, np.int64))
    listing = analyse_call(descend)
    assert notes(listing, r"multiply v\d+, 3") == ["b: no stride"]
    assert "v0" not in listing
    assert notes(analyse_call(descend_once), "load")[0].endswith("own, written later")


@pytest.mark.needs_nvrtc
def test_listings_of_a_function_for_other_compilers_name_its_parameters(capfd):
    def first(a, x):
        return a[0] * x

    printed = listings("all", lambda: cuda.compile_ptx(first, "f4[:], f4", device=True, cc=(8, 0)), capfd)
    assert printed
    assert all("load parameter" in listing for listing in printed)


def atomics_left(kernel, dim, arrays, capfd):
    launch = lambda: wp.launch(kernel, dim, arrays, device="cpu")  # noqa: E731
    return listings("emit", launch, capfd)[-1].count("atomic_")


@pytest.mark.parametrize("dim", [(5,), (5, 3), (5, 3, 2), (5, 3, 2, 4)])
def test_a_warp_kernels_own_update_is_plain_for_any_number_of_axes(dim, capfd):
    indices = ", ".join("ijkl"[: len(dim)])
    namespace = {"wp": wp}
    source = f"def add(a: wp.array(dtype=wp.vec3, ndim={len(dim)})):\n {indices} = wp.tid()\n"
    exec(source + f" a[{indices}] += wp.vec3(1.0, 2.0, 3.0)", namespace)
    a = wp.ones(dim, dtype=wp.vec3, device="cpu")
    assert atomics_left(wp.kernel(namespace["add"]), dim, [a], capfd) == 0
    assert_same(a.numpy(), np.broadcast_to([2, 3, 4], (*dim, 3)))


def test_an_update_stays_atomic_wherever_another_thread_can_reach_its_element(capfd):
    def transposed(a: wp.array2d[int], b: wp.array2d[int]):
        i, j = wp.tid()
        a[i, j] += 1
        a[j, i] += 1

    def by_row(a: wp.array2d[int], b: wp.array2d[int]):
        i, _ = wp.tid()
        a[i, 0] += 1

    def row_and_diagonal(a: wp.array2d[int], b: wp.array2d[int]):
        i = wp.tid()
        a[i, i] += 1
        a[i, 0] += 1

    def row_and_column(a: wp.array2d[int], b: wp.array2d[int]):
        i = wp.tid()
        a[i, i] += 1
        a[i, 0] += 1
        a[0, i] += 1

    def by_name(a: wp.array2d[int], b: wp.array2d[int]):
        i, j = wp.tid()
        wp.atomic_add(a, i, j, 1)

    def both(a: wp.array2d[int], b: wp.array2d[int]):
        i, j = wp.tid()
        a[i, j] += 1
        b[j, i] += 1

    a, b = (wp.zeros((4, 4), dtype=int, device="cpu") for _ in range(2))
    repeated = np.lib.stride_tricks.as_strided(np.zeros(7, np.int32), (4, 4), (4, 4))
    for function, arrays, count in [
        (transposed, [a, b], 2),
        (by_row, [a, b], 1),
        (by_name, [a, b], 1),
        (both, [a, b], 0),
        (both, [a, a], 2),
        (both, [repeated, b], 1),
    ]:
        assert atomics_left(wp.kernel(function), (4, 4), arrays, capfd) == count, function.__name__
    assert atomics_left(wp.kernel(row_and_diagonal), 4, [a, b], capfd) == 0
    assert atomics_left(wp.kernel(row_and_column), 4, [a, b], capfd) == 3
