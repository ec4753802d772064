"""The steps of kernels and of host functions that bring derivatives of their own."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import numpy as np

from heddle import _core
from heddle._grad.arrays import (
    Array,
    Layout,
    Stream,
    allocate,
    clear,
    device_of,
    duplicate,
    holds_floats,
    leaves,
    paused,
)
from heddle._grad.calls import Observer, as_array, in_order_with, is_lent, rebuilt
from heddle._grad.launches import LaunchStep, run_launch
from heddle._grad.memory import Saved
from heddle._grad.plans import LOADED, WRITTEN, find_plan
from heddle._grad.recorder import Recorder
from heddle._grad.steps import Step, SummaryStep
from heddle._grad.sums import accumulate

Value = tuple[Saved, Layout]


def _bound(array: Array, stream: Stream) -> Array:
    """So that the derivative can put its own work on the backward pass's stream."""
    is_beside = stream is not None and stream.handle and device_of(array) == stream._device_id
    return array.bind(stream) if is_beside else array


def _zeros(layout: Layout, stream: Stream) -> Array:
    zeros = allocate(layout.shape, layout.dtype, stream)
    clear(zeros, stream)
    return zeros


def _values(values: dict[int, Value], others: list[Any], stream: Stream) -> Iterator[Any]:
    for place, other in enumerate(others):
        saved, layout = values.get(place, (None, None))
        yield other if saved is None or layout is None else _bound(saved.array(layout), stream)


def _is_array(argument: Any) -> bool:
    return isinstance(argument, list | _core.ArgHint) or is_lent(argument)


def _launch_leaves(arguments: Any) -> list[Any]:
    """To a kernel, a list is an array."""
    return [
        leaf for item in arguments for leaf in (_launch_leaves(item) if isinstance(item, tuple) else [item])
    ]


class KernelStep(Step):
    """The derivative adds to the inputs' gradients. The kernel's backward pass then clears the outputs'."""

    def __init__(
        self,
        recorder: Recorder,
        launch: _core.TapedLaunch,
        arrays: tuple[Any, ...],
        arguments: Any,
        stream: Stream,
    ) -> None:
        super().__init__(stream)
        self.name, self._launch = launch.name, launch
        if arguments is None:
            raise self.refuse(f"{self.name} by its own derivative", "launch it as kernel[grid, block](...)")
        given = _launch_leaves(arguments)
        if any(isinstance(leaf, np.void | _core.DeviceRecord) for leaf in given):
            raise self.refuse(
                f"{self.name} by its own derivative, since it takes a record", "pass an array of one"
            )
        self._places = [place for place, leaf in enumerate(given) if _is_array(leaf)]
        self._others = [None if _is_array(leaf) else leaf for leaf in given]
        self._form = _launch_form(arguments, iter(self._others))
        self._flags = flags = find_plan(launch, bytes(len(arrays)), True).flags
        own = dict(enumerate(arrays[: len(self._places)]))
        inputs = [at for at in own if flags[at] & LOADED or not flags[at] & WRITTEN]
        saved = dict(zip(inputs, recorder.prepare(stream, (), (), [own[at] for at in inputs]), strict=True))
        self._is_in_place = any(launch.find_aliases(arrays, recorder.memory)[0])
        inner = run_launch(recorder, launch, arrays, stream)
        assert inner
        self._inner: LaunchStep = inner
        saved |= {at: recorder.keep(own[at], stream) for at in own if at not in saved}
        self._saved = {self._places[at]: (saved[at], Layout.of(array)) for at, array in own.items()}
        self._slots = {at: inner.slots.get(at) or recorder.slot_for(array) for at, array in own.items()}
        self._captured = [slot for at, slot in inner.slots.items() if at not in own]
        inner.slots = {at: slot for at, slot in inner.slots.items() if at in own and at not in inputs}
        self.reads = [*(self._slots[at] for at in inputs), *self._captured]
        self.writes, self.clobbers, self.saved = inner.writes, inner.clobbers, [*saved.values(), *inner.saved]

    def backward(self, stream: Stream) -> None:
        if all(slot.gradient() is None for slot in self.writes):
            return
        if any(slot.gradient() is not None for slot in self._captured):
            raise self.refuse(f"{self.name} by an array that it captures", "pass that array as an argument")
        if self._is_in_place:
            raise self.refuse(
                f"{self.name} by its own derivative, since an array that it writes overlaps another argument",
                "give the result an array of its own",
            )
        gradients = []
        for at, slot in self._slots.items():
            layout = self._saved[self._places[at]][1]
            if holds_floats(layout.dtype):
                twin = slot.gradient()
                gradients.append(_zeros(layout, stream) if twin is None else twin)
        arguments = _launch_form(self._form, _values(self._saved, self._others, stream))
        grid, block = self._launch.shape
        self._launch.owner.py_func._heddle_backward[grid, block, stream, self._launch.shared_bytes](
            *arguments, *gradients
        )
        self._inner.backward(stream)


