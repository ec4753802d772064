"""`wp.Tape`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from heddle import _core
from heddle._grad.arrays import paused
from heddle.warp import config
from heddle.warp._arrays import array, zeros_laid_out_as
from heddle.warp._devices import DeviceLike, get_device
from heddle.warp._functions import Kernel
from heddle.warp._options import warn
from heddle.warp._recording import Launched, WarpRecorder, current_stream, is_like, run_backward, slots_of
from heddle.warp._structs import Struct, arrays_in


class Tape:
    """Records the launches and copies in a `with` block, so that `backward` can fill the arrays' `.grad`.

    >>> with wp.Tape() as tape:
    ...     wp.launch(energy, dim=n, inputs=[x], outputs=[loss])
    >>> tape.backward(loss)
    >>> x.grad

    `gradients` maps each array and struct that a backward pass has met to its gradient.
    """

    def __init__(self) -> None:
        self.gradients: dict[Any, Any] = {}
        self._recorder = WarpRecorder()

    @property
    def launches(self) -> list[Any]:
        """A list for each launch, which starts with the kernel, and a function for each other step."""
        return self._recorder.launches

    @launches.setter
    def launches(self, launches: list[Any]) -> None:
        self._recorder.launches = launches

    @property
    def scopes(self) -> list[tuple[int, str | None, Any]]:
        """The place among the launches, the name and the metadata of each scope. An end has no name."""
        return self._recorder.scopes

    def __enter__(self) -> Self:
        self._recorder.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._recorder.__exit__(*exception)

    def backward(self, loss: array | None = None, grads: Mapping[array, array] | None = None) -> None:
        """Runs the tape in reverse, and adds to each `.grad`. The work goes on each device's current stream.

        It starts from what the gradients hold. That of `loss`, which is one number, is first set to 1,
        and those of the keys of `grads` to their values. The gradient of a stored element ends as 0.
        """
        with paused():
            if loss is not None:
                _check_loss(loss).fill_(1.0)
            for output, seed in (grads or {}).items():
                _seed(output, seed)
            self._verify()
            self._collect_gradients()
            for launch in self.launches[::-1]:
                _reverse(launch)
        self._forget_reads()

    def _verify(self) -> None:
        steps = [
            step for step in self._recorder.steps if any(slot.grad is not None for slot in slots_of(step))
        ]
        streams = {None if each is None else each._device_id: each for each in map(current_stream, steps)}
        self._recorder.verify(steps, streams)

    def _arguments(self) -> list[Any]:
        """A struct's fields may have changed since its launch, so the steps' own arrays count too."""
        given = [
            value for launch in self.launches if not callable(launch) for value in (*launch[3], *launch[4])
        ]
        return given + [slot.owner for step in self._recorder.steps for slot in slots_of(step)]

    def _collect_gradients(self) -> None:
        for value in self._arguments():
            if isinstance(value, (array, Struct)):
                self.get_adjoint(value)

    def _forget_reads(self) -> None:
        if config.verify_autograd_array_access:
            for each in arrays_in([*self._arguments(), *self.gradients]):
                each.mark_init()
                if each._viewed is not None:
                    each._viewed.mark_init()

    def get_adjoint(self, a: Any) -> Any:
        """An array's `.grad`, or for a struct a copy that holds its arrays' gradients; or else None."""
        adjoint: Any = a.grad if isinstance(a, array) else None
        if isinstance(a, Struct):
            adjoint = copy.copy(a)
            for at, field in enumerate(a._storage):
                if isinstance(field, (array, Struct)):
                    adjoint._storage[at] = self.get_adjoint(field)
        if adjoint is not None:
            self.gradients[a] = adjoint
        return adjoint

    def zero(self) -> None:
        """Sets every gradient in `gradients` to zero."""
        with paused():
            for grad in self.gradients.values():
                if isinstance(grad, array):
                    grad.zero_()

    def reset(self) -> None:
        """Forgets all that was recorded, with the values that were saved for it, and calls `zero`."""
        self._forget_reads()
        self._recorder.forget()
        self.zero()

    def record_func(self, backward: Callable[[], object], arrays: Sequence[array]) -> None:
        """Has the backward pass call a function at this point. `zero` clears the `arrays`' gradients."""
        for each in arrays:
            if not isinstance(each, array) or each.grad is None:
                raise RuntimeError(f"record_func() needs Warp arrays with requires_grad=True, not {each!r}")
        self.gradients.update({each: each.grad for each in arrays})
        self.launches.append(backward)

    def record_launch(
        self,
        kernel: Kernel,
        dim: Any,
        max_blocks: int,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        device: DeviceLike,
        block_dim: int | None = 0,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        """Has the backward pass launch a kernel's adjoint at this point, as `adjoint=True` does."""
        arguments = list(inputs), list(outputs)
        self.launches.append(
            [kernel, dim, max_blocks, *arguments, get_device(device), block_dim or None, metadata or {}]
        )

    def record_scope_begin(self, scope_name: str, metadata: dict[str, Any] | None = None) -> None:
        """Starts a group of launches, which `visualize` draws in a box."""
        self._recorder.begin_scope(scope_name, metadata or {})

    def record_scope_end(self, remove_scope_if_empty: bool = True) -> None:
        """Ends the latest group that is still open."""
        self._recorder.end_scope(remove_scope_if_empty)

    def visualize(
        self,
        filename: str | None = None,
        simplify_graph: bool = True,
        hide_readonly_arrays: bool = False,
        array_labels: Mapping[array, str] | None = None,
        choose_longest_node_name: bool = True,
        ignore_graph_scopes: bool = False,
        track_inputs: Sequence[array] | None = None,
        track_outputs: Sequence[array] | None = None,
        track_input_names: Sequence[str] | None = None,
        track_output_names: Sequence[str] | None = None,
        graph_direction: str = "LR",
    ) -> str:
        """The launches and their arrays as a GraphViz diagram, which is also written to `filename` if given.

        `simplify_graph` draws a run of launches that repeats only once. The tracked arrays are always shown.
        """
        from heddle.warp._diagram import Diagram

        diagram = Diagram(self.launches, [] if ignore_graph_scopes else self.scopes)
        if simplify_graph:
            diagram.fold_repeats()
        labels = dict(array_labels or {})
        labels.update(zip(track_inputs or (), track_input_names or (), strict=False))
        labels.update(zip(track_outputs or (), track_output_names or (), strict=False))
        tracked = [*(track_inputs or ()), *(track_outputs or ())]
        text = diagram.text(labels, tracked, hide_readonly_arrays, choose_longest_node_name, graph_direction)
        if filename is not None:
            Path(filename).write_text(text, encoding="utf-8")
        return text


def _check_loss(loss: array) -> array:
    """Gives its gradient."""
    if not isinstance(loss, array) or loss._storage.size != 1:
        raise RuntimeError(
            f"a loss must be a Warp array of one number, not {loss!r}: seed others with `grads`"
        )
    if loss.grad is None:
        raise RuntimeError("a loss needs requires_grad=True before Tape.backward() is called")
    return loss.grad


def _seed(output: array, seed: Any) -> None:
    """As in Warp, an array with no gradient takes the seed itself, if that fits."""
    if not isinstance(output, array):
        raise TypeError(f"the keys of `grads` must be Warp arrays, not {output!r}")
    if output.grad is None and is_like(seed, output):
        output.grad = seed
        return
    grad = zeros_laid_out_as(output) if output.grad is None else output.grad
    grad.assign(seed)
    output.grad = grad


def _reverse(launch: Any) -> None:
    if callable(launch):
        launch()
        return
    kernel, dim, _, inputs, outputs, device, block_dim = launch[:7]
    if isinstance(launch, Launched) and launch.step:
        run_backward(launch.step)
    elif not kernel._enables_backward:
        if any(each.requires_grad for each in arrays_in([*inputs, *outputs])):
            warn(f"no gradient passes through {kernel.key}, which has enable_backward=False")
    else:
        _core.launch(kernel, dim, inputs, outputs, device=device, adjoint=True, block_dim=block_dim)
