"""The other ways to a case's result: libraries, tuned CUDA C, and CUDA graphs."""

import functools
import importlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import peers
from bench.ordinary.case import Rival


@functools.cache
def torch() -> Any:
    """TensorFloat-32 is off, since it keeps only ten bits of a float32."""
    module: Any = importlib.import_module("torch")
    module.backends.cuda.matmul.allow_tf32 = module.backends.cudnn.allow_tf32 = False
    module.backends.cudnn.benchmark = True
    # This bounds cuDNN's search for its fastest algorithm.
    module.cuda.set_per_process_memory_fraction(min(1.0, 5e9 / module.cuda.mem_get_info()[1]))
    return module


def tensor(array: Any) -> Any:
    return torch().as_tensor(array, device="cuda")


def in_torch(function: Callable[..., Any], *arrays: Any) -> Rival:
    """`function` takes PyTorch's module, and then tensors over the arrays' memory."""
    return lambda: partial(function, torch(), *map(tensor, arrays))


def in_cupy(module: str, function: Callable[..., Any], *arrays: Any) -> Rival:
    return lambda: partial(function, importlib.import_module(module), *map(peers.cupy().asarray, arrays))


def sparse_matrix(starts: Any, columns: Any, values: Any) -> Any:
    """Square, and with the 32-bit indices on which cuSPARSE is fastest."""
    side = len(starts) - 1
    return torch().sparse_csr_tensor(tensor(starts).int(), tensor(columns), tensor(values), (side, side))


@functools.cache
def _tuned() -> Any:
    code = Path(__file__).with_name("tuned.cu").read_text()
    return peers.cupy().RawModule(code=code, options=("--use_fast_math", "-std=c++17"))


def _c_argument(value: Any) -> Any:
    if isinstance(value, int | float):
        return np.int32(value) if isinstance(value, int) else np.float32(value)
    return peers.cupy().asarray(value)


def in_c(name: str, blocks: tuple[int, ...], threads: tuple[int, ...], *arguments: Any) -> Rival:
    """A kernel of tuned.cu, whose result is its last argument."""

    def prepare() -> Callable[[], Any]:
        kernel, converted = _tuned().get_function(name), tuple(map(_c_argument, arguments))

        def launch() -> Any:
            kernel(blocks, threads, converted)
            return converted[-1]

        return launch

    return prepare


def in_graph(steps: Sequence[Rival]) -> Rival:
    """Launches from `in_c` as one CUDA graph, whose result is the last one's."""

    def prepare() -> Callable[[], Any]:
        prepared = {step: step() for step in set(steps)}
        with peers.cupy().cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            results = [prepared[step]() for step in steps]
            graph = stream.end_capture()

        def replay() -> Any:
            graph.launch()
            return results[-1]

        return replay

    return prepare
