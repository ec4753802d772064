"""What a user reads when a kernel cannot be compiled."""

import math
import random

import numpy as np
import pytest

from heddle import cuda, float32
from heddle.errors import TypingError, UnsupportedError
from support import assert_same, blank, counting, line_of

# A kernel's body, where `a` is a 1-d float32 array, `m` a 2-d int64 array and `n` an int64; then what the
# message says. The fault is on the line marked with `#`, or else on the first.
MISTYPED = {
    "array_arithmetic": ("a[0] = a + 1", "must be a number, not array(float32, 1d, C)"),
    "float_bits": ("a[0] = a[1] & 1", "cannot apply `&` to float32 and int64"),
    "float_invert": ("a[0] = ~a[1]", "cannot apply `~` to float32"),
    "float_index": ("a[n / 2] = 0", "index must be an integer, not float64"),
    "bool_index": ("a[n > 0] = 0", "index must be an integer, not bool"),
    "complex_slice": ("a[0] = a[1j:][0]", "must be a number, not complex128"),
    "is_on_two_widths": ("a[0] = cuda.threadIdx.x is n", "cannot apply `is` to int32 and int64"),
    "float_of_a_word": ("a[0] = float('0x10')", "must be a number, not str"),
    "too_many_indices": ("a[0, 1] = 0", "2 indices are too many for array(float32, 1d, C)"),
    "index_a_number": ("a[0] = n[0]", "cannot index int64"),
    "store_a_view": ("a[0] = m[0]", "must be a number, not array(int64, 1d, C)"),
    "store_a_string": ("a[0] = 'one'", "must be a number, not str"),
    "store_a_string_in_a_slice": ("m[:, 0] = 'one'", "must be a number, not str"),
    "assign_to_a_tuple": ("m.shape[0] = 1", "cannot assign to an item of (int64, int64)"),
    "array_truth": ("if a: a[0] = 1", "array(float32, 1d, C) is neither true nor false"),
    "len_of_a_number": ("a[0] = len(n)", "int64 has no len()"),
    "loop_over_a_number": ("for i in n: a[i] = 0", "cannot loop over int64"),
    "unpack_too_few": ("i, j, k = m.shape", "cannot unpack (int64, int64) into 3 values"),
    "unpack_a_number": ("i, j = cuda.grid(1)", "cannot unpack int64 into 2 values"),
    "tuple_index_too_large": ("a[0] = m.shape[2]", "tuple index out of range for (int64, int64)"),
    "mixed_tuple_index": ("x = (a, n)[n]", "cannot choose at run time"),
    "unknown_name": ("a[0] = missing", "name 'missing' is not defined"),
    "unknown_attribute": ("a[0] = a.lenght", "array(float32, 1d, C) has no attribute 'lenght'"),
    "unknown_axis": ("a[0] = cuda.threadIdx.w", "has no attribute 'w'"),
    "unassigned": ("a[0] = x\nx = 1", "'x' is used before it has a value"),
    "two_types": ("x = a if n else n\na[0] = x  #", "array(float32, 1d, C)"),
    "call_a_number": ("a[0] = n(1)", "cannot call int64"),
    "too_many_arguments": ("a[0] = math.sqrt(n, n)", "math.sqrt() takes 1 argument, but got 2"),
    "missing_argument": ("a[0] = halve()", "missing its argument 'x'"),
    "unknown_keyword": ("a[0] = halve(n, by=3)", "unexpected keyword argument 'by'"),
    "math_of_an_array": ("a[0] = math.sin(a)", "must be a number, not array(float32, 1d, C)"),
    "four_axis_grid": ("i = cuda.grid(4)", "can only be 1, 2 or 3"),
    "run_time_grid": ("i = cuda.grid(n)", "must be a constant"),
    "run_time_shape": ("s = cuda.shared.array(n, float32)", "must be a constant"),
    "negative_shape": ("s = cuda.local.array(-1, float32)", "cannot be negative"),
    "too_much_shared": ("s = cuda.shared.array(12289, float32)", "49152 bytes"),
    "bad_dtype": ("s = cuda.local.array(4, n)", "dtype cannot be int64"),
    "atomic_on_an_element": ("cuda.atomic.add(a[0], 0, 1)", "operates on arrays, not float32"),
    "atomic_on_a_row": ("cuda.atomic.add(m, 0, 1)", "cannot pick one element"),
    "ord_of_a_word": ("a[0] = ord('ab')", "one character, not 'ab'"),
    "scatter_an_array": ("a[m[0]] = a[:2]", "the value must be one element"),
    "search_a_matrix": ("a[0] = np.searchsorted(m, n)", "cannot search array(int64, 2d, C)"),
    "numpy_svd": ("a[0] = np.linalg.svd(a)", "do not support numpy.linalg.svd()"),
    "returns_a_value": ("return n", "must have void return type"),
}
UNSUPPORTED = {
    "dict": "d = {n: 1}",
    "set": "s = {n, 1}",
    "comprehension": "x = [i for i in range(n)]",
    "format_string": "s = f'{n}'",
    "import": "import os",
    "set_attribute": "a.size = 1",
    "set_global": "global halve; halve = n",
    "delete_item": "del a[0]",
    "with": "with a: pass",
    "builtin": "a[0] = sorted(a)[0]",
    "allocation": "b = np.zeros(a.size)",
    "two_loops_over_a_zip": "z = zip(a, a)\nfor x, y in z: a[0] += x  #\nfor x, y in z: a[1] += y",
    "enumerate_in_a_loop": "z = enumerate(a)\nfor k in range(n):\n    for i, x in z: a[k] += x  #",
    "reversed_twice": "z = reversed(a)\na[0] = sum(z)  #\nif n: a[1] = sum(z)",
    "zip_of_one_iterator": "z = np.ndindex(2)\nfor i, j in zip(z, z): a[i] = a[j]  #",
    "two_loops_over_flat": "z = m.flat\nfor x in z: a[0] += x  #\nfor x in z: a[1] += x",
}


