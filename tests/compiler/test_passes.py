"""Each pass of the pipeline: a kernel, and the IR that the pass leaves of it."""

import math
import re
import sys

import numpy as np
import pytest

import heddle.warp as wp
from heddle import _core, cuda, custom_gradient, vectorize
from listings import assert_listed, listings, without_blocks
from processes import TESTS

CASES = {}


def after(name, *args, target="gpu", launch=(1, 1), **options):
    """Makes a case of a kernel, whose docstring is its IR after the pass `name`."""

    def add(function):
        def source():
            kernel = cuda.jit(function, **options)
            kernel[launch](*(np.copy(arg) if isinstance(arg, np.ndarray) else arg for arg in args))
            return kernel.inspect_source(target=target)

        CASES[name] = source, function.__doc__

    return add


def floats(*shape):
    return np.ones(shape, np.float32)


@custom_gradient(lambda x, seed: seed)
@cuda.jit(device=True)
def rounded(x):
    return math.floor(x)


@after("strip", floats(1))
def _(a):
    """
    v1: f32 = load a.base[a.offset of a.extent]
    v2: f32 = floor v1
    store a.base[a.offset of a.extent], v2
    return
    """
    a[0] = rounded(a[0])


@cuda.jit(device=True)
def successor(previous):
    made = cuda.local.array(1, np.float32)
    made[0] = previous[0]
    return made


@after("renew", floats(1), 2)
def _(a, n):
    """
    ...
    v2: ptr = phi local1 from b, v16 from b
    ...
    v16: ptr = select v15, local2, local3
    v17: f32 = load v2[0 of 1]
    store v16[0 of 1], v17
    ...
    """
    first = cuda.local.array(1, np.float32)
    first[0] = a[0]
    for _ in range(n):
        first = successor(first)
    a[0] = first[0]


@after("fuse", floats(1), 2.0, 3.0)
def _(a, x, y):
    """
    v1: f64 = multiply x, x
    v2: f64 = multiply x, y
    v3: f64 = fma x, y, v1
    v4: f64 = subtract v3, v1
    ...
    """
    shared = x * x
    a[0] = (x * y + shared) - shared


@after("polls", np.ones(2, np.int64))
def _(a):
    """
    b:  ; a loop to b
    v1: i64 = load a.base[a.offset of a.extent]
    v2: bool = not_equal v1, 0
    branch v2 to b else b
    b:  ; a loop to b
    poll
    v3: i64 = offset a.offset, 1, a.stride0
    v4: i64 = atomic_add a.base[v3 of a.extent], 0
    ...
    """
    while True:
        if a[0]:
            break
    while True:
        if cuda.atomic.add(a, 1, 0):
            break


@after("globals", floats(1), target="cpu", check=True)
def _(a):
    """
    declare_global a.base
    ...
    """
    a[0] = 1


@after("watch", floats(1), target="cpu", check=True)
def _(a):
    """
    ...
    watch 1, constants1, constants1, 0, v4
    barrier
    watch 1, constants2, constants2, 0, v4
    return
    """
    cuda.syncthreads()


@after("restrict", floats(1), floats(1))
def _(read, written):
    """
    ; restrict read.base
    barrier
    ...
    """
    cuda.syncthreads()
    written[0] = read[0]


@after("specialize", floats(1), 0)
def _(a, i):
    """
    ; restrict a.base
    v1: i64 = wrap_index i, a.shape0
    store a.base[v1 of a.shape0], 1
    return
    """
    a[i] = 1


@after("narrow", np.ones(1, np.int32))
def _(a):
    """
    ...
    v9: bool = less! v6, v8
    branch v9 to b else b
    v10: i32 = add! v6, 1
    v11: i64 = convert v10
    store! a.base[v6 of a.shape0], v10
    return
    """
    i = cuda.grid(1)
    if i < len(a):
        a[i] = i + 1


@after("tidy", np.ones(1, np.int32), target="cpu")
def _(a):
    """
    ; restrict a.base
    v1: i32 = convert a.shape0
    v2: i32 = add! v1, 1
    store a.base[0 of a.shape0], v2
    return
    """
    a[0] = len(a) + 1


@after("counting", floats(9))
def _(a):
    """
    ; restrict a.base
    b:  ; a loop to b while v1 < a.shape0
    v1: i64 = phi 0 from b, v5 from b
    v2: bool = less v1, a.shape0
    branch v2 to b else b
    ...
    """
    i = 0
    while i < len(a):
        a[i] = 0
        i += 2


