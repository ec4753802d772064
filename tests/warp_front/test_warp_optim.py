"""warp.optim, against the update rules written out in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import heddle.warp as wp

STEPS = np.random.default_rng(0).normal(size=(3, 4, 2, 3))


def adam(x, lr=0.1, beta1=0.8, beta2=0.9, eps=1e-3):
    m = v = 0
    for t, g in enumerate(STEPS, 1):
        m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
        x = x - lr * m / (1 - beta1**t) / (np.sqrt(v / (1 - beta2**t)) + eps)
    return x


def sgd(x, lr=0.1, momentum=0.0, dampening=0.0, weight_decay=0.0, nesterov=False):
    b = None
    for g in STEPS:
        g = g + weight_decay * x
        if momentum:
            b = g if b is None else momentum * b + (1 - dampening) * g
            g = g + momentum * b if nesterov else b
        x = x - lr * g
    return x


def after_steps(optimiser, param):
    for g in STEPS:
        optimiser.step([wp.array(g, param.dtype, device=param.device)])
    return param.numpy()


@pytest.mark.parametrize(("dtype", "tolerance"), [(wp.vec3, 1e-6), (wp.float64, 1e-14), (wp.float16, 4e-3)])
def test_adam_takes_any_floats_in_any_layout(dtype, tolerance):
    whole = wp.array(np.ones((8, 2, 3)), dtype, device="cuda:0")
    optimiser = wp.optim.Adam((whole[::2],), lr=0.1, betas=(0.8, 0.9), eps=1e-3)
    assert_allclose(after_steps(optimiser, whole[::2]), adam(1.0), atol=tolerance)
    assert (whole.numpy()[1::2] == 1).all()


@pytest.mark.parametrize(
    "options",
    [{}, {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.2}, {"momentum": 0.5, "nesterov": True}],
)
def test_sgd(options):
    param = wp.ones((4, 2), wp.vec3d, "cpu")
    assert_allclose(after_steps(wp.optim.SGD([param], 0.1, **options), param), sgd(1.0, **options))


@pytest.mark.parametrize("kind", ["Adam", "SGD"])
def test_a_refused_step_changes_nothing(kind):
    params = [wp.ones(2), wp.ones(3)]
    optimiser = getattr(wp.optim, kind)(params)
    for second, message in [([], "each of 2"), ([None], "dtype"), ([wp.ones(2)], "shape")]:
        with pytest.raises((TypeError, ValueError), match=message):
            optimiser.step([wp.ones(2), *second])
    assert (params[0].list(), optimiser.t) == ([1, 1], 0)
    with pytest.raises(RuntimeError, match="floats"):
        getattr(wp.optim, kind)([wp.ones(2, int)]).step([wp.ones(2, int)])
