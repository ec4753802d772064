"""The language of Warp's kernels, beyond its builtins."""

import enum
from functools import partial
from typing import Any, Literal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import heddle.warp as wp
from heddle import cuda
from heddle.errors import KernelWarning, TypingError
from listings import listings


@pytest.fixture(autouse=True)
def on_cuda():
    with wp.ScopedDevice("cuda:0"):
        yield


def results(kernel, count, *inputs, dtype=float, dim=1):
    out = wp.zeros(count, dtype=dtype)
    wp.launch(kernel, dim, [out, *inputs])
    return out.numpy().tolist()


@wp.struct
class Body:
    flag: wp.uint8
    position: wp.vec3
    mass: wp.float64
    frame: wp.mat22


@wp.struct
class World:
    bodies: wp.array[Body]
    first: Body
    absent: wp.array2d[float]
    state: wp.uint32


def test_a_variable_changes_alone_by_item_field_and_slice():
    @wp.func
    def spoiled(v: wp.vec3):
        v[0] = 99.0
        return v.x

    @wp.kernel
    def change(out: wp.array[wp.vec3], k: int):
        a = wp.vec3(1.0, 2.0, 3.0)
        b = a
        b[k] = spoiled(a)
        b.z += 4.0
        b[0 if k else 1] *= 2.0 if k else 3.0
        m = wp.mat33()
        for i in range(3):
            m[i, i] = float(i + 1)
            m[i][k] += 10.0
        m[2] = a
        m[:2, 2] = wp.vec2(7.0, 8.0)
        body = Body()
        if k == 1:
            body.position[k] = 5.0
        body.frame[k, 0] = 6.0
        t = wp.transform_identity()
        t.p.y = 4.0
        out[0], out[1], out[2], out[3], out[4] = a, b, m[0], m[1], m[2]
        out[5], out[6] = body.position + wp.vec3(body.frame[1], 0.0), t.p

    expected = [[1, 2, 3], [2, 99, 7], [1, 10, 7], [0, 12, 8], [1, 2, 3], [6, 5, 0], [0, 4, 0]]
    assert results(change, 7, 1, dtype=wp.vec3) == expected


def test_a_change_decides_the_constant_branches_after_it():
    @wp.func
    def counted():
        v = wp.vec2i()
        while v[0] < 3:
            v[0] += 1
        v[1] = 1
        if v[1] == 1:
            return v[0]

    @wp.kernel
    def count(out: wp.array[int]):
        v = wp.vec2i()
        v[0] = 1
        out[0] = (counted() if v[0] else None) + 1

    assert results(count, 1, dtype=int) == [4]


