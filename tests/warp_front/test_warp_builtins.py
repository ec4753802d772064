"""Each of Warp's builtins on the CPU, against the real Warp, against the GPU and against the host."""

import functools
import importlib.metadata
import os
import pickle
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import heddle.warp as wp
import warp_cases
from heddle.warp import _builtins

FAMILIES = [family for family in warp_cases.CASES if family != "printing"]
# These take an array or change an argument. In Warp too, transform() is the identity only on the host.
ONLY_IN_KERNELS = r"table|axis_times|moved|transform\(\)"
# Warp stops its Jacobi sweeps early.
TOLERANCES = {"decompositions": 5e-2, "dialect": 1e-6}


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    return warp_cases.load("heddle.warp", tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """What the real Warp computed, and what it printed. Once it is installed, any trouble with it fails."""
    python = os.environ.get("HEDDLE_TEST_WARP_PYTHON")
    if not python and not any(importlib.metadata.distributions(name="warp-lang")):
        pytest.skip("needs warp-lang, which the `test` extra installs")
    folder = tmp_path_factory.mktemp("theirs")
    done = subprocess.run(
        [python or sys.executable, warp_cases.__file__, folder],
        env=os.environ | {"HEDDLE_DROP_IN": "0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    name, version, results = pickle.loads((folder / "results").read_bytes())
    assert (name, series(version)) == ("warp", series(wp.__version__))  # not the drop-in, nor another release
    return results, done.stdout


def series(version):
    return ".".join(version.split(".")[:2])


def test_the_test_extra_installs_the_warp_that_heddle_follows():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert f"warp-lang=={series(wp.__version__)}.*" in project["optional-dependencies"]["test"]


@functools.cache
def on_cpu(kernels, family):
    return warp_cases.run(kernels, family, "cpu")


def differing(actual, expected, tolerance=2e-5):
    def agrees(ours, theirs):
        near = tolerance if ours.dtype == np.float32 else 1e-14 if ours.dtype == np.float64 else 0
        return np.allclose(ours, theirs, rtol=near, atol=near, equal_nan=True)

    return [case for case, rows in actual.items() if not agrees(rows, expected[case])]


@pytest.mark.parametrize("family", FAMILIES)
def test_kernels_compute_what_warp_does(kernels, real, family):
    assert differing(on_cpu(kernels, family), real[0], TOLERANCES.get(family, 2e-5)) == []


def test_kernels_print_what_warp_does(kernels, real, capfd):
    warp_cases.run(kernels, "printing", "cpu")
    assert capfd.readouterr().out == real[1]


@pytest.mark.gpu_only
@pytest.mark.parametrize("family", FAMILIES)
def test_the_gpu_agrees_with_the_cpu(kernels, family):
    assert differing(warp_cases.run(kernels, family, "cuda:0"), on_cpu(kernels, family)) == []


@pytest.mark.parametrize("family", ["scalars", "vectors", "rotations", "decompositions", "noise"])
def test_the_host_agrees_with_kernels(kernels, family):
    inputs = {
        name: wp.array(rows, dtype=dtype, device="cpu").list()
        for name, (dtype, rows) in warp_cases.inputs(wp).items()
    }
    expected = {
        case: rows[:3]
        for case, rows in on_cpu(kernels, family).items()
        if not re.search(ONLY_IN_KERNELS, case)
    }
    scopes = [vars(kernels) | {name: values[row] for name, values in inputs.items()} for row in range(3)]
    actual = {
        case: np.array([eval(case.partition(": ")[2], scope) for scope in scopes], rows.dtype)
        for case, rows in expected.items()
    }
    assert differing(actual, expected) == []


def test_every_builtin_has_a_case():
    used = set(re.findall(r"wp\.(\w+)", warp_cases.source("warp")))
    assert set(_builtins.functions) - used == {"select"}  # which Warp has dropped


def test_decompositions_are_accurate_for_hard_matrices():
    random = np.random.default_rng(0)
    hard = [np.zeros((3, 3)), np.eye(3), -np.eye(3), np.ones((3, 3)), np.diag([1e-6, 3, 3]), np.eye(3)[::-1]]
    for given in [*hard, *(random.normal(size=(3, 3)) * scale for scale in (1e-25, 1, 1e25))]:
        size = np.abs(given).max() or 1
        u, sigma, v = map(np.array, wp.svd3(wp.mat33(given)))
        np.testing.assert_allclose(u * sigma @ v.T / size, given / size, atol=2e-6)
        np.testing.assert_allclose(np.abs(sigma) / size, np.linalg.svd(given / size)[1], atol=2e-6)
        np.testing.assert_allclose([np.linalg.det(u), np.linalg.det(v)], 1, atol=2e-6)
