"""What help() and a completer see."""

import inspect
import pydoc

import pytest

import heddle.warp as wp
from heddle import compute, core, cuda, linalg
from heddle.cuda import bf16, fp16


@pytest.mark.parametrize(
    "module", [cuda, cuda.random, core, compute, linalg], ids=lambda module: module.__name__
)
def test_every_public_function_and_class_has_a_docstring(module):
    public = {name: getattr(module, name) for name in dir(module) if not name.startswith("_")}
    described = {
        name: bool(inspect.getdoc(value))
        for name, value in public.items()
        if callable(value) and (getattr(value, "__module__", "") or "").startswith("heddle")
    }
    assert described and [name for name in described if not described[name]] == []


def test_names_that_load_lazily_are_listed():
    assert {"jit", "stream", "vectorize", "compile_ptx"} <= set(dir(cuda))
    assert {"array_sum", "radix_sort_pairs"} <= set(dir(wp.utils))
    assert {"vec4ub", "mat33d", "quath", "bfloat16"} <= set(dir(wp))


def shown(value):
    return " ".join(pydoc.plain(pydoc.render_doc(value)).split())


@pytest.mark.parametrize("module", [wp, wp.utils, wp.types, fp16, bf16], ids=lambda module: module.__name__)
def test_help_prints_a_description_of_each_callables_own(module):
    """inspect.getdoc would settle for the docstring of an object's class."""
    names = getattr(module, "__all__", None) or [name for name in dir(module) if not name.startswith("_")]
    public = {name: getattr(module, name) for name in names}
    ours = {n: v for n, v in public.items() if callable(v) and v.__module__.startswith("heddle")}
    ours.pop("bfloat16", None)  # a number type is described by its class
    assert ours
    for name, value in ours.items():
        assert value.__doc__ and value.__doc__ != type(value).__doc__, name
        assert value.__doc__.splitlines()[0] in shown(value), name


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("dot", "dot(a: Any, b: Any) -> Any The sum of"),
        ("sin", "sin(x: Any) -> Any The sine"),
        ("randf", "randf(state: Any, low: Any = None, high: Any = None) -> Any Draws"),
        ("where", "where(cond, value_if_true, value_if_false)"),
        ("zeros", " zeros(shape"),
        ("atomic_cas", "atomic_cas(arr, i, compare, value)"),
        ("mat33d", "A matrix of 3 by 3, row by row, of float64."),
        ("Mesh", "heddle does not have"),
    ],
)
def test_help_shows_how_to_use_a_name_of_warps(name, text):
    assert text in shown(getattr(wp, name))


def test_help_on_the_module_lists_warps_builtins():
    assert wp.cross.__doc__ in shown(wp)


@pytest.mark.parametrize("kind", [wp.array, wp.Device, wp.Stream, wp.Launch], ids=lambda kind: kind.__name__)
def test_the_methods_of_warps_classes_have_docstrings(kind):
    methods = inspect.getmembers(kind, inspect.isfunction)
    assert [name for name, method in methods if not name.startswith("_") and not method.__doc__] == []
