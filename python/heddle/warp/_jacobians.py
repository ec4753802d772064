"""The Jacobians of a kernel or of a function that launches kernels, by a tape and by finite differences."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heddle import _core
from heddle.warp._arrays import array, clone
from heddle.warp._devices import DeviceLike
from heddle.warp._functions import Kernel
from heddle.warp._structs import arrays_in
from heddle.warp._tape import Tape
from heddle.warp._types import layout_of, type_name
from heddle.warp.types import type_is_float

Pair = tuple[int, int]  # the places of an input and of an output
Mask = Sequence[tuple[str | int, str | int]] | None


class Subject:
    """What is differentiated, with its arguments. A function returns its outputs; a kernel takes them."""

    def __init__(
        self,
        function: Kernel | Callable[..., Any],
        dim: Any,
        inputs: Sequence[Any] | None,
        outputs: Sequence[Any] | None,
        device: DeviceLike = None,
        **launch_options: Any,
    ) -> None:
        if inputs is None:
            raise ValueError("the `inputs` must be provided")
        self.function, self.inputs, self.outputs = function, list(inputs), list(outputs or ())
        self.is_kernel = isinstance(function, Kernel)
        if self.is_kernel and not outputs:
            raise ValueError("a list of output arguments must be provided to compute a kernel's Jacobians")
        self._arrays = arrays_in(self.inputs + (self.outputs if self.is_kernel else []))
        device = device or next((each.device for each in self._arrays), None)
        self._options: dict[str, Any] = launch_options | {"dim": dim, "device": device}

    @property
    def name(self) -> str:
        return str(getattr(self.function, "key", None) or getattr(self.function, "__name__", "function"))

    @property
    def labels(self) -> tuple[list[str], list[str]]:
        """The names of the inputs, and those of the outputs."""
        count = len(self.inputs)
        if isinstance(self.function, Kernel):
            return list(self.function._kinds)[:count], list(self.function._kinds)[count:]
        names = list(inspect.signature(self.function).parameters)
        names += [f"input_{at}" for at in range(len(names), count)]
        return names[:count], [f"output_{at}" for at in range(len(self.outputs))]

    def run(self) -> None:
        if isinstance(self.function, Kernel):
            _core.launch(self.function, inputs=self.inputs, outputs=self.outputs, **self._options)
        else:
            result = self.function(*self.inputs)
            self.outputs = [result] if isinstance(result, array) else list(result)

    @contextlib.contextmanager
    def restoring(self, wanted: bool) -> Iterator[None]:
        """Afterwards the arguments hold what they did before. A kernel's always do."""
        kept = self._arrays if wanted or self.is_kernel else []
        saved = [(each, clone(each, requires_grad=False), each._is_read) for each in kept]
        try:
            yield
        finally:
            for each, values, was_read in saved:
                each.assign(values)
                each._is_read = was_read

    def pairs(self, mask: Mask) -> list[Pair]:
        """The inputs and outputs that have gradients, or those of them that the mask names."""
        chosen = {tuple(map(_place_of, pair, self.labels)) for pair in mask or ()}
        sides = (
            [at for at, each in enumerate(side) if _varies(each)] for side in (self.inputs, self.outputs)
        )
        return [(i, o) for i, o in itertools.product(*sides) if not chosen or (i, o) in chosen]


def _place_of(name: str | int, labels: list[str]) -> int:
    if name not in labels and name not in range(len(labels)):
        raise ValueError(f"`input_output_mask` names {name!r}, which is none of {labels}")
    return labels.index(name) if isinstance(name, str) else name


def _varies(value: Any) -> bool:
    if not isinstance(value, array) or not value.requires_grad:
        return False
    if layout_of(value.dtype).names:
        raise ValueError(
            f"a Jacobian needs arrays of floats, vectors or matrices, not {type_name(value.dtype)}"
        )
    return type_is_float(getattr(value.dtype, "_wp_scalar_type_", value.dtype))


def _read(given: Any) -> NDArray[np.float64]:
    """A flat copy of an array's numbers."""
    return np.array(given.numpy(), np.float64).ravel()


def _write(to: Any, numbers: NDArray[np.float64]) -> None:
    to.assign(numbers.reshape(to._storage.shape))


def _unknown(subject: Subject, pairs: list[Pair]) -> dict[Pair, NDArray[np.float64]]:
    return {
        (i, o): np.full((subject.outputs[o]._storage.size, subject.inputs[i]._storage.size), np.nan)
        for i, o in pairs
    }


def _limited(count: int, most: int) -> range:
    return range(min(count, most) if most > 0 else count)


def _zero_gradients(subject: Subject, tape: Tape) -> None:
    tape.zero()
    for each in arrays_in(subject.inputs + subject.outputs):
        if each.grad is not None:
            each.grad.zero_()


def by_tape(subject: Subject, mask: Mask, most_rows: int, restore: bool) -> dict[Pair, NDArray[np.float64]]:
    """One backward pass gives a row of each Jacobian of one output."""
    with subject.restoring(restore):
        with Tape() as tape:
            subject.run()
        if not all(launch[0]._enables_backward for launch in tape.launches if not callable(launch)):
            raise ValueError("Kernel must have backward pass enabled to compute Jacobians")
        jacobians = _unknown(subject, subject.pairs(mask))
        for o in dict.fromkeys(o for _, o in jacobians):
            seed = subject.outputs[o].grad
            for row in _limited(seed._storage.size, most_rows):
                _zero_gradients(subject, tape)
                _write(seed, np.eye(1, seed._storage.size, row))
                tape.backward()
                for i in (i for i, other in jacobians if other == o):
                    jacobians[i, o][row] = _read(subject.inputs[i].grad)
        _zero_gradients(subject, tape)
    return jacobians


def _moved(subject: Subject, i: int, column: int, by: float, restore: bool) -> tuple[float, dict[int, Any]]:
    """Runs with one number moved. Gives what that became in its own precision, and the outputs."""
    moving, start = subject.inputs[i], _read(subject.inputs[i])
    with subject.restoring(restore):
        _write(moving, start + by * np.eye(1, start.size, column)[0])
        place = _read(moving)[column]
        subject.run()
        outputs = {o: _read(each) for o, each in enumerate(subject.outputs) if _varies(each)}
    _write(moving, start)
    return place, outputs


def by_differences(
    subject: Subject, mask: Mask, most_columns: int, eps: float, restore: bool
) -> dict[Pair, NDArray[np.float64]]:
    """Two runs give a column of each Jacobian of one input."""
    if not subject.is_kernel:
        with subject.restoring(restore):
            subject.run()  # shows what its outputs are
    jacobians = _unknown(subject, subject.pairs(mask))
    for i in dict.fromkeys(i for i, _ in jacobians):
        for column in _limited(subject.inputs[i]._storage.size, most_columns):
            (left, below), (right, above) = (_moved(subject, i, column, by, restore) for by in (-eps, eps))
            if left == right:
                raise ValueError(f"eps={eps} is too small to change {left} in {subject.inputs[i]!r}")
            for o in (o for other, o in jacobians if other == i):
                jacobians[i, o][:, column] = (above[o] - below[o]) / (right - left)
    return jacobians


def as_arrays(subject: Subject, jacobians: dict[Pair, NDArray[np.float64]]) -> dict[Pair, array]:
    """Each has a row for each of the output's numbers, and a column for each of the input's elements."""
    made = {}
    for (i, o), numbers in jacobians.items():
        source = subject.inputs[i]
        shape = (len(numbers), source.size, *layout_of(source.dtype).shape)
        made[i, o] = array(numbers.reshape(shape), source.dtype, device=source.device)
    return made
