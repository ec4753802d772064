"""What needs a function's source.

`wp.static` evaluates any Python as the function is defined. CPython works out `7 / 2` or `-7 % 2` before
there is bytecode, where Warp's arithmetic gives another number. And `a and b`, which is a bool in Warp,
leaves only jumps.
"""

from __future__ import annotations

import linecache
import re
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from heddle.library._warp.primitives import Primitive

static = Primitive(
    "warp.static",
    lambda expr: expr,
    "Evaluates a Python expression before the kernel is compiled, and leaves a constant in its place.",
)

# Most functions have none of these, and are spared the parsing of their file. A false match costs only that.
_GAP = r"(?:[\s()+~\\-]|#.*\n)*"
_MAY_DIFFER = re.compile(rf"(?<![\w.])\.?\d[\w.]*{_GAP}(?://?|%){_GAP}\.?\d|\b(?:and|or)\b")


def _mentions_static(function: FunctionType) -> bool:
    code = function.__code__
    names = (*code.co_names, *code.co_freevars)
    return "static" in names or any(function.__globals__.get(name) is static for name in names)


def for_compiler(function: FunctionType, transformers: Sequence[Any] = (), text: str | None = None) -> Any:
    """A copy of the function, with these settled if it has any and its source is at hand.

    `text` takes the place of its definition, and the transformers rewrite that first.
    """
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    last = max((end or 0 for _, end, _, _ in code.co_positions()), default=0)
    closure = function.__closure__
    own_text = "".join(lines[code.co_firstlineno - 1 : last])
    if transformers or text is not None or _mentions_static(function) or _MAY_DIFFER.search(own_text):
        from heddle.warp._expansion import expanded

        linecache.checkcache(code.co_filename)
        source = "".join(linecache.getlines(code.co_filename, function.__globals__))
        code, closure = expanded(function, source, transformers, text) or (code, closure)
    copy = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
