"""heddle.compute beside cuda.compute, and beside the same work in CuPy on a GPU or in NumPy on the CPU."""

import importlib
import importlib.util
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bench import peers
from bench.copies import timed
from bench.measure import Trial, race, report

SEGMENT = 256


def larger(a: Any, b: Any) -> Any:
    return a if a > b else b


def add(a: Any, b: Any) -> Any:
    return a + b


def is_high(x: Any) -> Any:
    return x > 0.5


def before(a: Any, b: Any) -> Any:
    return a < b


class Case(NamedTuple):
    """`run` takes either library's module, and fills `output`, which starts with what `plain` returns."""

    title: str
    run: Callable[[Any], object]
    output: Any
    plain: Callable[[], Any]
    exact: Callable[[], Any] | None = None  # for the check, where `plain` rounds too much


def scan_cases(xp: Any, count: int) -> list[Case]:
    own = xp.random.default_rng(0).random(count, np.float32)
    x, zero = peers.heddle().to_device(own), np.zeros(1, np.float32)
    out, kept = peers.heddle().device_array_like(x), peers.heddle().device_array(1, np.int64)
    offsets = peers.heddle().to_device(np.arange(0, count + 1, SEGMENT, dtype=np.int32))
    segments = {
        "num_segments": count // SEGMENT,
        "start_offsets_in": offsets[:-1],
        "end_offsets_in": offsets[1:],
    }
    ends = {"d_in": x, "d_out": out}
    return [
        Case(
            f"Reduce {count:,} float32 by a Python function",
            lambda cc: cc.reduce_into(**ends, num_items=count, op=larger, h_init=zero),
            out,
            lambda: own.max(keepdims=True),
        ),
        Case(
            "Scan them by another",
            lambda cc: cc.inclusive_scan(**ends, num_items=count, op=add, init_value=zero),
            out,
            own.cumsum,
            partial(own.cumsum, dtype=np.float64),
        ),
        Case(
            "Select half of them",
            lambda cc: cc.select(**ends, d_num_selected_out=kept, num_items=count, cond=is_high),
            out,
            lambda: own[own > 0.5],
        ),
        Case(
            f"Sum segments of {SEGMENT}",
            lambda cc: cc.segmented_reduce(**ends, **segments, op=cc.OpKind.PLUS, h_init=zero),
            out,
            lambda: own.reshape(-1, SEGMENT).sum(1),
        ),
        Case(
            "Reduce 32 of them, and wait",
            lambda cc: cc.reduce_into(**ends, num_items=32, op=larger, h_init=zero),
            out,
            partial(own[:32].max, keepdims=True),
        ),
    ]


def sort_cases(xp: Any, count: int) -> list[Case]:
    own = xp.random.default_rng(0).integers(0, 2**31 - 1, count, np.int32)
    keys, values = peers.heddle().to_device(own), peers.heddle().to_device(xp.arange(count, dtype=np.int32))
    ordered, moved = peers.heddle().device_array_like(keys), peers.heddle().device_array_like(values)
    ends = {"d_in_keys": keys, "d_out_keys": ordered, "num_items": count}

    def in_segments(length: int) -> Case:
        offsets = peers.heddle().to_device(np.arange(0, count + 1, length, dtype=np.int32))
        segments = {
            "num_segments": count // length,
            "start_offsets_in": offsets[:-1],
            "end_offsets_in": offsets[1:],
        }
        return Case(
            f"Sort them in segments of {length:,}",
            lambda cc: cc.segmented_sort(**ends, **segments, order=cc.SortOrder.ASCENDING),
            ordered,
            lambda: xp.sort(own.reshape(-1, length), kind="stable").reshape(-1),
        )

    return [
        Case(
            f"Radix sort {count:,} pairs of int32",
            lambda cc: cc.radix_sort(
                **ends, d_in_values=values, d_out_values=moved, order=cc.SortOrder.ASCENDING
            ),
            moved,
            lambda: xp.argsort(own, kind="stable"),
        ),
        Case(
            "Merge sort their keys by a Python function",
            lambda cc: cc.merge_sort(**ends, op=before),
            ordered,
            lambda: xp.sort(own, kind="stable"),
        ),
        *map(in_segments, (16, 1024, count // 64)),
    ]


def check(xp: Any, case: Case) -> None:
    expected = (case.exact or case.plain)()
    actual = xp.asarray(case.output[: len(expected)])
    if not xp.allclose(actual, expected, rtol=1e-3 if expected.dtype.kind == "f" else 0):
        raise ValueError("the result is wrong")


def contest(xp: Any, case: Case, libraries: dict[str, str]) -> None:
    wait, first_calls = peers.heddle().synchronize, {}

    def in_library(name: str) -> Trial:
        trial = timed(partial(case.run, importlib.import_module(name)), wait)
        first_calls[name] = trial()
        check(xp, case)
        return trial

    print(f"\n{case.title}")
    entries: dict[str, Callable[[], Trial]] = {
        name: partial(in_library, module) for name, module in libraries.items()
    }
    report(race(entries | {xp.__name__: partial(timed, case.plain, wait)}, rounds=7), "ms")
    print(
        "  the first call: "
        + ", ".join(f"{1e3 * time:.0f} ms in {name}" for name, time in first_calls.items())
    )


def run() -> None:
    on_gpu = peers.has_gpu()
    xp = peers.cupy() if on_gpu and importlib.util.find_spec("cupy") else np
    libraries = {"heddle": "heddle.compute"} | ({"cuda.compute": "cuda.compute"} if on_gpu else {})
    count = 1 << (28 if on_gpu else 22)
    for make, size in ((scan_cases, count), (sort_cases, count // 4)):
        for case in make(xp, size):
            contest(xp, case, libraries)
