"""What help() and a completer see."""

import inspect

import pytest

from heddle import core, cuda, linalg


@pytest.mark.parametrize("module", [cuda, cuda.random, core, linalg], ids=lambda module: module.__name__)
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
