"""Expressions that use each of Warp's builtins, and a program that evaluates them under any `wp`.

As a script, this runs the real Warp and saves what it computed.
"""

import importlib.util
import sys
from pathlib import Path

import numpy as np

ROWS = 24

INPUTS = {
    "float": "x y z p",
    "wp.float64": "d",
    "int": "i j",
    "wp.uint32": "n",
    "wp.vec2": "a2",
    "wp.vec3": "a b",
    "wp.vec4": "a4",
    "wp.vec3i": "ai bi",
    "wp.vec3d": "ad",
    "wp.mat22": "m2",
    "wp.mat33": "m k",
    "wp.mat44": "m4",
    "wp.quat": "q r",
    "wp.transform": "t u",
    "wp.spatial_vector": "s w",
}

# By family and by the result's type; a semicolon or a new line parts them. A family is one kernel. `p` lies
# between 0 and 1, `j` is not 0, and `q` and `r` are rotations.
CASES = {
    "dialect": {
        "int": """i / j; i // j; i % j; -7 / 2; -7 // 2; -7 % 2; i * 1103515245 + 12345; i << 28; i >> 1; ~i
            i & j; i | j; i ^ j; -i; int(x); int(wp.int8(i) * wp.int8(100)); int(wp.uint8(i) + wp.uint8(200))
            int(n >> wp.uint32(3)); abs(i); min(i, j); max(i, 2); len(a); len(m2); int(i < x); int(n > i)
            int(d < 0.1); int(not i); wp.cast(x, wp.int32); wp.where(x > y, i, j); table.shape[0]""",
        "float": """x % y; x // y; -7.0 % 2.0; x / y; float(i); p ** y; x ** 2.0; round(2.5)
            0.1 + x; table[-1]""",
        "wp.float64": """wp.float64(0.1); wp.float64(wp.pi); wp.float64(wp.float32(0.1)); wp.float64(-wp.e)
            wp.float64(x); wp.vec3d(0.1, 0.2, -0.3)[2]; d * wp.float64(0.3); wp.float64(wp.int64(5000000000))
            wp.float64(wp.float16(x) * wp.float16(y)); wp.float64(n * wp.uint32(4000000000)); wp.sin(d)""",
    },
    "widths": {
        "wp.int8": "wp.int8(i) // wp.int8(j); wp.int8(i) % wp.int8(j); wp.int8(-128) // wp.int8(j * 3)",
        "wp.int16": "wp.int16(i) // wp.int16(j); wp.floordiv(wp.int16(i), wp.int16(j))",
        "wp.int64": "(wp.int64(i) << wp.int64(33)) // wp.int64(j); wp.int64(i) / wp.int64(j)",
        "wp.uint8": "wp.uint8(i) // wp.uint8(j); wp.uint8(i) % wp.uint8(j)",
        "wp.uint32": "n // wp.uint32(j); wp.uint32(i) // wp.uint32(3)",
        "float": """float(wp.float16(x) // wp.float16(y)); float(wp.bfloat16(x) // wp.bfloat16(y))
            float(wp.bfloat16(x) * wp.bfloat16(0.1)); float(wp.sqrt(wp.bfloat16(p))); 1.0 // 0.1""",
    },
    "scalars": {
        "float": """wp.sin(x); wp.cos(x); wp.tan(p); wp.asin(x); wp.acos(x); wp.atan(x); wp.atan2(y, x)
            wp.sinh(x); wp.cosh(x); wp.tanh(x); wp.exp(x); wp.log(p); wp.log2(p); wp.log10(p); wp.sqrt(p)
            wp.cbrt(x); wp.pow(p, y); wp.erf(x); wp.erfc(x); wp.erfinv(p); wp.erfcinv(p); wp.degrees(x)
            wp.radians(x); wp.floor(x); wp.ceil(x); wp.trunc(x); wp.frac(x); wp.round(x); wp.rint(x)
            wp.round(float(i) * 0.5); wp.rint(float(i) * 0.5); wp.round(0.49999997); wp.abs(x); wp.sign(x)
            wp.sign(0.0); wp.step(x); wp.nonzero(wp.trunc(x)); wp.copysign(x, y); wp.min(x, y); wp.max(x, y)
            wp.min(wp.nan, x); wp.clamp(x, -0.5, p); wp.lerp(x, y, p); wp.smoothstep(-1.0, 2.0, x)
            wp.add(x, y); wp.sub(x, y); wp.mul(x, y); wp.div(x, y); wp.mod(x, y); wp.floordiv(x, y)
            wp.neg(x); wp.pos(x); wp.div_approx(x, y); wp.tau + wp.half_pi + wp.phi + wp.ln2 + wp.LOG10E""",
        "int": """wp.div(i, j); wp.floordiv(i, j); wp.mod(i, j); wp.sign(i); wp.abs(i); wp.clamp(i, -2, 3)
            wp.bit_and(i, j); wp.bit_or(i, j); wp.bit_xor(i, j); wp.lshift(i, 2); wp.rshift(i, 1)
            wp.bit_count(i); wp.bit_count(wp.int8(i)); wp.bit_count(wp.int64(i))
            wp.invert(i); int(wp.unot(x > y)); int(wp.isnan(wp.sqrt(x))); int(wp.isinf(wp.exp(x * 99.0)))
            int(wp.isfinite(wp.vec2(y, wp.sqrt(x)))); wp.len(a4)
            wp.lower_bound(table, x); wp.lower_bound(table, 1, 4, x)""",
    },
    "vectors": {
        "float": """wp.dot(a, b); wp.ddot(m, k); wp.length(a); wp.length_sq(a4); wp.trace(m); wp.min(a)
            wp.max(a4); wp.determinant(m2); wp.determinant(m); wp.determinant(m4); wp.norm_l1(a)
            wp.norm_l2(a); wp.norm_huber(a, 2.0); wp.norm_pseudo_huber(a); a.y; a[-1]; a[wp.abs(i) % 3]
            m[1, 2]; m[2][0]; m[wp.abs(i) % 3, wp.abs(j) % 3]; float(wp.argmin(a)); float(wp.argmax(a4))
            float(a == a); float(a == b)""",
        "wp.vec3": """a + b; a - b; -a; a * x; x * a; a / x; x / a; a % b; m * a; a * m; m @ a; wp.cross(a, b)
            wp.normalize(a); wp.normalize(wp.vec3()); wp.cw_mul(a, b); wp.cw_div(a, b); wp.min(a, b)
            wp.max(a, b); wp.abs(a); wp.sign(a); wp.lerp(a, b, p); wp.get_diag(m); wp.smooth_normalize(a)
            wp.vec3(x); wp.vec3(ad); a4[1:]; m[:, 1]; m[wp.abs(i) % 3]; wp.vector(x, y, z); a[::-1]
            wp.where(x > y, a, b)""",
        "wp.vec3i": "ai + bi; ai * j; ai / j; ai & bi; ai | bi; ai ^ bi; ~ai; wp.vec3i(a); wp.cw_mul(ai, bi)",
        "wp.vec3d": "wp.normalize(ad); ad * d; wp.cross(ad, wp.vec3d(a))",
        "wp.mat22": "wp.inverse(m2); wp.inverse(wp.mat22()); m[1:, :2]; wp.matrix(x, y, z, p, shape=(2, 2))",
        "wp.mat33": """m + k; m - k; m * k; m * x; m / x; wp.transpose(m); wp.inverse(m); wp.inverse_approx(m)
            wp.outer(a, b); wp.skew(a); wp.diag(a); wp.identity(n=3, dtype=float); wp.mat33(x)
            wp.cw_mul(m, k)
            wp.matrix_from_rows(a, b, a); wp.matrix_from_cols(a, b, b); wp.lerp(m, k, p)""",
        "wp.mat44": "wp.inverse(m4); m4 * m4",
    },
    "rotations": {
        "float": """wp.dot(q, r); wp.length(q); q.w; wp.quat_twist_angle(a, q)
            wp.quat_twist_angle_signed(a, q)""",
        "wp.vec3": """wp.quat_rotate(q, a); wp.quat_rotate_inv(q, a); wp.quat_to_rpy(q); axis_times_angle(q)
            wp.quat_to_euler(q, 0, 1, 2); wp.quat_to_euler(q, 2, 1, 0); wp.quat_to_euler(q, 1, 2, 0)
            wp.quat_to_euler(q, 2, 0, 2); t.p; wp.transform_get_translation(t); wp.transform_point(t, a)
            wp.transform_point(m4, a); wp.transform_vector(t, a); wp.transform_vector(m4, a)
            wp.spatial_top(s); wp.spatial_bottom(s); wp.velocity_at_point(s, a)""",
        "wp.quat": """q * r; q + r; q * x; wp.quat(); wp.quat(a, x); wp.quaternion(x, y, z, p)
            wp.quat_identity()
            wp.normalize(q + r); wp.normalize(wp.quat()); wp.quat_inverse(q); wp.quat_from_axis_angle(a, x)
            wp.quat_rpy(x, y, z); wp.quat_slerp(q, r, p); wp.quat_from_matrix(wp.quat_to_matrix(q))
            wp.quat_from_euler(a, 0, 1, 2); wp.quat_from_euler(a, 2, 0, 1); wp.quat_twist(a, q); t.q
            wp.transform_get_rotation(t); wp.quat_between_vectors(a, b)""",
        "wp.mat33": "wp.quat_to_matrix(q)",
        "wp.mat44": "wp.transform_to_matrix(t); wp.transform_compose(a, q, b)",
        "wp.transform": """t * u; t + u; t * x; wp.transform(); wp.transform(p=a); wp.transform(a, q)
            wp.transformation(a, q); wp.transform_identity(); wp.transform_multiply(t, u); wp.lerp(t, u, p)
            wp.transform_inverse(t); wp.transform_from_matrix(wp.transform_to_matrix(t)); moved(t, a, r)
            decomposed(wp.transform_compose(a, q, wp.abs(b)))""",
        "wp.spatial_vector": """wp.spatial_vector(a, b) * wp.spatial_dot(s, w); wp.spatial_cross(s, w)
            wp.spatial_cross_dual(s, w); wp.spatial_adjoint(m, k) * s; wp.transform_twist(t, s)
            wp.transform_wrench(t, s)""",
    },
    "decompositions": {
        "wp.vec2": "singular_values2(m2)",
        "wp.vec3": "singular_values3(m); eigenvalues(m + wp.transpose(m))",
        "wp.mat33": "qr_sum(m)",
    },
    "random": {
        "wp.uint32": """wp.rand_init(i); wp.rand_init(i, j); wp.randu(state); wp.uint32(wp.randi(state))
            wp.randu(state, wp.uint32(5), wp.uint32(50)); wp.uint32(wp.randi(state, -10, 10)); state
            wp.cast(wp.randf(state), wp.uint32); wp.poisson(state, p * 9.0)
            wp.poisson(state, 10.0 + p * 90.0)
            wp.poisson(state, 0.0); wp.uint32(wp.sample_cdf(state, table)); state""",
        "float": "wp.randf(state, x, y); wp.randn(state); drawn_by_callee(state); wp.randf(state)",
        "wp.vec2": """wp.sample_triangle(state); wp.sample_unit_ring(state); wp.sample_unit_disk(state)
            wp.sample_unit_square(state)""",
        "wp.vec3": """wp.sample_unit_sphere_surface(state); wp.sample_unit_sphere(state)
            wp.sample_unit_hemisphere_surface(state); wp.sample_unit_hemisphere(state)
            wp.sample_unit_cube(state)""",
    },
    "noise": {
        "float": """wp.noise(n, x); wp.noise(n, a2); wp.noise(n, a); wp.noise(n, a4); wp.pnoise(n, x * 4.0, 3)
            wp.pnoise(n, a2 * 4.0, 3, 2); wp.pnoise(n, a * 4.0, 2, 3, 4)""",
        "wp.vec2": "wp.curlnoise(n, a2, wp.uint32(2), 1.5, 0.7)",
        "wp.vec3": "wp.curlnoise(n, a, wp.uint32(2))",
    },
    "atomics": {
        "int": """wp.atomic_add(counts, row, i); wp.atomic_sub(counts, row, j); wp.atomic_min(counts, row, j)
            wp.atomic_max(counts, row, i); wp.atomic_or(counts, row, 12); wp.atomic_and(counts, row, j)
            wp.atomic_xor(counts, row, i); wp.atomic_exch(counts, row, 2); wp.atomic_cas(counts, row, j, 9)
            counts[row]""",
        "wp.vec3": """wp.atomic_add(sums, row, 1, a); wp.atomic_sub(sums, row, 1, b)
            wp.atomic_min(sums, row, 1, a); wp.atomic_max(sums, row, 1, b); sums[row, 1]""",
    },
    "printing": {
        "int": "shown(row, i, n, x, a, m2, q, t)",
    },
}