@after("promote", floats(9), floats(1))
def _(a, total):
    """
    ...
    v1: f32 = phi 0 from b, v7 from b
    ...
    v7: f32 = add v1, v6
    store total.base[0 of total.shape0], v1
    return
    """
    total[0] = 0
    for k in range(len(a)):
        total[0] += a[k]


@after("unroll", floats(2))
def _(a):
    """
    ; restrict a.base
    v1: f32 = load a.base[0 of a.shape0]
    store! local1[0 of 2], v1
    v2: f32 = load a.base[1 of a.shape0]
    store! local1[1 of 2], v2
    ...
    """
    kept = cuda.local.array(2, np.float32)
    for k in range(2):
        kept[k] = a[k]
    a[0] = kept[1] - kept[0]


@after("registers", floats(2))
def _(a):
    """
    ; restrict a.base
    v1: f32 = load a.base[0 of a.shape0]
    v2: f32 = load a.base[1 of a.shape0]
    v3: f32 = subtract v2, v1
    store a.base[0 of a.shape0], v3
    return
    """
    kept = cuda.local.array(2, np.float32)
    kept[0], kept[1] = a[0], a[1]
    a[0] = kept[1] - kept[0]


@after("selects", floats(1), np.float32(2), np.float32(3))
def _(a, x, y):
    """
    ; restrict a.base
    v1: bool = less y, x
    v2: f32 = select v1, x, y
    v3: f32 = select v1, y, x
    ...
    """
    if x > y:
        x, y = y, x
    a[0] = y - x


@after("carry", floats(1), np.float32(2))
def _(a, x):
    """
    ; restrict a.base
    v1: f32 = multiply x, x
    b:  ; a loop to b
    v2: f32 = phi x from b, v4 from b
    v3: f32 = phi v1 from b, v5 from b
    v4: f32 = divide v3, 1.5
    v5: f32 = multiply v4, v4
    v6: bool = less 9, v5
    ...
    """
    while True:
        x = x * x / np.float32(1.5)
        if x * x > np.float32(9):
            break
    a[0] = x


@after("conditions", floats(1), np.float32(2), 3)
def _(a, x, n):
    """
    ...
    v5: bool = less! 1, v1
    v6: bool = less x, 4
    v7: bool = and v5, v6
    branch v7 to b else b
    store a.base[0 of a.shape0], x
    return
    """
    for i in range(n):
        if i > 1 and x < np.float32(4):
            a[0] = x


@after("rows", floats(1024, 512), floats(1024), launch=(8, 128))
def _(a, out):
    """
    ; mapping: the user's x along x, threads: 256, points: 8
    ...
    barrier
    ...
    """
    i = cuda.grid(1)
    total = 0.0
    for item in a[i]:
        total += item
    out[i] = total


@after("mapping", floats(256, 256), launch=((16, 16), (16, 16)))
def _(a):
    """
    ; mapping: the user's y along x, threads: 32, points: 32
    ; mapping: the user's x along y, threads: 8, points: 8
    ...
    """
    x, y = cuda.grid(2)
    a[x, y] = 0


@after("coarsen", floats(2**19), floats(1), launch=(2**11, 256))
def _(a, scale):
    """
    ; mapping: the user's x along x, threads: 256, points: 512
    ...
    v2: i32 = multiply! block_index.x, 512
    v3: i32 = add! v2, thread_index.x
    v4: i32 = add! v3, 256
    v5: bool = less v4, v1
    branch v5 to b else b
    v6: f32 = load scale.base[0 of scale.shape0]
    ...
    store a.base[v3 of a.shape0], v6
    store a.base[v4 of a.shape0], v6
    ...
    b:  ; a loop to b while v17 < v16
    ...
    store a.base[v17 of a.shape0], v19
    ...
    """
    a[cuda.grid(1)] = scale[0]


@after("divisors", floats(2**16), floats(40), np.float32(3), launch=(256, 256))
def _(out, a, d):
    """
    ...
    v5: f32 = divide 1, d
    v6: f32 = select v4, v5, nan
    b:  ; a loop to b while v8 < v9
    ...
    v13: f32 = divide_again v11, d, v6
    ...
    """
    total = np.float32(0)
    for x in a:
        total += x / d
    out[cuda.grid(1)] = total


@after("tiles", floats(256, 40), floats(256, 256), launch=((16, 16), (16, 16)))
def _(a, out):
    """
    ...
    barrier
    ...
    """
    j, i = cuda.grid(2)
    total = np.float32(0)
    for k in range(a.shape[1]):
        total += a[i, k] * a[j, k]
    out[i, j] = total