def _launch_form(arguments: tuple[Any, ...], new_leaves: Iterator[Any]) -> tuple[Any, ...]:
    items = [
        _launch_form(item, new_leaves) if isinstance(item, tuple) else next(new_leaves) for item in arguments
    ]
    return getattr(arguments, "_make", tuple)(items)


def _arrays_in(recorder: Recorder, value: Any) -> dict[int, Array]:
    found = {place: as_array(recorder, leaf) for place, leaf in enumerate(leaves(value))}
    return {place: array for place, array in found.items() if array is not None}


class _Held:
    """A call's arguments or its result, with the arrays in that as they were then."""

    def __init__(self, recorder: Recorder, value: Any, is_kept: bool = True) -> None:
        arrays = _arrays_in(recorder, value)
        self.others = [None if place in arrays else leaf for place, leaf in enumerate(leaves(value))]
        self.form = rebuilt(value, iter(self.others))
        self.layouts = {place: Layout.of(array) for place, array in arrays.items()}
        self.devices = {place: device_of(array) for place, array in arrays.items()}
        self.values: dict[int, Value] = {}
        with paused():
            self._hold(recorder, arrays, is_kept)

    def _hold(self, recorder: Recorder, arrays: dict[int, Array], is_kept: bool) -> None:
        for place, array in arrays.items():
            stream = recorder.latest_stream(device_of(array))
            for saved in recorder.prepare(stream, [array], (), [array] * is_kept):
                self.values[place] = saved, self.layouts[place]
            recorder.add(None, stream)
        floats = {place: array for place, array in arrays.items() if holds_floats(array.dtype)}
        self.slots = {place: recorder.slot_for(array) for place, array in floats.items()}
        self.spans = {place: recorder.memory.span_of(array) for place, array in floats.items()}

    def value(self, stream: Stream) -> Any:
        return rebuilt(self.form, _values(self.values, self.others, stream))

    def covers(self, layout: Layout) -> bool:
        return any(own.low <= layout.low and layout.high <= own.high for own in self.layouts.values())


