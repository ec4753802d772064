"""Optimisers, which change arrays in place to follow their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from heddle import _core
from heddle.library._warp.arithmetic import sqrt
from heddle.library._warp.utilities import tid
from heddle.warp._absent import absent
from heddle.warp._arrays import array, numbers_of
from heddle.warp._functions import Kernel, kernel
from heddle.warp._makers import zeros
from heddle.warp._types import layout_of, shaped_type, type_name
from heddle.warp.types import type_is_float

__all__ = ["SGD", "Adam"]


def __getattr__(name: str) -> Any:
    return absent(f"optim.{name}", "linear solvers")


@kernel
def _adam(
    params: Any, g: Any, m: Any, v: Any, lr: Any, beta1: Any, beta2: Any, bias1: Any, bias2: Any, eps: Any
) -> None:
    i = tid()
    slope = m.dtype(g[i])
    mean = beta1 * m[i] + (1.0 - beta1) * slope
    square = beta2 * v[i] + (1.0 - beta2) * slope * slope
    m[i], v[i] = mean, square
    params[i] = params.dtype(m.dtype(params[i]) - lr * (mean / bias1) / (sqrt(square / bias2) + eps))


@kernel
def _sgd(
    params: Any, g: Any, b: Any, lr: Any, momentum: Any, keep: Any, take: Any, decay: Any, ahead: Any
) -> None:
    i = tid()
    slope = type(lr)(g[i])
    if decay != 0.0:
        slope += decay * params[i]
    if momentum != 0.0:
        velocity = take * slope
        if keep != 0.0:
            velocity += keep * b[i]
        b[i] = b.dtype(velocity)
        slope = slope + momentum * velocity if ahead != 0.0 else velocity
    params[i] = params.dtype(params[i] - lr * slope)


def _working_type(param: array) -> Any:
    """The type of the numbers in which a step is worked out, which have at least 32 bits."""
    numbers = getattr(param.dtype, "_wp_scalar_type_", param.dtype)
    if not type_is_float(numbers):
        raise RuntimeError(f"an optimiser needs arrays of floats, not of {type_name(param.dtype)}")
    return np.float64 if numbers is np.float64 else np.float32


def _moment_type(param: array) -> Any:
    shape = layout_of(param.dtype).shape
    return shaped_type(param.dtype._form, _working_type(param), shape) if shape else _working_type(param)


def _state_for(params: Sequence[array], earlier: list[array], dtypes: list[Any]) -> list[array]:
    """Keeps the state of each parameter whose shape and type are the same, and moves it to its device."""
    kept: Sequence[array | None] = earlier if len(earlier) == len(params) else [None] * len(params)
    return [
        state.to(param.device)
        if state is not None and (state.shape, state.dtype) == (param.shape, dtype)
        else zeros(param.shape, dtype, param.device)
        for param, state, dtype in zip(params, kept, dtypes, strict=True)
    ]


def _check_gradients(params: Sequence[array] | None, grads: Sequence[array]) -> Sequence[array]:
    """Checks them all first, so that a refused step changes nothing."""
    if params is None:
        raise RuntimeError("an optimiser's parameters must be set before calling step()")
    if len(grads) != len(params):
        raise ValueError(
            f"step() needs a gradient for each of {len(params)} parameters, but got {len(grads)}"
        )
    for param, grad in zip(params, grads, strict=True):
        if not isinstance(grad, array) or grad.dtype is not param.dtype:
            raise TypeError(f"the gradient dtype must match parameter dtype, but {param!r} got {grad!r}")
        if grad.shape != param.shape:
            raise ValueError(f"the gradient shape must match parameter shape, but {param!r} got {grad!r}")
        if grad.device is not param.device:
            raise RuntimeError(f"the gradient must be on its parameter's device, but {param!r} got {grad!r}")
    return params


def _update(rule: Kernel, param: array, others: Sequence[array], settings: Sequence[float]) -> None:
    packed = param.contiguous()
    arrays = [numbers_of(each.contiguous()) for each in (packed, *others)]
    numbers = list(map(_working_type(param), settings))
    _core.launch(rule, arrays[0].size, arrays, numbers, device=param.device, record_tape=False)
    if packed is not param:
        param.assign(packed)


class Adam:
    """Adam, as in PyTorch, for arrays of any floats, vectors or matrices.

    `m` and `v` hold each parameter's moments, in at least 32 bits, and `t` counts the steps.
    """

    def __init__(
        self,
        params: Sequence[array] | None = None,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        self.lr, (self.beta1, self.beta2), self.eps, self.t = lr, betas, eps, 0
        self.m: list[array] = []
        self.v: list[array] = []
        self.set_params(params)

    def set_params(self, params: Sequence[array] | None) -> None:
        """Sets the arrays to change. Each keeps the state in its place, if the shape and type match."""
        self.params = params
        if params:
            dtypes = list(map(_moment_type, params))
            self.m, self.v = _state_for(params, self.m, dtypes), _state_for(params, self.v, dtypes)

    def reset_internal_state(self) -> None:
        """Forgets the steps so far."""
        for moment in (*self.m, *self.v):
            moment.zero_()
        self.t = 0

    def step(self, grad: Sequence[array]) -> None:
        """Takes one step, given a gradient for each parameter."""
        settings = self.lr, self.beta1, self.beta2, self.t, self.eps
        for at, param in enumerate(_check_gradients(self.params, grad)):
            self.step_detail(grad[at], self.m[at], self.v[at], *settings, param)
        self.t += 1

    @staticmethod
    def step_detail(
        g: array, m: array, v: array, lr: float, beta1: float, beta2: float, t: int, eps: float, params: array
    ) -> None:
        """Takes step number `t`, counting from 0, for one array whose moments are `m` and `v`."""
        _check_gradients([params], [g])
        _update(_adam, params, (g, m, v), (lr, beta1, beta2, 1 - beta1 ** (t + 1), 1 - beta2 ** (t + 1), eps))


class SGD:
    """Gradient descent with momentum and weight decay, as in PyTorch, for arrays of any floats or vectors.

    `b` holds each parameter's momentum, and `t` counts the steps.
    """

    def __init__(
        self,
        params: Sequence[array] | None = None,
        lr: float = 0.001,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        self.lr, self.momentum, self.dampening = lr, momentum, dampening
        self.weight_decay, self.nesterov, self.t = weight_decay, nesterov, 0
        self.b: list[array] = []
        self.set_params(params)

    def set_params(self, params: Sequence[array] | None) -> None:
        """Sets the arrays to change. Each keeps the state in its place, if the shape and type match."""
        self.params = params
        if params:
            self.b = _state_for(params, self.b, [param.dtype for param in params])

    def reset_internal_state(self) -> None:
        """Forgets the steps so far."""
        for momentum in self.b:
            momentum.zero_()
        self.t = 0

    def step(self, grad: Sequence[array]) -> None:
        """Takes one step, given a gradient for each parameter."""
        settings = self.lr, self.momentum, self.dampening, self.weight_decay, self.nesterov, self.t
        for at, param in enumerate(_check_gradients(self.params, grad)):
            self.step_detail(grad[at], self.b[at], *settings, param)
        self.t += 1

    @staticmethod
    def step_detail(
        g: array,
        b: array,
        lr: float,
        momentum: float,
        dampening: float,
        weight_decay: float,
        nesterov: bool,
        t: int,
        params: array,
    ) -> None:
        """Takes step number `t`, counting from 0, for one array whose momentum is `b`."""
        _check_gradients([params], [g])
        keep, take = (momentum, 1 - dampening) if t else (0, 1)  # the first gradient starts the momentum
        _update(_sgd, params, (g, b), (lr, momentum, keep, take, weight_decay, nesterov))
