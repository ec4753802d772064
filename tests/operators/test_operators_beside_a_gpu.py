"""On a machine with a GPU, operators on the host's arrays run on the CPU. This mock GPU cannot be opened."""

import importlib.util

import pytest

from processes import HELPERS, run

START = f"""
import sys
sys.path.append({str(HELPERS)!r})
import heddle, heddle.warp as wp, operator_kernels as kernels

def body(points):
    out = wp.zeros(len(points), wp.float64, device="cpu")
    wp.launch(kernels.lengths, len(points), [points, 2.0, out])
    return kernels.hypotenuse(out, out)
"""
PROGRAMS = {
    "torch": """
import torch

@heddle.torch.op
def operator(points: torch.Tensor) -> torch.Tensor:
    return body(points)

points = torch.tensor([[0.0, 3.0, 4.0]], dtype=torch.float64, requires_grad=True)
(gradient,) = torch.autograd.grad(operator(points), points)
""",
    "jax": """
import jax

jax.config.update("jax_enable_x64", True)
gradient = jax.grad(lambda points: heddle.jax.op(body)(points)[0])(np.array([[0.0, 3.0, 4.0]]))
""",
}
END = """
np.testing.assert_allclose(gradient, 8**0.5 * np.array([[0, 0.6, 0.8]]))
assert wp.get_device().is_cuda
"""


@pytest.mark.cpu_only
@pytest.mark.parametrize("library", PROGRAMS)
def test_gradients(library, run_on_mock):
    if not importlib.util.find_spec(library):
        pytest.skip(f"needs {library}")
    result = run_on_mock(START + PROGRAMS[library] + END, JAX_PLATFORMS="cpu")
    assert result.returncode == 0, result.stderr


def test_neither_library_is_imported_until_it_is_used():
    result = run(
        "import sys, heddle.torch, heddle.jax, heddle.warp\nassert not {'torch', 'jax'} & set(sys.modules)"
    )
    assert result.returncode == 0, result.stderr
