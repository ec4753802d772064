"""Central differences, as the oracle for a tape's gradients."""

import numpy as np

import heddle
from heddle import cuda


class Unsettled(AssertionError):
    """The central differences disagree with each other too, as they do for a chaotic program."""


def _floats(array):
    """The floats in a contiguous array, as one flat view."""
    return array.reshape(-1).view(array.real.dtype)


def is_float(value):
    return isinstance(value, np.ndarray) and value.dtype.kind in "fc"


def on_device(arguments):
    return [cuda.to_device(value) if isinstance(value, np.ndarray) else value for value in arguments]


def weights_for(arguments, rng):
    weights = [np.zeros_like(value) for value in arguments if is_float(value)]
    for weight in weights:
        _floats(weight)[:] = rng.uniform(0.5, 1.5, _floats(weight).size) * rng.choice(
            [-1, 1], _floats(weight).size
        )
    return weights


def taped_gradients(run, arguments, weights):
    """The gradient of the weighted sum of every float array afterwards, by every float array before."""
    given = on_device(arguments)
    floats = [array for array, value in zip(given, arguments, strict=True) if is_float(value)]
    with heddle.Tape() as tape:
        run(*given)
    results = [array.copy_to_host() for array in floats]
    gradients = [gradient.copy_to_host() for gradient in tape.gradient(floats, floats, weights)]
    for array, result in zip(floats, results, strict=True):
        np.testing.assert_array_equal(array.copy_to_host(), result, "the backward pass changed an array")
    return gradients, results


def results_of(run, arguments, direction=None, step=0.0):
    moves = iter(direction or ())
    moved = [value + step * next(moves) if direction and is_float(value) else value for value in arguments]
    given = on_device(moved)
    run(*given)
    return [array.copy_to_host() for array, value in zip(given, arguments, strict=True) if is_float(value)]


def dot(first, second):
    return sum(float(_floats(a) @ _floats(b)) for a, b in zip(first, second, strict=True))


def slope(run, arguments, weights, direction, step):
    ahead, behind = (results_of(run, arguments, direction, sign * step) for sign in (1, -1))
    return dot(weights, [a - b for a, b in zip(ahead, behind, strict=True)]) / (2 * step)


def assert_gradients(run, *arguments, seed=0, tolerance=1e-6, directions=2):
    """`run` takes device arrays in place of NumPy's. Every float array is both a source and a target.

    A step that crosses a branch gives nonsense, so each direction is tried with several.
    """
    rng = np.random.default_rng(seed)
    weights = weights_for(arguments, rng)
    gradients, results = taped_gradients(run, arguments, weights)
    for taped, plain in zip(results, results_of(run, arguments), strict=True):
        np.testing.assert_allclose(taped, plain, 1e-12, 1e-12, err_msg="the tape changed the forward pass")
    for _ in range(directions):
        direction = weights_for(arguments, rng)
        found = dot(gradients, direction)
        scale = 1 + np.sqrt(dot(gradients, gradients))
        tried = []
        for step in (1e-6, 1e-7, 1e-5, 1e-8):
            tried.append(slope(run, arguments, weights, direction, step))
            if abs(tried[-1] - found) <= tolerance * scale:
                break
        else:
            settled = np.diff(np.sort(tried)).min() <= 1e-3 * np.abs(tried).min() + tolerance
            failure = AssertionError if settled else Unsettled
            raise failure(f"the tape gives the slope {found}, and central differences give {tried}")
    return gradients