HELPERS = """
@wp.func
def axis_times_angle(q: wp.quat):
    axis = wp.vec3()
    angle = float(0.0)
    wp.quat_to_axis_angle(q, axis, angle)
    return axis * angle

@wp.func
def moved(t: wp.transform, p: wp.vec3, q: wp.quat):
    wp.transform_set_translation(t, p)
    wp.transform_set_rotation(t, q)
    return t

@wp.func
def decomposed(m: wp.mat44):
    position, rotation, scale = wp.transform_decompose(m)
    return wp.transform(position + scale, rotation)

@wp.func
def singular_values2(m: wp.mat22):
    u, sigma, v = wp.svd2(m)
    return sigma + (u * wp.diag(sigma) * wp.transpose(v) - m) * wp.vec2(1.0, 2.0)

@wp.func
def singular_values3(m: wp.mat33):
    u = wp.mat33()
    sigma = wp.vec3()
    v = wp.mat33()
    wp.svd3(m, u, sigma, v)
    error = (u * wp.diag(sigma) * wp.transpose(v) - m) * wp.vec3(1.0, 2.0, 3.0)
    return sigma * wp.determinant(u) * wp.determinant(v) + error

@wp.func
def eigenvalues(m: wp.mat33):
    q, d = wp.eig3(m)
    error = (q * wp.diag(d) * wp.transpose(q) - m) * wp.vec3(1.0, 2.0, 3.0)
    return wp.vec3(wp.min(d), wp.max(d), d[0] + d[1] + d[2]) + error

@wp.func
def qr_sum(m: wp.mat33):
    q, r = wp.qr3(m)
    return q + r * 2.0

@wp.func
def drawn_by_callee(state: wp.uint32):
    return wp.randf(state)

@wp.func
def shown(row: int, i: int, n: wp.uint32, x: float, a: wp.vec3, m: wp.mat22, q: wp.quat, t: wp.transform):
    if row == 3:
        wp.printf("%d|%5.2f|%u|%x|%s|%e|100%%\\n", i, x, n, i, "text", x)
        print(i)
        print(n)
        print(x)
        print(x > 0.0)
        print("text")
        print(a)
        print(m)
        print(q)
        wp.print(t)
        wp.expect_eq(i, i + 1)
        wp.expect_eq(a, a)
        wp.expect_neq(i, i)
        wp.expect_near(x, x + 0.01, 0.1)
    return wp.block_dim() * 0
"""


