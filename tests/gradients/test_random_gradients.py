"""Random kernels have the gradients that central differences give."""

import pytest

from random_gradients import check
from trials import seeds


@pytest.mark.parametrize("seed", seeds(5))
def test_a_random_kernel_agrees_with_central_differences(seed):
    check(seed)
