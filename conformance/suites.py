"""The packages whose tests are run, and where each one's files lie."""

from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
BUILD = HERE.parent / "build"

# This variable is set when the tests run on the real package.
PEER = "CONFORMANCE_PEER"


class Suite(NamedTuple):
    name: str
    distribution: str  # as pip knows it
    version: str
    tests_in_wheel: str
    tests_in_copy: str
    expected_failures: Path
    report_stem: str
    pytest_options: tuple[str, ...]
    may_skip: bool  # whether its tests skip themselves on a machine that lacks a library or a second GPU

    @property
    def listing(self) -> Path:
        return HERE / f"{self.name}-{self.version}.tsv"

    @property
    def copy(self) -> Path:
        """The folder that the tests are copied to."""
        return BUILD / "conformance" / f"{self.name}_{self.version}".replace("-", "_").replace(".", "_")

    @property
    def tests(self) -> Path:
        return self.copy / self.tests_in_copy


NUMBA = Suite(
    name="numba-cuda",
    distribution="numba-cuda",
    version="0.30.4",
    tests_in_wheel="numba_cuda/numba/cuda/tests",
    tests_in_copy="",
    expected_failures=HERE / "expected-failures.txt",
    report_stem="conformance",
    pytest_options=("--maxschedchunk=1",),
    may_skip=False,
)
WARP = Suite(
    name="warp",
    distribution="warp-lang",
    version="1.19.0",
    tests_in_wheel="warp/tests",
    tests_in_copy="warp/tests",
    expected_failures=HERE / "expected-failures-warp.txt",
    report_stem="conformance-warp",
    # Warp's tests watch the real stdout, where a kernel reports a failed check, so pytest must not take it.
    # The tests of one file may share the files that they rewrite, so they go to one worker.
    pytest_options=("--capture=no", "--dist=loadfile"),
    may_skip=True,
)
SUITES = {suite.name: suite for suite in (NUMBA, WARP)}