def test_threads_write_only_their_own_parts_of_an_element_and_updates_are_atomic():
    @wp.kernel
    def share(bodies: wp.array[Body], v: wp.array2d[wp.vec3], n: wp.array[int], h: wp.array[wp.float16]):
        i = wp.tid()
        bodies[0].mass += wp.float64(0.5)
        bodies[0].frame[1, i % 2] -= 1.0
        bodies[1 + i // 3].position[i % 3] = float(i)
        v[0][1] += wp.vec3(1.0, 2.0, 3.0)
        v[0, 0].y += 1.0
        n[0] += 2
        n[1] |= 1 << i % 31
        copy = v[0, 0]
        copy.x = 1.0
        if i < 2000:
            h[0] += wp.float16(1.0)

    count = 30000
    bodies, v = wp.zeros(1 + count // 3, dtype=Body), wp.zeros((1, 2), dtype=wp.vec3)
    n, h = wp.zeros(2, dtype=int), wp.zeros(1, dtype=wp.float16)
    wp.launch(share, count, [bodies, v, n, h])
    found = bodies.numpy()
    assert (found["mass"][0], found["frame"][0].tolist()) == (count / 2, [[0, 0], [-count / 2] * 2])
    assert_array_equal(found["position"][1:].ravel(), np.arange(count))
    assert v.numpy().tolist() == [[[0, count, 0], [count, 2 * count, 3 * count]]]
    assert (n.list(), h.list()) == ([2 * count, 2**31 - 1], [2000])


def test_an_update_of_a_threads_own_element_is_plain_only_where_no_other_thread_can_tell(capfd):
    @wp.kernel
    def update(own: wp.array[int], other: wp.array[int], shared: wp.array[int]):
        i = wp.tid()
        own[i] += 1
        shared[i] += 1
        shared[0] += 1
        other[0] -= 1

    def atomics(own, other):
        arrays = [own, other, wp.zeros(4, dtype=int, device="cpu")]
        launch = partial(wp.launch, update, 4, arrays, device="cpu")
        return listings("emit", launch, capfd)[-1].count("atomic_add")

    a, b = np.zeros(4, np.int32), np.zeros(4, np.int32)
    repeating = np.lib.stride_tricks.as_strided(a, strides=(0,))
    assert [atomics(a, b), atomics(a, a[3:]), atomics(repeating, b)] == [3, 4, 4]
    assert (a.tolist(), b.tolist()) == ([6, 2, 2, -2], [-8, 0, 0, 0])


def test_structs_nest_hold_arrays_and_are_constants():
    heavy = Body(mass=8.0, position=(1, 2, 3))

    @wp.func
    def add(a: Body, b: Body):
        return Body(a.flag, a.position + b.position, mass=a.mass + b.mass)

    @wp.kernel
    def use(out: wp.array[float], world: World):
        world.bodies[1] = add(world.first, heavy)
        world.first.mass = wp.float64(1.0)
        local = World()
        local.bodies = world.bodies
        local.bodies[0].flag = wp.uint8(7)
        out[0] = float(world.first.mass) + wp.where(world.absent, 10.0, 20.0) + float(world.absent.shape[1])
        out[1] = wp.randf(world.state) - wp.randf(world.state)  # as in Warp, a field does not advance

    world = World()
    world.bodies, world.first.mass, world.first.flag = wp.array([heavy, Body()], dtype=Body), 0.25, 3
    assert results(use, 2, world) == [21, 0]
    assert [(b.flag, list(b.position), b.mass) for b in world.bodies.list()] == [
        (7, [1, 2, 3], 8),
        (3, [1, 2, 3], 8.25),
    ]
    assert world.first.mass == 0.25
    with pytest.raises(TypeError, match="the field 'bodies' is array"):
        world.bodies = wp.zeros(1)
    with pytest.raises(TypeError, match="holds an array"):
        wp.zeros(1, dtype=World)


def test_overloads_generics_defaults_and_references():
    @wp.func
    def code(x: Any):
        return 0.0

    @wp.func
    def code(x: float, scale: float = 1.0):  # noqa: F811
        return scale

    @wp.func
    def code(x: int):  # noqa: F811
        return 2.0

    @wp.func
    def code(x: wp.types.vector(length=Any, dtype=wp.Float)):  # noqa: F811
        return float(len(x))

    @wp.func
    def swap(a: wp.ref[float], b: wp.ref[float]):
        if a == b:
            return False
        a, b = b, a
        return True

    @wp.kernel
    def choose(out: wp.array[float], x: Any, xs: wp.array(dtype=Any), last: float = 9.0):
        out[0], out[1], out[2], out[3] = code(1.5), code(1), code(scale=5.0, x=1.0), code(x)
        v = wp.vec2(last, code(xs[0]))
        out[4] = float(swap(v[0], out[5])) + v[0] + v[1]

    assert results(choose, 6, wp.vec4d(), wp.zeros(1, dtype=wp.mat22)) == [1, 2, 5, 4, 1, 9]
    assert results(choose, 6, 7, wp.zeros(1, dtype=wp.vec3), 0) == [1, 2, 5, 2, 3, 0]
    assert [code(1.5), code(1), code(wp.vec3()), code(wp.quat())] == [1, 2, 3, 0]


def test_each_function_keeps_its_own_dialect():
    @cuda.jit(device=True)
    def as_numba(a, b):
        return a // b, a % b, a * 2**30, a * 0.1

    @wp.func
    def as_warp(a: int, b: int):
        return a // b, a % b, a * 2**30, float(a) * 0.1

    @wp.func
    def both(out: wp.array[wp.float64], a: int):
        out[0], out[1], out[2], out[3] = as_numba(a, 2)
        out[4], out[5], out[6], out[7] = as_warp(a, 2)

    @wp.kernel
    def from_warp(out: wp.array[wp.float64], a: int):
        both(out, a)

    @cuda.jit
    def from_numba(out, a):
        both(out, a)
        v, state = wp.vec2d(a // 2, 0), wp.rand_init(1)
        v[1] = wp.randf(state) != wp.randf(state)
        out[8] = wp.length_sq(v * 2)

    expected = [-4, 1, -7 * 2**30, -7 * 0.1, -4, -1, 2**30, float(np.float32(-7) * np.float32(0.1))]
    assert results(from_warp, 8, -7, dtype=wp.float64) == expected
    out = wp.zeros(9, dtype=wp.float64)
    from_numba[1, 1](out, -7)
    assert out.list() == [*expected, 68]


def test_static_is_evaluated_as_the_kernel_is_defined():
    class Mode(enum.IntEnum):
        ON = 3

    steps, kernels = {"first": wp.sqrt, "second": wp.floor}, []
    for n in (1, 2):

        @wp.kernel
        def apply(out: wp.array[float], v: wp.vec3):
            for i in range(wp.static(n)):  # noqa: B023
                out[i] = wp.static(list(steps.values())[i])(6.25)
            if wp.static("third" in steps):
                out[2] = wp.static(steps["third"])
            else:
                out[2] = float(wp.static(len(v) * 2) + wp.static(sum(k for k in range(4))) + Mode.ON / 2)

        kernels.append(apply)
    assert [results(kernel, 3, wp.vec3()) for kernel in kernels] == [[2.5, 0, 13], [2.5, 6, 13]]


@pytest.mark.parametrize("dim", [5, (300,), (3, 300), (2, 3, 5), [2, 3, np.int64(4), 5], (70000, 1, 129)])
def test_each_index_of_dim_has_one_thread(dim):
    shape = (*np.atleast_1d(dim), 1, 1, 1)[:4]
    out = wp.zeros(shape, dtype=wp.uint8)
    wp.launch(count_visits, dim, [out])
    assert (out.numpy() == 1).all()


def test_a_dim_too_long_for_the_grids_y_goes_along_x():
    out = wp.zeros((70000, 2, 1, 1), dtype=wp.uint8)
    wp.launch(count_visits, (70000, 2), [out], block_dim=2)
    assert (out.numpy() == 1).all()


@wp.kernel
def count_visits(out: wp.array4d[wp.uint8]):
    i, j, k, m = wp.tid()
    out[i, j, k, m] += wp.uint8(1)


def test_local_arrays_ranges_and_a_stray_index():
    @wp.kernel
    def gather(out: wp.array[float], k: int):
        local = wp.zeros(shape=(2, 2), dtype=wp.vec2)
        for i in range(3, -1, -1):
            local[i // 2, i % 2][1] += float(i)
        out[0] = local[1, 1].y + local[0, 0].x + wp.select(k > 1, 0.5, 0.25)
        out[1] = local[1, 0][k]

    assert results(gather, 2, 1) == [3.5, 2]
    with pytest.warns(KernelWarning, match="an index of a vec2f is out of range"):
        assert results(gather, 2, 2) == [3.25, 0]


def test_the_lesser_spellings_of_warp():
    @wp.kernel
    def spell(out: wp.array[float], m: wp.types.Matrix[float, Literal[2], Literal[2]]):
        top, bottom = m
        v = wp.types.vector(1.0, 2.0, dtype=type(out).dtype)
        out[0] = dot(top, v) + wp.matrix_from_rows(*m)[1, 1] + bottom.x  # noqa: F821
        out[1] = wp.float(out.shape[3] + out.shape[-1] + v.length)
        out[2] = wp.nan
        wp.atomic_min(out, 2, 5.0)
        for i in range(2):
            for i in range(3):  # noqa: B007
                pass
            out[3] += float(wp.static(i))

    assert results(spell, 4, wp.mat22(1, 2, 3, 4)) == [12, 6, 5, 4]


def test_a_function_that_may_run_off_its_end_gives_a_plain_value():
    @wp.func
    def side(x: int):
        if x < 0:
            return -7
        elif x >= 0:
            return 2**30

    @wp.func
    def first_past(x: int):
        for i in range(9):
            if i > x:
                return wp.vec2(float(i), 4.0)

    @wp.func
    def second(v: wp.vec2):
        return v.y

    @wp.kernel
    def use(out: wp.array[float], n: int):
        out[0], out[1], out[2] = float(side(n) * 4), float(side(-n) // 2), float(takes_int(side(-n)) % 2)
        v = first_past(n)
        out[3], out[4], out[5] = v[0], wp.length(v), second(v) + (-v * 2.0).x
        v.y += 1.0
        out[6] = v.y

    assert results(use, 7, 2) == [0, -4, -1, 3, 5, -2, 5]


# fmt: off
def in_hexadecimal(out: wp.array[float], n: int):
    out[0] = float(0xF / 0x2) - 4.0


def with_exponents(out: wp.array[float], n: int):
    out[0] = -7e0 % 4e0 + 6.0


def over_two_lines(out: wp.array[float], n: int):
    out[0] = float(7 /  # a comment
                   2)


def of_truths(out: wp.array[float], n: int):
    if n and (n or 0):
        out[0] = float(int(n and 5) + int(0 or n) + int(n > 0 and (n or 1)))
# fmt: on


@pytest.mark.parametrize("function", [in_hexadecimal, with_exponents, over_two_lines, of_truths])
def test_what_python_settles_before_there_is_bytecode_is_as_in_warp(function):
    assert results(wp.kernel(function), 1, 9) == [3]


def test_a_kernel_follows_a_function_that_is_defined_again():
    notebook = {"__name__": "notebook", "wp": wp, "SCALE": 1.0}
    cell = "@wp.func\ndef force(): return {} * SCALE"
    exec(cell.format(1.0) + "\n@wp.kernel\ndef step(out: wp.array[float]): out[0] = force()", notebook)
    step = notebook["step"]
    seen = results(step, 1)
    exec(cell.format(2.0), notebook)
    seen += results(step, 1)
    notebook["SCALE"] = 5.0
    seen += results(step, 1)
    wp.get_module("notebook").mark_modified()
    assert seen + results(step, 1) == [1, 2, 2, 10]
    wp.set_module_options({"fast_math": True}, module=step.module)
    assert step.options["fast_math"]


def test_the_inverse_of_four_rows_survives_cancellation():
    @wp.kernel
    def invert(out: wp.array[wp.mat44], m: wp.mat44):
        out[0] = wp.inverse(m)

    given = (1 + np.eye(4) / 100 + np.arange(4) / 7).astype(np.float32)
    found = results(invert, 1, given, dtype=wp.mat44)[0]
    np.testing.assert_allclose(found, np.linalg.inv(given.astype(np.float64)), rtol=1e-6)


CONSTANT = wp.vec3(1.0)


@wp.func
def takes_int(n: int):
    return n


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("a + wp.vec2()", "cannot add vec3f and vec2f"),
        ("a + 1.0", "cannot add vec3f and float32"),
        ("a * a", "cannot multiply vec3f by vec3f"),
        ("wp.mat22() * a", "cannot multiply mat22f by vec3f"),
        ("wp.vec3i() * 0.5", "cannot scale vec3i by float32"),
        ("wp.dot(a, wp.vec3d())", "dot product of vec3f and vec3d"),
        ("wp.vec3(1.0, 2.0)", "a vec3f has 3 numbers, but got 2"),
        ("a[3]", "an index of a vec3f is out of range"),
        ("a.w", "vec3f has no attribute 'w'"),
        ("a.w = 1.0", "vec3f has no attribute 'w'"),
        ("CONSTANT[0] = 1.0", "is a constant or a temporary"),
        ("(a if out[0] else -a)[0] = 1.0", "is a constant or a temporary"),
        ("out[0] = a", "must be a number, not vec3f"),
        ("takes_int(1.5)", "the parameter 'n' of takes_int is int32, but got float32"),
        ("wp.atomic_add(out, 0, 0, 1.0)", "with 2 indices"),
        ("wp.printf('%d', 1.5)", "cannot show float32 with %d"),
        ("wp.printf('%n', 1)", "cannot show int32 with %n"),
        ("wp.printf('%d %', 1, 2)", "cannot show int32 with %"),
        ("wp.printf('%d')", "too few values"),
        ("wp.randf(1)", "a random state is a uint32"),
        ("wp.static(out[0])", "not known when compiling"),
        ("wp.tile_load(out, shape=4)", "do not support Warp's tiles, such as wp.tile_load"),
        ("wp.mesh_query_point(1, a, 1.0)", "do not support Warp's meshes"),
    ],
)
def test_a_mistake_is_told_at_its_line(statement, message):
    scope = dict(globals())
    exec(f"def wrong(out: wp.array[float], a: wp.vec3):\n    pass\n    {statement}", scope)
    with pytest.raises(TypingError, match=f"(?s){message}.*line 3, in wrong"):
        results(wp.kernel(scope["wrong"]), 1, wp.vec3())


def test_a_static_condition_may_skip_a_turn():
    @wp.kernel
    def odd_terms(out: wp.array[int]):
        total = 0
        for i in range(6):
            if wp.static(i % 2 == 0):
                continue
            if out[0] == i:
                continue
            total += wp.static(10**i)
        out[0] = total

    out = wp.full(1, 3)
    wp.launch(odd_terms, 1, [out])
    assert out.list() == [100010]
