"""heddle.gradcheck, which compares a tape's gradients with central differences.

The inputs' numbers are tried in groups, against a weighted sum of the outputs'. A group that disagrees is
halved until one number is left, and then the outputs are halved in the same way.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from heddle import _core
from heddle._grad.arrays import Array, holds_floats, is_record, leaves, paused
from heddle._grad.calls import as_array, rebuilt
from heddle._grad.steps import CheckStep
from heddle._grad.tape import Tape
from heddle.errors import GradientError

Vector: TypeAlias = np.ndarray[Any, Any]

_MOST_GROUPS = 64  # for each array
_STEP_FACTORS = (1, 1 / 16, 16)  # a step that crosses a kink gives nonsense, and a short one gives noise


def _parts(array: Vector, name: str = "") -> Iterator[tuple[str, Vector]]:
    """Views of all the real numbers in an array, each with what follows an index to reach them."""
    if is_record(array.dtype):
        for field in array.dtype.names or ():
            yield from _parts(array[field], f"{name}[{field!r}]")
    elif array.dtype.kind == "c":
        yield from ((name + ".real", array.real), (name + ".imag", array.imag))
    elif holds_floats(array.dtype):
        yield name, array


def _flat(arrays: Sequence[Array]) -> Vector:
    parts = [part.astype(np.float64).ravel() for array in arrays for _, part in _parts(np.asarray(array))]
    return np.concatenate([np.empty(0), *parts])


def _shaped(vector: Vector, models: Sequence[Vector]) -> list[Vector]:
    arrays, start = [model.copy("K") for model in models], 0
    for _, part in (pair for array in arrays for pair in _parts(array)):
        part[...] = vector[start : start + part.size].reshape(part.shape)
        start += part.size
    return arrays


def _precisions(arrays: Sequence[Vector]) -> Vector:
    """For each number: the gap between 1 and the next of its type."""
    parts = [part for array in arrays for _, part in _parts(array)]
    gaps = [np.finfo(part.dtype).eps if part.dtype.kind == "f" else 2.0**-7 for part in parts]
    return np.repeat(np.array(gaps, np.float64), [part.size for part in parts])


def _element_name(at: int, arrays: Sequence[Vector], names: Sequence[str]) -> str:
    for array, name in zip(arrays, names, strict=True):
        for suffix, part in _parts(array):
            if at < part.size:
                index = ", ".join(map(str, np.unravel_index(at, part.shape)))
                return f"{name}{suffix}[{index}]" if index else name + suffix
            at -= part.size
    raise AssertionError("no array has that number")


def _argument_names(function: Any, arguments: Sequence[Any]) -> list[str]:
    function = getattr(getattr(function, "dispatcher", function), "__wrapped__", function)
    code = getattr(function, "__code__", None)
    known = code.co_varnames[: code.co_argcount] if code else ()
    names = [known[at] if at < len(known) else f"argument {at + 1}" for at in range(len(arguments))]
    return [name for pair in zip(names, arguments, strict=True) for name in _leaf_names(*pair)]


def _leaf_names(name: str, value: Any) -> list[str]:
    if not isinstance(value, dict | list | tuple):
        return [name]
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return [leaf for key, item in items for leaf in _leaf_names(f"{name}[{key!r}]", item)]


class _Comparison(NamedTuple):
    taped: float
    estimated: float
    excess: float  # their difference, as a share of what is allowed


class _Check:
    def __init__(
        self, function: Any, arguments: Sequence[Any], step: float | None, tolerance: float | None
    ) -> None:
        self._function, self._arguments, self._tape = function, arguments, Tape()
        self._leaves = leaves(arguments)
        firsts = {id(leaf): place for place, leaf in reversed(list(enumerate(self._leaves)))}
        found = {place: as_array(self._tape, self._leaves[place]) for place in sorted(firsts.values())}
        self._originals = {place: array for place, array in found.items() if array is not None}
        self._sames = [firsts[id(leaf)] for leaf in self._leaves]
        self._places = [place for place, array in self._originals.items() if holds_floats(array.dtype)]
        self.inputs = [np.array(self._originals[place]) for place in self._places]
        self.input_names = [_argument_names(function, arguments)[place] for place in self._places]
        self.start = _flat(self.inputs)
        if not self.start.size:
            raise ValueError("gradcheck needs an argument that is an array of floats")
        self._record()
        coarsest = max(_precisions(self.inputs).max(), self._precisions.max(initial=0))
        self._step = coarsest ** (1 / 3) if step is None else step
        self._tolerance = coarsest ** (1 / 3) if tolerance is None else tolerance

    def _copies(self, vector: Vector) -> dict[int, Array]:
        values = dict(zip(self._places, _shaped(vector, self.inputs), strict=True))
        copies = {}
        for place, original in self._originals.items():
            copies[place] = original.copy("K")
            if place in values:
                copies[place][...] = values[place]
        return copies

    def _call(self, copies: dict[int, Array]) -> Any:
        given = (copies.get(same, leaf) for same, leaf in zip(self._sames, self._leaves, strict=True))
        return self._function(*rebuilt(tuple(self._arguments), given))

    def _record(self) -> None:
        """The outputs are the arrays of floats that the function returns, and those that it writes."""
        copies = self._copies(self.start)
        self._sources = [copies[place] for place in self._places]
        self._tape.use(self._sources)
        with self._tape:
            result = self._call(copies)
        returned = [as_array(self._tape, leaf) for leaf in leaves(result)]
        self._returned = [
            at for at, each in enumerate(returned) if each is not None and holds_floats(each.dtype)
        ]
        written = {
            slot.span.region
            for step in self._tape.steps
            if not isinstance(step, CheckStep)
            for slot in step.writes
        }
        self._written = [
            place for place in self._places if self._tape.memory.span_of(copies[place]).region in written
        ]
        self._targets = [returned[at] for at in self._returned] + [copies[place] for place in self._written]
        if not self._targets:
            raise ValueError("gradcheck needs a function that returns an array of floats, or writes to one")
        self.outputs = [np.array(target) for target in self._targets]
        self.output_names = [_leaf_names("result", result)[at] for at in self._returned] + [
            self.input_names[self._places.index(place)] for place in self._written
        ]
        self._precisions = _precisions(self.outputs)

    def _evaluate(self, vector: Vector) -> tuple[Vector, Vector]:
        """The inputs as they were rounded, and the outputs."""
        copies = self._copies(vector)
        rounded = _flat([copies[place] for place in self._places])
        returned = leaves(self._call(copies))
        returned = [
            returned[at] if isinstance(returned[at], np.generic) else as_array(self._tape, returned[at])
            for at in self._returned
        ]
        return rounded, _flat(returned + [copies[place] for place in self._written])

    def gradient(self, weights: Vector) -> Vector:
        return _flat(self._tape.gradient(self._targets, self._sources, _shaped(weights, self.outputs)))

    def compare(self, direction: Vector, weights: Vector, gradient: Vector) -> _Comparison:
        """The best agreement among the steps. Outputs that do not move add neither slope nor noise."""
        tried = []
        for factor in _STEP_FACTORS:
            step = self._step * factor
            move = direction * step * np.maximum(np.abs(np.nan_to_num(self.start, posinf=0, neginf=0)), 1)
            (right, ahead), (left, behind) = (self._evaluate(self.start + sign * move) for sign in (1, -1))
            moved, pushed = (
                (weights != 0) & (ahead != behind) & ~(np.isnan(ahead) & np.isnan(behind)),
                direction != 0,
            )
            terms, changes = gradient[pushed] * (right - left)[pushed], (weights * (ahead - behind))[moved]
            noise = 8 * np.linalg.norm((weights * self._precisions * np.maximum(abs(ahead), 1))[moved])
            allowed = self._tolerance * max(
                np.linalg.norm(terms), np.linalg.norm(changes), self._tolerance * step
            )
            length = np.abs(right - left)[pushed].max()
            excess = abs(terms.sum() - changes.sum()) / (allowed + noise * min(factor, 1))
            tried.append(
                _Comparison(terms.sum() / length, changes.sum() / length, np.nan_to_num(excess, nan=np.inf))
            )
            if tried[-1].excess <= 1:
                return tried[-1]
        return tried[0]


def _only(vector: Vector, places: Vector) -> Vector:
    kept = np.zeros_like(vector)
    kept[places] = vector[places]
    return kept


def _narrow(places: Vector, compare: Callable[[Vector], _Comparison]) -> Vector:
    while len(places) > 1:
        places = max(np.array_split(places, 2), key=lambda half: compare(half).excess)
    return places


def _describe_difference(
    check: _Check, group: Vector, signs: Vector, weights: Vector, gradient: Vector
) -> str:
    (at,) = _narrow(group, lambda half: check.compare(_only(signs, half), weights, gradient))
    direction = _only(np.ones_like(signs), at)

    def compare(weights: Vector) -> _Comparison:
        return check.compare(direction, weights, check.gradient(weights))

    (output,) = _narrow(np.arange(len(weights)), lambda half: compare(_only(weights, half)))
    found = compare(_only(np.ones_like(weights), output))
    return (
        f"the derivative of {_element_name(output, check.outputs, check.output_names)} "
        f"by {_element_name(at, check.inputs, check.input_names)} is {found.taped:.7g} on the tape, "
        f"but {found.estimated:.7g} by finite differences"
    )


def gradcheck(
    function: Callable[..., Any], *arguments: Any, step: float | None = None, tolerance: float | None = None
) -> bool:
    """Returns True if a tape's gradients of `function(*arguments)` agree with central differences.

    If not, it raises GradientError, which names an input's element and an output's. `function` may be
    `kernel[grid, block]`. It is called on copies of the arrays; those of floats are the inputs, and the
    outputs are those that it returns or writes. `step` and `tolerance` are relative, and by default suit the
    least precise dtype.
    """
    if not callable(function) or isinstance(function, _core.Kernel):
        raise TypeError(f"gradcheck takes a function, or `kernel[grid, block]`, and not {function!r}")
    if not all(given is None or 0 < given < np.inf for given in (step, tolerance)):
        raise ValueError(f"step and tolerance must be positive, got {step} and {tolerance}")
    with paused(), np.errstate(all="ignore"):
        check, random = _Check(function, arguments, step, tolerance), np.random.default_rng(0)
        signs = random.choice([-1.0, 1.0], len(check.start))
        weights = (
            random.choice([-1.0, 1.0], count := len(_flat(check.outputs)))
            * random.integers(32, 96, count)
            / 64
        )
        gradient, first = check.gradient(weights), 0
        for size in (len(_flat([array])) for array in check.inputs):
            for offset in range(min(size, _MOST_GROUPS)):
                group = np.arange(first + offset, first + size, _MOST_GROUPS)
                if check.compare(_only(signs, group), weights, gradient).excess > 1:
                    raise GradientError(_describe_difference(check, group, signs, weights, gradient))
            first += size
    return True