class _CallStep(SummaryStep):
    def __init__(self, name: str, derivative: Any, seen: Observer, arguments: _Held, result: _Held) -> None:
        self._derivative, self._arguments, self._result = derivative, arguments, result
        self._captured = [
            slot
            for layout, (slot, _) in seen.reads.items()
            if holds_floats(layout.dtype) and not arguments.covers(layout) and not result.covers(layout)
        ]
        strays = [pair for layout, pair in seen.writes.items() if not result.covers(layout)]
        self._strays = [slot for slot, span in strays if span.region.floats]
        devices = [*result.devices.values(), *arguments.devices.values()]
        stream = seen.last_stream or next(filter(None, map(seen.outer.latest_stream, devices)), None)
        returned = list(zip(result.slots.values(), result.spans.values(), strict=True))
        super().__init__(stream, name, [*arguments.slots.values(), *self._captured], [*returned, *strays])
        self.saved = [saved for held in (arguments, result) for saved, _ in held.values.values()]

    def _take_seeds(self, stream: Stream) -> Any:
        """A result may be an argument too, so its gradient is taken out before any is added."""
        seeds: list[Any] = [None] * len(self._result.others)
        for place, slot in self._result.slots.items():
            given, side = slot.gradient(), None if self._result.devices[place] is None else stream
            seed = _zeros(self._result.layouts[place], side) if given is None else duplicate(given, stream)
            seeds[place] = _bound(seed, stream)
            if given is not None and not slot.retains:
                clear(given, stream)
        return rebuilt(self._result.form, iter(seeds))

    def _flattened(self, gradients: Any, count: int) -> list[Any]:
        """A gradient for each leaf of the positional arguments."""
        forms = self._arguments.form[0]
        listed = list(gradients) if isinstance(gradients, tuple | list) and count != 1 else [gradients]
        found = [
            leaf
            for form, gradient in zip(forms, listed, strict=False)
            for leaf in ([None] * len(leaves(form)) if gradient is None else leaves(gradient))
        ]
        if len(listed) != count or len(found) != len(leaves(forms)):
            raise self.refuse(
                f"{self.name}, since its derivative gave {len(listed)} gradients for {count} arguments",
                "give one for each positional argument, in the form of that argument, or None",
            )
        return found

    def _add(self, place: int, gradient: Any, stream: Stream) -> None:
        total = self._arguments.slots[place].gradient() if place in self._arguments.slots else None
        if total is None or gradient is None:
            return
        amount = (
            _core.as_operand(gradient, stream)
            if _is_array(gradient) and type(gradient) is not np.ndarray
            else None
        )
        amount = np.asarray(gradient) if amount is None else amount
        if amount.shape != total.shape:
            raise self.refuse(
                f"{self.name}, since its derivative gave the shape {amount.shape} for {total.shape}",
                "give each gradient the shape of its argument",
            )
        accumulate(total, amount if holds_floats(amount.dtype) else amount.astype(total.dtype), stream)

    def backward(self, stream: Stream) -> None:
        if all(slot.gradient() is None for slot in self.writes):
            return
        positional = len(leaves(self._arguments.form[0]))
        unreached = [
            *self._captured,
            *(slot for at, slot in self._arguments.slots.items() if at >= positional),
        ]
        if any(slot.gradient() is not None for slot in self._strays):
            raise self.refuse(
                f"{self.name}, which writes an array that it does not return", "return that array too"
            )
        if any(slot.gradient() is not None for slot in unreached):
            raise self.refuse(
                f"{self.name} by an array that it is not given by position", "pass that array so"
            )
        (args, kwargs), seed = self._arguments.value(stream), self._take_seeds(stream)
        if _takes_result(self._derivative):
            kwargs["result"] = self._result.value(stream)
        with in_order_with([stream and _core.Stream(0, device=stream._device_id)], stream):
            gradients = self._derivative(*args, seed, **kwargs)
        for place, gradient in enumerate(self._flattened(gradients, len(args))):
            self._add(place, gradient, stream)


def _takes_result(derivative: Any) -> bool:
    parameter = inspect.signature(derivative).parameters.get("result")
    return parameter is not None and parameter.kind is parameter.KEYWORD_ONLY


def record_call(
    recorder: Recorder, function: Callable[..., Any], derivative: Any, args: Any, kwargs: Any
) -> Any:
    if isinstance(recorder, Observer):  # the call around this one is the step
        return function(*args, **kwargs)
    if isinstance(function, FunctionType):
        bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
        bound.apply_defaults()
        args, kwargs = bound.args, bound.kwargs
    arguments = _Held(recorder, (args, kwargs))
    seen = Observer(recorder, keeps_inputs=False)
    result = seen.run(function, args, kwargs)
    held = _Held(recorder, result, _takes_result(derivative))
    with paused():
        recorder.add(
            _CallStep(getattr(function, "__name__", "a function"), derivative, seen, arguments, held)
        )
    return result