def expressions(text):
    return [part.strip() for line in text.splitlines() for part in line.split(";")]


def source(package):
    """A module with a kernel for each family."""
    lines = [f"import {package} as wp", "wp.set_module_options({'enable_backward': False})", HELPERS]
    inputs = [(name, kind) for kind, names in INPUTS.items() for name in names.split()]
    for family, groups in CASES.items():
        parameters = [f"all_{name}: wp.array[{kind}]" for name, kind in inputs]
        parameters += ["table: wp.array[float]", "counts: wp.array[int]", "sums: wp.array2d[wp.vec3]"]
        parameters += [f"out{k}: wp.array2d[{kind}]" for k, kind in enumerate(groups)]
        lines += ["@wp.kernel", f"def {family}({', '.join(parameters)}):", "    row = wp.tid()"]
        lines += [f"    {name} = all_{name}[row]" for name, _ in inputs]
        lines.append("    state = wp.rand_init(i, row)")
        for k, text in enumerate(groups.values()):
            lines += [f"    out{k}[row, {n}] = {case}" for n, case in enumerate(expressions(text))]
    return "\n".join(lines) + "\n"


def load(package, folder):
    path = Path(folder) / f"{package.replace('.', '_')}_kernels.py"
    path.write_text(source(package))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def inputs(wp):
    """By name: the type, and a value for each row. RandomState is the same in every NumPy."""
    random, made = np.random.RandomState(1), {}
    for kind, names in INPUTS.items():
        dtype = eval(kind, {"wp": wp})
        for name in names.split():
            shape = (ROWS, *getattr(dtype, "_shape_", ()))
            values = random.uniform(0.2, 2.5, shape) * random.choice([-1, 1], shape)
            if kind in ("wp.quat", "wp.transform"):
                values[:, -4:] /= np.linalg.norm(values[:, -4:], axis=1, keepdims=True)
            if kind in ("int", "wp.vec3i"):
                values = (values * 5).astype(np.int32)
            special = {"p": np.abs(values) / 2.6, "n": (np.abs(values) * 1.7e9).astype(np.int64)}
            made[name] = dtype, special.get(name, values)
    return made