@after("interior", floats(2**19), floats(2**19), launch=(2**11, 256))
def _(a, out):
    """
    ...
    ; the interior
    v1: i32 = multiply! block_index.x, 256
    v2: i32 = add! v1, thread_index.x
    v3: i32 = add! v2, -3
    v4: f32 = load! a.base[v3 of a.shape0]
    ...
    """
    i, total = cuda.grid(1), np.float32(0)
    for k in range(-3, 4):
        if 0 <= i + k < len(a):
            total += a[i + k]
    out[i] = total


@after("reuse", floats(1025, 512), floats(1024, 512), launch=((16, 128), (32, 8)))
def _(a, out):
    """
    ...
    v22: f32 = subtract v17, v21
    v23: f32 = subtract v18, v17
    ...
    """
    x, y = cuda.grid(2)
    out[y, x] = a[y + 1, x] - a[y, x]


@after("overwrites", floats(2**16), floats(2**16), launch=(256, 256))
def _(a, out):
    """
    ...
    v3: f32 = load a.base[v2 of a.shape0]
    v4: i32 = reinterpret v3
    v5: i32 = hide_limit v4
    v6: i32 = reinterpret 0
    v7: bool = equal v5, v6
    v8: f32 = select v7, v3, 0
    store a.base[v2 of a.shape0], v8
    ...
    """
    i = cuda.grid(1)
    old = a[i]
    a[i] = 0
    out[i] = old


@after("widen", np.ones(2**17, np.int16), np.ones(2**16, np.int16), launch=(2**8, 256))
def _(pairs, out):
    """
    ...
    v9: u32 = load v4[0 of v8]
    ...
    v12: u32 = shift_right v9, 16
    ...
    """
    i = cuda.grid(1)
    out[i] = pairs[2 * i] & pairs[2 * i + 1]


@after("persist", floats(2**18), launch=(2**8, 256))
def _(a):
    """
    ; mapping: the user's x along x, threads: 256, points: 256
    ; persistent blocks: 1056
    ...
    """
    for i in range(cuda.grid(1), len(a), cuda.gridsize(1)):
        a[i] = 0


@after("padding", floats(1), launch=(2**11, 32))
def _(a):
    """
    ...
    store! shared1[v5 of 1055], 1
    ...
    """
    tile = cuda.shared.array((32, 32), np.float32)
    tile[cuda.threadIdx.x, 0] = 1
    cuda.syncthreads()
    a[0] = tile[0, 0]


@after("merge", floats(2**19), floats(2**13, 32), launch=(2**13, 64))
def _(a, out):
    """
    ...
    v8: f32 = load a.base[v6 of a.shape0]
    v9: f32 = load a.base[v7 of a.shape0]
    warp_barrier 4294967295
    v10: f32 = add v8, v9
    ...
    """
    pairs, t = cuda.shared.array(64, np.float32), cuda.threadIdx.x
    pairs[t] = a[cuda.grid(1)]
    cuda.syncthreads()
    if t < 32:
        out[cuda.blockIdx.x, t] = pairs[t] + pairs[t + 32]


@after("precompute", floats(1), 0.1, 0.3, launch=(2**11, 32), weak_floats=True)
def _(a, dt, dx):
    """
    ...
    store a.base[0 of a.shape0], precomputed0
    ...
    """
    a[0] = dt / dx**2


@after("limits", floats(1), 3)
def _(a, n):
    """
    ...
    v4: i32 = hide_limit v2
    v5: bool = less! v4, v3
    ...
    """
    for _ in range(0, -n, -1):
        a[0] = 1


@after("loads", floats(1), floats(1))
def _(a, b):
    """
    ...
    v3: f32 = hide_loaded v2
    ...
    """
    a[0] = b[0] + a[0]


@after("strides", floats(9), target="cpu")
def _(a):
    """
    ; restrict a.base
    ; the grid is repeated up to a.shape0
    v1: i32 = multiply! block_index.x, block_dim.x
    v2: i32 = add! v1, thread_index.x
    v3: i64 = convert v2
    v4: i32 = convert a.shape0
    v5: bool = less! v2, v4
    branch v5 to b else b
    store! a.base[v3 of a.shape0], 0
    return
    return
    """
    for i in range(cuda.grid(1), len(a), cuda.gridsize(1)):
        a[i] = 0


@after("gang", floats(1), target="cpu")
def _(a):
    """
    ; restrict a.base
    ; gangs along x
    ...
    v4: f32 = phi 1 from b, v9 from b
    v5: i32 = phi 0 from b, v8 from b
    v6: f32 = exit_copy v4
    ...
    store a.base[v3 of a.shape0], v6
    return
    """
    i, x = cuda.grid(1), np.float32(1)
    for _ in range(i):
        x += x
    a[i] = x


