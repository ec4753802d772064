"""The docstrings of `cuda.fp16` and `cuda.bf16`, worded for float16."""

from heddle.library import halves

_SUMS = {"add": "a + b", "sub": "a - b", "mul": "a * b", "div": "a / b", "fma": "a * b + c"}
_VARIANTS = {
    "": "",
    "_rn": " It is the same as the function without `_rn`.",
    "_sat": " The result is held between 0 and 1, and NaN becomes 0.",
    "_relu": " A negative result becomes 0.",
}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_VALUES = {
    "hneg": "-a",
    "habs": "`a` without its sign",
    "hmax": "The greater of a and b, or if one is NaN the other",
    "hmin": "The lesser of a and b, or if one is NaN the other",
    "hmax_nan": "The greater of a and b, or NaN if either is",
    "hmin_nan": "The lesser of a and b, or NaN if either is",
    "hceil": "`a` rounded up to a whole number",
    "hfloor": "`a` rounded down to a whole number",
    "htrunc": "`a` rounded toward zero to a whole number",
    "hrint": "The whole number nearest to `a`, and on a tie the even one",
    "hsin": "The sine of `a` radians",
    "hcos": "The cosine of `a` radians",
    "htanh": "The hyperbolic tangent of `a`",
    "htanh_approx": "The hyperbolic tangent of `a`, no less exact than `htanh`",
    "hexp": "e ** a",
    "hexp2": "2 ** a",
    "hexp10": "10 ** a",
    "hlog": "The logarithm of `a` to the base e",
    "hlog2": "The logarithm of `a` to the base 2",
    "hlog10": "The logarithm of `a` to the base 10",
    "hsqrt": "The square root of `a`",
    "hrsqrt": "1 / sqrt(a)",
    "hrcp": "1 / a",
}
_DOCS = {
    **{name: f"{value}, as a float16." for name, value in _VALUES.items()},
    **{
        f"h{name}{variant}": f"{formula}, rounded once to the nearest float16.{note}"
        for name, formula in _SUMS.items()
        for variant, note in _VARIANTS.items()
    },
    **{
        f"h{name}{variant}": f"Whether a {sign} b, as float16. It is {unordered} if either is NaN."
        for name, sign in _RELATIONS.items()
        for variant, unordered in (("", False), ("u", True))
    },
    "hisnan": "Whether a float16 is NaN.",
    "hisinf": "1 for a float16 that is +inf, -1 for -inf, and otherwise 0.",
}
_ROUNDINGS = {"rn": "to the nearest, and on a tie to the even", "rz": "toward zero", "ru": "up", "rd": "down"}
_TYPES = {"half": "float16", "bfloat16": "float16"} | halves.NUMPY_NAMES


def _conversion_doc(name: str) -> str:
    """From a name such as half2int_rz or short_as_half."""
    if "_as_" in name:
        source, target = name.split("_as_")
        return f"The bits of the {_TYPES[source]} x, read as {_TYPES[target]}."
    types, _, mode = name.partition("_")
    source, target = types.split("2")
    how = "which is exact" if target == "float" else f"rounded {_ROUNDINGS[mode or 'rn']}"
    limits = " A value out of range gives the nearer limit." if "int" in _TYPES[target] else ""
    return f"The {_TYPES[source]} x as {_TYPES[target]}, {how}.{limits}"


def described(functions: dict[str, halves.Function], type_name: str) -> dict[str, halves.Function]:
    for name, function in functions.items():
        function.__doc__ = (_DOCS.get(name) or _conversion_doc(name)).replace("float16", type_name)
    return functions
