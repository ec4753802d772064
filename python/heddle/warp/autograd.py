"""Jacobians, and checks of a kernel's gradients against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heddle.warp._arrays import array
from heddle.warp._devices import DeviceLike
from heddle.warp._functions import Kernel
from heddle.warp._jacobians import Mask, Pair, Subject, as_arrays, by_differences, by_tape
from heddle.warp._tape import Tape

__all__ = ["gradcheck", "gradcheck_tape", "jacobian", "jacobian_fd", "jacobian_plot"]


def jacobian(
    function: Kernel | Callable[..., Any],
    dim: Any = None,
    inputs: Sequence[Any] | None = None,
    outputs: Sequence[Any] | None = None,
    input_output_mask: Mask = None,
    device: DeviceLike = None,
    max_blocks: int = 0,
    block_dim: int | None = None,
    max_outputs_per_var: int = -1,
    plot_jacobians: bool = False,
    *,
    restore_inputs: bool = True,
) -> dict[Pair, array]:
    """The Jacobian of each output by each input that has a gradient, under the key (input, output).

    `function` is a kernel, or a Python function of the inputs that returns arrays. The mask lists the pairs
    that are wanted, by name or by place. Rows past `max_outputs_per_var` are NaN. Afterwards the arguments
    hold what they did before, and their `.grad` holds zeros.
    """
    subject = Subject(function, dim, inputs, outputs, device, max_blocks=max_blocks, block_dim=block_dim)
    found = by_tape(subject, input_output_mask, max_outputs_per_var, restore_inputs)
    if plot_jacobians:
        _plot(found, subject.labels, f"{subject.name} kernel Jacobian")
    return as_arrays(subject, found)


def jacobian_fd(
    function: Kernel | Callable[..., Any],
    dim: Any = None,
    inputs: Sequence[Any] | None = None,
    outputs: Sequence[Any] | None = None,
    input_output_mask: Mask = None,
    device: DeviceLike = None,
    max_blocks: int = 0,
    block_dim: int | None = None,
    max_inputs_per_var: int = -1,
    eps: float = 1e-4,
    plot_jacobians: bool = False,
    *,
    restore_inputs: bool = True,
) -> dict[Pair, array]:
    """What `jacobian` gives, but by central differences. Columns past `max_inputs_per_var` are NaN."""
    subject = Subject(function, dim, inputs, outputs, device, max_blocks=max_blocks, block_dim=block_dim)
    found = by_differences(subject, input_output_mask, max_inputs_per_var, eps, restore_inputs)
    if plot_jacobians:
        _plot(found, subject.labels, f"{subject.name} kernel Jacobian")
    return as_arrays(subject, found)


def gradcheck(
    function: Kernel | Callable[..., Any],
    dim: Any = None,
    inputs: Sequence[Any] | None = None,
    outputs: Sequence[Any] | None = None,
    *,
    eps: float = 1e-4,
    atol: float = 1e-3,
    rtol: float = 1e-2,
    raise_exception: bool = True,
    input_output_mask: Mask = None,
    device: DeviceLike = None,
    max_blocks: int = 0,
    block_dim: int | None = None,
    max_inputs_per_var: int = -1,
    max_outputs_per_var: int = -1,
    plot_relative_error: bool = False,
    plot_absolute_error: bool = False,
    show_summary: bool = True,
    restore_inputs: bool = True,
) -> bool:
    """Whether `jacobian` and `jacobian_fd` agree, as by `np.allclose`. If not, it raises a ValueError."""
    subject = Subject(function, dim, inputs, outputs, device, max_blocks=max_blocks, block_dim=block_dim)
    part = tuple(slice(most if most > 0 else None) for most in (max_outputs_per_var, max_inputs_per_var))
    exact = by_tape(subject, input_output_mask, max_outputs_per_var, restore_inputs)
    rough = by_differences(subject, input_output_mask, max_inputs_per_var, eps, restore_inputs)
    inputs_labels, outputs_labels = subject.labels
    problems = []
    for i, o in exact:
        agrees, remark = _compare(exact[i, o][part], rough[i, o][part], atol, rtol)
        line = f"{subject.name}: the gradient of {outputs_labels[o]} by {inputs_labels[i]} {remark}"
        problems += [] if agrees else [line]
        if show_summary:
            print(line)
    if show_summary:
        print(f"Gradient check for kernel {subject.name} {'failed' if problems else 'passed'}")
    errors = {pair: exact[pair] - rough[pair] for pair in exact}
    if plot_relative_error:
        relative = {pair: error / (np.abs(rough[pair]) + 1e-8) for pair, error in errors.items()}
        _plot(relative, subject.labels, f"{subject.name} kernel Jacobian relative error")
    if plot_absolute_error:
        absolute = {pair: np.abs(error) for pair, error in errors.items()}
        _plot(absolute, subject.labels, f"{subject.name} kernel Jacobian absolute error")
    if problems and raise_exception:
        raise ValueError("Gradient check failed for kernel " + "\n".join(problems))
    return not problems


def _compare(exact: NDArray[Any], rough: NDArray[Any], atol: float, rtol: float) -> tuple[bool, str]:
    if np.isnan(exact).any():
        return False, f"contains NaN, first at {tuple(np.argwhere(np.isnan(exact))[0].tolist())}"
    if np.allclose(exact, rough, rtol, atol):
        return True, f"agrees with finite differences, within {np.abs(exact - rough).max(initial=0):.3g}"
    at = np.unravel_index(np.argmax(np.abs(exact - rough) - rtol * np.abs(rough)), exact.shape)
    return False, f"is {exact[at]:.6g} at {tuple(map(int, at))}, but finite differences give {rough[at]:.6g}"


def gradcheck_tape(
    tape: Tape,
    *,
    input_output_masks: Mapping[str, Mask] | None = None,
    blacklist_kernels: Collection[str] | None = None,
    whitelist_kernels: Collection[str] | None = None,
    reverse_launches: bool = False,
    skip_to_launch_index: int = 0,
    **options: Any,
) -> bool:
    """Runs `gradcheck`, with the `options`, on each launch of a tape, at the values that its arrays now hold.

    The masks and the two lists go by the kernels' names. Kernels with enable_backward=False are left out.
    """
    passed = True
    for launch in (tape.launches[::-1] if reverse_launches else tape.launches)[skip_to_launch_index:]:
        if callable(launch):
            continue
        kernel, dim, _, inputs, outputs, device, block_dim = launch[:7]
        is_chosen = kernel.key in (whitelist_kernels or [kernel.key]) and kernel.key not in (
            blacklist_kernels or ()
        )
        if is_chosen and kernel._enables_backward:
            mask = (input_output_masks or {}).get(kernel.key)
            passed &= gradcheck(
                kernel,
                dim,
                inputs,
                outputs,
                input_output_mask=mask,
                device=device,
                block_dim=block_dim,
                **options,
            )
    return passed


def jacobian_plot(
    jacobians: Mapping[Pair, array],
    kernel: Kernel,
    inputs: Sequence[Any] | None = None,
    show_plot: bool = True,
    show_colorbar: bool = True,
    scale_colors_per_submatrix: bool = False,
    title: str | None = None,
    colormap: str = "coolwarm",
    log_scale: bool = False,
) -> Any:
    """Draws a kernel's Jacobians with Matplotlib, a row for each output, and returns the figure."""
    if not isinstance(kernel, Kernel) or inputs is None:
        raise ValueError("a Warp kernel and its inputs must be provided, for the names of the axes")
    names, count = list(kernel._kinds), len(inputs)
    numbers = {pair: np.array(each.numpy(), float).reshape(len(each), -1) for pair, each in jacobians.items()}
    if log_scale:
        numbers = {pair: np.log10(np.abs(each) + 1e-8) for pair, each in numbers.items()}
    title = f"{kernel.key} kernel Jacobian" if title is None else title
    labels = names[:count], names[count:]
    return _plot(numbers, labels, title, show_plot, show_colorbar, scale_colors_per_submatrix, colormap)


