"""Chooses the cases and the contenders, and reports."""

import argparse
import contextlib
import gc
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from bench import peers
from bench.ordinary import contest, first, products, rivals, second
from bench.ordinary.case import Case, Data, Launch, zeros
from bench.ordinary.results import BEST, COMPILERS, HEDDLE, Results, Row, mean_of, print_heading, print_row

GROUPS = {"Twelve kernels": first.CASES, "Twelve more": second.CASES, "Matrix products": products.CASES}

cuda: Any = None  # each contender puts its own module here


def add_options(parser: argparse.ArgumentParser) -> None:
    names = [make.__name__ for cases in GROUPS.values() for make in cases]
    peers_ = [name for name in (*COMPILERS, BEST) if name != HEDDLE]
    group = parser.add_argument_group("the section `ordinary`")
    group.add_argument("--only", nargs="+", choices=names, metavar="KERNEL", help="any of %(choices)s")
    group.add_argument(
        "--without",
        nargs="+",
        choices=peers_,
        default=[],
        help="contenders to leave out; `relaxed` is heddle with weak_floats, fastmath and a graph",
    )
    group.add_argument("--json", type=Path, help="save the figures, for `python -m bench.chart`")
    group.add_argument("--earlier", type=Path, help="saved figures, to show for the contenders left out")


def load_compilers(contenders: Collection[str]) -> None:
    """The first case should not pay for this."""

    def kernel(a: Any) -> None:
        a[cuda.grid(1)] = 1

    if BEST in contenders:
        with contextlib.suppress(ImportError):
            rivals.torch()  # first, so that its own CUDA libraries are the ones that are loaded
    a = zeros(1)
    contest.run(Case([Launch(kernel, 1, 1, (a,))], [a], lambda: [1]), contenders)
    gc.freeze()  # keeps the collection after each case short


def measure(make: Callable[[Data], Case], contenders: Collection[str]) -> Row:
    gc.collect()
    try:
        return contest.run(make(Data(small=False)), contenders)
    except Exception as error:
        print(f"  ({make.__name__} failed: {type(error).__name__}: {str(error).strip()[:300]})")
        return Row()


def fill_in(row: Row, earlier: Row, names: Collection[str]) -> None:
    row.seconds |= {name: time for name, time in earlier.seconds.items() if name in names}
    row.first_call |= {name: time for name, time in earlier.first_call.items() if name in names}
    row.best = earlier.best if BEST in names else row.best


def run(options: argparse.Namespace) -> None:
    if not peers.has_gpu():
        print("\nordinary: left out, since there is no GPU")
        return
    contenders = {*COMPILERS, BEST} - set(options.without)
    load_compilers(contenders)
    results = Results(peers.heddle().get_current_device().name)
    earlier = Results.load(options.earlier).groups if options.earlier else {}
    for title, cases in GROUPS.items():
        if not (chosen := [make for make in cases if not options.only or make.__name__ in options.only]):
            continue
        print_heading(title)
        rows = results.groups[title] = {}
        for make in chosen:
            row = rows[make.__name__] = measure(make, contenders)
            fill_in(row, earlier.get(title, {}).get(make.__name__, Row()), options.without)
            print_row(make.__name__, row)
            if options.json:  # after each case, so that a run that is cut short leaves its figures
                results.save(options.json)
        print_row("geometric mean", mean_of(rows.values()))
    if any(HEDDLE not in row.seconds for rows in results.groups.values() for row in rows.values()):
        sys.exit("heddle failed on a kernel")
