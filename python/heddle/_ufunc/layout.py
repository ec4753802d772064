"""A gufunc's signature, such as "(m,n),(n,p)->(m,p)"."""

import re
from typing import NamedTuple

_NAME = r"(?:[^\W\d]\w*|[0-9]+)\??"
_OPERAND = rf"\((?:{_NAME}(?:,{_NAME})*)?\)"
_OPERANDS = rf"{_OPERAND}(?:,{_OPERAND})*"
_LONGEST = 2**62


class Layout(NamedTuple):
    """The operands are numbered with the outputs first, and the dimensions in the order of `names`."""

    text: str | None  # None for a function of single elements
    output_count: int
    cores: tuple[tuple[int, ...], ...]
    names: tuple[str, ...] = ()

    @property
    def lengths(self) -> tuple[int | None, ...]:
        """Of the dimensions that are written as numbers."""
        return tuple(int(name.rstrip("?")) if name[0].isdigit() else None for name in self.names)

    @property
    def dimensions(self) -> tuple[int, ...]:
        return tuple(dimension for core in self.cores for dimension in core)


def elementwise(input_count: int) -> Layout:
    return Layout(None, 1, ((),) * (1 + input_count))


def parse(given: object) -> Layout:
    if not isinstance(given, str):
        raise TypeError(f"guvectorize needs a layout such as '(n),(n)->()', got {given!r}")
    text = "".join(given.split())
    if not re.fullmatch(rf"{_OPERANDS}(?:->(?:{_OPERANDS})?)?", text):
        raise ValueError(f"cannot read the layout {given!r}\n  hint: write it as in '(m,n),(n)->(m)'")
    inputs, _, outputs = text.partition("->")
    cores = [re.findall(_NAME, operand) for operand in re.findall(_OPERAND, f"{outputs},{inputs}")]
    names = tuple(dict.fromkeys(name for core in cores for name in core))
    for name in names:
        if f"{name}?" in names:
            raise ValueError(f"the layout {given!r} has both {name} and {name}?")
    layout = Layout(text, outputs.count("("), tuple(tuple(map(names.index, core)) for core in cores), names)
    if any(length and length > _LONGEST for length in layout.lengths):
        raise ValueError(f"the layout {given!r} has a length that no array can have")
    return layout
