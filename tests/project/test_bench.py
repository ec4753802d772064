"""The benchmark's ordinary kernels agree with their references at small sizes, and its chart shows them."""

import importlib
import sys
from xml.etree import ElementTree

import pytest

from processes import TESTS

sys.path.append(str(TESTS.parent))
chart = importlib.import_module("bench.chart")
case, contest, results, section = (
    importlib.import_module(f"bench.ordinary.{name}") for name in ("case", "contest", "results", "section")
)


@pytest.mark.parametrize("make", [make for cases in section.GROUPS.values() for make in cases])
def test_a_kernel_agrees_with_its_reference(make):
    assert contest.run(make(case.Data(small=True)), ["heddle"]).seconds["heddle"] > 0


def test_a_wrong_result_is_not_timed():
    wrong = section.first.matvec(case.Data(small=True))
    right = wrong.expected()
    wrong.expected = lambda: [right[0] * 1.001]
    with pytest.raises(ValueError, match=r"wrong, by 1\.0e-03"):
        contest.run(wrong, ["heddle"])


def test_the_chart_has_each_ratio_and_their_geometric_mean(tmp_path):
    rows = {
        "wins": results.Row({"heddle": 1.0, "numba-cuda": 500.0, "best": 4.0}, {"heddle": 0.05}, "CUB"),
        "ties": results.Row({"heddle": 2.0, "best": 2.0}, {"heddle": 0.1}, "a copy"),
        "loses": results.Row({"heddle": 32.0, "relaxed": 3.0, "best": 1.0}, {"heddle": 0.2}, "cuBLAS"),
    }
    results.Results("A & B", {"Three": rows}).save(tmp_path / "figures.json")
    picture = ElementTree.fromstring(chart.draw(results.Results.load(tmp_path / "figures.json")))
    assert " ".join(" ".join(picture.itertext()).split()).endswith(
        "wins CUB 125 0.25 50 ms ties a copy 1.00 100 ms "
        "loses cuBLAS 32.0 3.00 200 ms geometric mean 2.00 100 ms"
    )