@after("hold", floats(1), 3)
def _(a, n):
    """
    ...
    v6: f32 = add v1, 2
    ...
    branch v9 to b else b
    v10: f32 = atomic_add a.base[0 of a.shape0], v1
    return
    """
    for _ in range(n):
        cuda.atomic.add(a, 0, 2)


@after("tallies", np.ones(1, np.int32), np.zeros(1, np.int32), target="cpu")
def _(keys, bins):
    """
    ; restrict keys.base
    ; a tally for bins.base
    ...
    """
    cuda.atomic.add(bins, keys[0] - 1, 1)


def run_warp_kernel(**options):
    @wp.kernel(module_options=options)
    def add(own: wp.array[float], common: wp.array[float]):
        own[wp.tid()] += 1.0
        common[0] += 1.0

    wp.launch(add, 1, [wp.zeros(1, device="cpu"), wp.zeros(1, device="cpu")], device="cpu")


def run_ufunc():
    @vectorize(["f8(f8)"], target="cpu")
    def checked(x):
        if x < 0:
            raise ValueError
        return x

    checked(np.ones(1))


CASES["updates"] = (
    run_warp_kernel,
    """
    ...
    v12: f32 = load own.base[v11 of own.extent]
    v13: f32 = add v12, 1
    store own.base[v11 of own.extent], v13
    v14: f32 = atomic_add (implicit) common.base[common.offset of common.extent], 1
    return
    """,
)
CASES["serial"] = (
    lambda: run_warp_kernel(deterministic=wp.DeterministicMode.RUN_TO_RUN),
    """
    ...
    v2: bool = less v1, user_grid.z
    ...
    """,
)
CASES["raises"] = (
    run_ufunc,
    """
    ...
    raise ValueError
    ...
    """,
)


@pytest.fixture(autouse=True)
def mappings():
    _core._try_mappings(True)
    yield
    _core._try_mappings(False)


@pytest.mark.parametrize("name", CASES)
def test_the_ir_after_each_pass(name, capfd):
    compile_, expected = CASES[name]
    assert_listed(listings(name, compile_, capfd)[-1], expected)


NEEDED = ["strip", "renew", "polls", "watch", "serial", "coarsen", "persist"]


@pytest.mark.parametrize("name", sorted(set(CASES) - set(NEEDED)))
def test_a_skipped_pass_is_missed_by_the_emitter(name, capfd, monkeypatch):
    """Those that are left out must run for the code to be right, and their own tests show that."""
    if name == "counting" and sys.version_info >= (3, 14):
        pytest.skip("this CPython already tests a `while` at its start")
    compile_, _ = CASES[name]
    with_it = listings("emit", compile_, capfd)[-1]
    monkeypatch.setenv("HEDDLE_SKIP_PASSES", name)
    assert listings("emit", compile_, capfd)[-1] != with_it


@pytest.mark.parametrize("name", [*NEEDED, "gangs"])
def test_only_an_optional_pass_can_be_skipped(name, monkeypatch):
    monkeypatch.setenv("HEDDLE_SKIP_PASSES", f"fuse,{name}")
    reason = "must run" if name in NEEDED else "is not a pass"
    with pytest.raises(ValueError, match=f"names '{name}', which {reason}"):
        CASES["fuse"][0]()


def test_skipping_all_passes_leaves_those_that_are_needed(capfd, monkeypatch):
    monkeypatch.setenv("HEDDLE_SKIP_PASSES", "all")
    assert "allocate" not in listings("emit", CASES["renew"][0], capfd)[-1]
    assert "fma" not in listings("emit", CASES["fuse"][0], capfd)[-1]


def test_every_pass_has_a_case():
    rows = re.findall(
        r'^    \{"(\w+)",', (TESTS.parent / "src/compiler/pipeline.c").read_text(), re.MULTILINE
    )
    assert set(rows) == set(CASES)


@pytest.mark.parametrize("stage", ["lower", "analyses", "emit"])
def test_the_listings_in_the_manual(stage, capfd):
    page = (TESTS.parent / "docs/architecture.md").read_text()

    def compile_():
        exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1] + "scale.inspect_source(target='gpu')", {})

    expected = re.search(rf"```text {stage}\n(.*?)```", page, re.DOTALL)[1]
    assert_listed(listings(stage, compile_, capfd)[-1], without_blocks(expected))