def run(module, family, device):
    """The rows of results, by expression."""
    wp = module.wp
    with wp.ScopedDevice(device):
        given = [wp.array(values, dtype=dtype) for dtype, values in inputs(wp).values()]
        given += [wp.array([0.1, 0.3, 0.35, 0.8, 1.0], dtype=float), wp.ones(ROWS, dtype=int)]
        given.append(wp.ones((ROWS, 2), dtype=wp.vec3))
        groups = [(eval(kind, {"wp": wp}), expressions(text)) for kind, text in CASES[family].items()]
        outputs = [wp.zeros((ROWS, len(cases)), dtype=dtype) for dtype, cases in groups]
        wp.launch(getattr(module, family), dim=ROWS, inputs=given, outputs=outputs)
    return {
        f"{family} {k}.{n}: {case}": output.numpy()[:, n]
        for k, ((_, cases), output) in enumerate(zip(groups, outputs, strict=True))
        for n, case in enumerate(cases)
    }


if __name__ == "__main__":
    import pickle

    import warp

    warp.config.log_level, warp.config.optimization_level = warp.LOG_ERROR, 0
    warp.config.kernel_cache_dir = sys.argv[1]
    kernels = load("warp", sys.argv[1])
    found = {key: rows.tolist() for family in CASES for key, rows in run(kernels, family, "cpu").items()}
    Path(sys.argv[1], "results").write_bytes(pickle.dumps((warp.__name__, warp.__version__, found)))
