"""Describes a gufunc's output that the function never stores to. The usual cause is `out = value`."""

import dis
from types import FunctionType


def describe(function: FunctionType, position: int, has_axes: bool) -> str:
    code = function.__code__
    if position < code.co_argcount:
        name = code.co_varnames[position]
    else:  # it is among the *args
        name = f"{code.co_varnames[code.co_argcount + code.co_kwonlyargcount]}[{position - code.co_argcount}]"
    line = _line_that_assigns(function, name)
    cause = f"`{name} = ...` only rebinds the name; " if line else ""
    return (
        f"({name}) is never stored to, so a new one holds zeros\n"
        f'  File "{code.co_filename}", line {line or code.co_firstlineno}, in {function.__name__}\n'
        f"  hint: {cause}write `{name}[{':' if has_axes else 0}] = ...`"
    )


def _line_that_assigns(function: FunctionType, name: str) -> int | None:
    for each in dis.get_instructions(function):
        # One instruction may stand for two, as STORE_FAST_LOAD_FAST does.
        names = each.argval if isinstance(each.argval, tuple) else (each.argval,)
        stored = names[: each.opname.count("STORE_FAST") + each.opname.count("STORE_DEREF")]
        if name in stored and each.positions:
            return each.positions.lineno
    return None
