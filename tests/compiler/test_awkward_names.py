"""Names, strings and paths reach the generated C, printf and the compiler as data."""

import ctypes
import re

import numpy as np
import pytest

from heddle import cuda
from processes import LAUNCH, assert_quiet, on_this_backend

AWKWARD = 'it\'s "50%s" %n %d \\n what??/ ??) /* é 変 😀 */ // $0 $T hd_nothing\n#x\ttab\r\\'
SOURCE = """
def função(größe, int):
    double = größe[0]
    for 変数 in range(int):
        double += 変数
    größe[0] = double
    print(TEXT, double)
    if int > 3:
        raise Problem(TEXT)
"""


def kernel_named(name, file, **options):
    space = {"TEXT": AWKWARD, "Problem": type('"Odd" 100%s \\', (Exception,), {})}
    exec(compile(SOURCE, file, "exec"), space)
    function = space["função"]
    function.__code__ = function.__code__.replace(co_name=name, co_qualname=name)
    function.__name__ = function.__qualname__ = name
    return cuda.jit(function, **options), space["Problem"]


@pytest.mark.parametrize(
    ("name", "file"),
    [(AWKWARD, f"/a folder/{AWKWARD}"), ("main", "C:\\Users\\new\\"), ("", "caf\udce9.py")],
    ids=["all", "windows", "latin-1"],
)
def test_they_come_back_as_they_went_in(name, file, capfd):
    kernel, problem = kernel_named(name, file, debug=True, opt=False)
    a = np.array([10])
    with pytest.raises(problem) as caught:
        kernel[1, 1](a, 4)
    assert AWKWARD in str(caught.value) and f"line 9, in {name}" in str(caught.value)
    assert re.sub("\udce9.*", "", file) in str(caught.value)
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == f"{AWKWARD} 16\n"
    assert kernel.inspect_source(kernel.signatures[0]).isascii()


@pytest.mark.needs_nvrtc
def test_nvrtc_takes_them_too():
    kernel, _ = kernel_named(AWKWARD, f"/a folder/{AWKWARD}", lineinfo=True)
    assert kernel.compile("(int64[:], int64)").inspect_asm(target="gpu").count(".entry") == 1
    assert kernel._code(0, 80, "cubin").startswith(b"\x7fELF")


def test_ufuncs_and_the_fields_of_records():
    def function(a, b):
        return a + b

    function.__name__ = AWKWARD
    function.__code__ = function.__code__.replace(co_name=AWKWARD, co_filename=AWKWARD)
    assert cuda.vectorize(function)(np.arange(2), 1).tolist() == [1, 2]

    @cuda.jit
    def kernel(records):
        records[0][AWKWARD] = 7

    records = np.zeros(1, [("int", "i1"), (AWKWARD, "f4")])
    kernel[1, 1](records)
    assert records.tolist() == [(0, 7)]


def test_a_symbol_for_the_linker_must_be_a_name():
    with pytest.raises(ValueError, match="it's"):
        cuda.declare_device("it's", "int32()")


def test_folders(tmp_path):
    folder = tmp_path / f"-o $HOME `x`; {AWKWARD.replace('/', '')} \udce9"
    folder.mkdir()
    assert_quiet(
        on_this_backend(LAUNCH, TMPDIR=folder, HEDDLE_CACHE_DIR=folder / "cache", HEDDLE_CHECK_CUDA=0)
    )
    assert [path.name for path in folder.iterdir()] == ["cache"] and len(list(folder.glob("cache/*/*"))) == 1
