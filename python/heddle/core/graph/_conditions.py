"""Conditions, and the branches and loops that they decide.

CUDA C sets a condition by the driver's handle, which exists only once the driver's graph is being built. So a
launch gets a random token, and the runtime puts the handle in its place. A cuda.jit kernel has no such
function, and writes to an array, which the runtime tests as it does for `cuda.capture_if`.
"""

from __future__ import annotations

import operator
import os
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from heddle import _core, _graphs, cuda
from heddle.core._device import Device
from heddle.core._stream import Stream
from heddle.core.graph._assembly import Piece, Recording, new_stream, record
from heddle.core.typing import GraphConditionalType

if TYPE_CHECKING:
    from heddle.core.graph._definition import GraphDefinition


@cuda.jit
def _mark_the_case(value: Any, is_chosen: Any) -> None:
    for case in range(len(is_chosen)):
        is_chosen[case] = value[0] == case


def _launch_each(recordings: list[Recording], stream: Stream) -> None:
    for recording in recordings:
        recording.launch(stream)


class GraphCondition:
    """A number that a graph's kernels set, and one of its conditional nodes reads.

    Pass it to CUDA C, for cudaGraphSetConditional. Or pass its `array` to a cuda.jit kernel.
    """

    _device: Device
    _default: int
    _token: int
    _array: _core.DeviceNDArray | None = None
    _is_read = _is_the_drivers = False

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        raise RuntimeError("a GraphCondition cannot be instantiated directly: use create_condition()")

    @classmethod
    def _create(cls, device: Device, default_value: Any) -> Self:
        self = object.__new__(cls)
        value = getattr(default_value, "value", default_value)
        self._default = operator.index(bool(value) if isinstance(value, np.bool_ | None) else value)
        if not 0 <= self._default < 1 << 32:
            raise OverflowError(f"a condition holds an unsigned int of 32 bits, not {default_value}")
        self._device, self._token = device, int.from_bytes(os.urandom(8)) | 1 << 63
        return self

    @property
    def array(self) -> _core.DeviceNDArray:
        """A device array of one uint32, which holds the value in place of the driver."""
        if self._is_the_drivers:
            raise RuntimeError("the condition's graph has been completed for CUDA C, so it has no array")
        if self._array is None:
            self._array = _core._allocate_bytes(4, "device", new_stream(self._device)).view(np.uint32)
        return self._array

    @property
    def handle(self) -> Self:
        """It stands for its own handle, but only in a `launch` into its graph."""
        return self

    def __int__(self) -> int:
        return self._token

    def _settle(self) -> bool:
        """Says whether the driver holds the value, which cannot change from now on."""
        self._is_the_drivers = self._device.is_gpu and self._array is None
        return self._is_the_drivers

    def _declare_in(self, recording: Recording) -> None:
        _core.declare_variable(recording, self._token, self._default, self._is_read and self._settle())

    def _reset(self, stream: Stream) -> None:
        if not self._settle():
            self.array.setitem(..., np.uint32(self._default), stream)

    def __repr__(self) -> str:
        return f"<GraphCondition with the default {self._default}>"


class Choice:
    """A branch, a loop or a switch, whose bodies may be filled in after it has been made."""

    def __init__(
        self, device: Device, condition: GraphCondition, kind: GraphConditionalType, count: int
    ) -> None:
        from heddle.core.graph._definition import GraphDefinition

        if not isinstance(condition, GraphCondition):
            raise TypeError(f"condition must be a GraphCondition, not a {type(condition).__name__}")
        if operator.index(count) < 1:
            raise ValueError(f"a switch needs at least one case, not {count}")
        if condition._is_read:
            raise ValueError("a condition can decide only one conditional node: create another")
        condition._is_read = True
        self.device, self.condition, self.kind = device, condition, kind
        self.bodies: tuple[GraphDefinition, ...] = tuple(GraphDefinition._on(device) for _ in range(count))

    def __call__(self) -> Piece:
        pieces = [body._piece() for body in self.bodies]
        bodies = [piece.recording for piece in pieces if piece.recording is not None]
        if self.condition._settle():
            recording = record(self.device, lambda stream: _launch_each(bodies, stream))
            _core.choose_by(recording, self.condition._token, list(GraphConditionalType).index(self.kind))
        else:
            recording = record(self.device, lambda stream: self._test_the_array(bodies, stream))
        return Piece(recording, (self.condition, *(each for piece in pieces for each in piece.conditions)))

    def _test_the_array(self, bodies: list[Recording], stream: Stream) -> None:
        value = self.condition.array
        if self.kind == GraphConditionalType.WHILE:
            _graphs.loop(value, bodies[0], stream, {})
        elif self.kind == GraphConditionalType.IF:
            _graphs.branch(value, (bodies[0], bodies[1] if bodies[1:] else None), stream, {})
        else:  # the choice is made first, since a case may change the value
            is_chosen = _core._allocate_bytes(len(bodies), "device", stream)
            _mark_the_case[1, 1, stream](value, is_chosen)
            for case, body in enumerate(bodies):
                _graphs.branch(is_chosen[case:], (body, None), stream, {})