def _plot(
    jacobians: Mapping[Pair, NDArray[Any]],
    labels: tuple[list[str], list[str]],
    title: str,
    show: bool = True,
    with_bars: bool = True,
    own_scales: bool = False,
    colormap: str = "coolwarm",
) -> Any:
    if not jacobians:
        return None
    from matplotlib import colors, pyplot

    widths = {i: jacobians[i, o].shape[1] for i, o in sorted(jacobians)}
    heights = {o: len(jacobians[i, o]) for i, o in sorted(jacobians, key=lambda pair: pair[1])}
    ratios: dict[str, Any] = {"width_ratios": list(widths.values()), "height_ratios": list(heights.values())}
    figure, grid = pyplot.subplots(len(heights), len(widths), squeeze=False, layout="constrained", **ratios)
    figure.suptitle(title)
    numbers = np.concatenate([each.ravel() for each in jacobians.values()])
    scale = colors.Normalize()
    scale.autoscale(np.ma.masked_invalid(numbers))
    for row, o in zip(grid, heights, strict=True):
        for axes, i in zip(row, widths, strict=True):
            if (i, o) not in jacobians:
                axes.axis("off")
                continue
            image = axes.imshow(jacobians[i, o], colormap, None if own_scales else scale, aspect="auto")
            axes.set(xlabel=labels[0][i], ylabel=labels[1][o])
            if with_bars and own_scales:
                figure.colorbar(image, ax=axes)
    if with_bars and not own_scales:
        figure.colorbar(image, ax=grid)
    if show:
        pyplot.show()
    return figure