def halve(x):
    return float(x) / 2


def message_for(body, tmp_path, error=TypingError):
    """Compiles the body from a file, and checks what every message has: a place, a caret and a hint."""
    lines = body.split("\n")
    path = tmp_path / "faulty.py"
    path.write_text("def kernel(a, m, n):\n" + "".join(f"    {line}\n" for line in lines))
    namespace = {"cuda": cuda, "float32": float32, "halve": halve, "math": math, "np": np}
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    with pytest.raises(error) as caught:
        cuda.jit(namespace["kernel"])[1, 1](np.zeros(4, np.float32), counting(2, 2), 1)
    faulty = next((i for i, line in enumerate(lines) if line.endswith("#")), 0)
    summary, place, source, caret, hint = str(caught.value).split("\n")
    assert place == f'  File "{path}", line {faulty + 2}, in kernel'
    assert source.strip() == lines[faulty].strip()
    assert set(caret.strip()) == {"^"}
    assert hint.startswith("  hint: ")
    return summary, source[caret.index("^") : len(caret)]


@pytest.mark.parametrize("case", MISTYPED)
def test_type_errors(case, tmp_path):
    body, expected = MISTYPED[case]
    summary, _ = message_for(body, tmp_path)
    assert expected in summary


@pytest.mark.parametrize("case", UNSUPPORTED)
def test_unsupported_python(case, tmp_path):
    summary, _ = message_for(UNSUPPORTED[case], tmp_path, UnsupportedError)
    assert summary.startswith("kernels do not support ")
    assert summary.islower(), "an opcode's name means nothing to the user"


@pytest.mark.parametrize(
    ("body", "underlined"),
    [("a[0] = 1 + len(n) * 2", "len(n)"), ("größe = 1; a[größe] = a[0] << größe", "a[0] << größe")],
)
def test_the_caret_is_under_the_faulty_expression(body, underlined, tmp_path):
    assert message_for(body, tmp_path)[1] == underlined


@pytest.mark.parametrize("draw", [np.random.rand, random.random, random.getrandbits, random.gauss])
def test_the_hosts_random_numbers_point_to_the_devices(draw):
    @cuda.jit
    def kernel(a):
        a[0] = draw()

    with pytest.raises(TypingError, match=r"(?s)(rand|gauss).*hint: draw with cuda\.random"):
        kernel[1, 1](counting(1))


def test_an_error_in_a_callee_names_both_places():
    @cuda.jit
    def kernel(a):
        a[0] = halve(a)

    with pytest.raises(TypingError) as caught:
        kernel[1, 1](counting(2))
    assert f'File "{__file__}", line {line_of(halve, 1)}, in halve' in str(caught.value)
    assert f'called from "{__file__}", line {line_of(kernel, 2)}, in kernel' in str(caught.value)


def test_an_error_without_source_still_has_its_line():
    namespace = {}
    exec(compile("def kernel(a):\n    a[0] = 1\n    a[0.5] = 1", "<generated>", "exec"), namespace)
    with pytest.raises(TypingError, match='File "<generated>", line 3, in kernel'):
        cuda.jit(namespace["kernel"])[1, 1](counting(2))


def test_the_traceback_is_short_and_unchained():
    @cuda.jit
    def kernel(a):
        a[0] = a

    with pytest.raises(TypingError) as caught:
        kernel[1, 1](counting(2))
    assert len(caught.traceback) <= 3
    assert caught.value.__context__ is None


def test_try_is_refused_and_not_ignored():
    @cuda.jit
    def kernel(a):
        try:
            a[0] = 1 // a[1]
        except ZeroDivisionError:
            a[0] = 0

    with pytest.raises(UnsupportedError, match="try"):
        kernel[1, 1](counting(2))


def test_a_generator_is_refused():
    def numbers():
        yield 1

    @cuda.jit
    def kernel(a):
        for x in numbers():
            a[0] = x

    with pytest.raises(UnsupportedError, match=r"generator|yield"):
        kernel[1, 1](counting(1))


def test_a_global_of_a_foreign_type_is_named():
    table = {"a"}

    @cuda.jit
    def kernel(a):
        a[0] = len(table)

    with pytest.raises(TypingError, match="a Python set"):
        kernel[1, 1](counting(1))


def test_unsupported_python_in_a_dead_branch_is_no_error():
    verbose = False

    @cuda.jit
    def kernel(a):
        if verbose:
            print(f"{a}", {1: 2})
        a[0] = 5

    a = blank(1)
    kernel[1, 1](a)
    assert a[0] == 5


def test_a_kernel_still_works_after_an_error():
    @cuda.jit
    def kernel(a, i):
        a[i] = 1

    a = blank(2)
    for _ in range(2):
        with pytest.raises(TypingError):
            kernel[1, 1](a, 0.5)
    kernel[1, 1](a, 1)
    assert_same(a, [99, 1])
