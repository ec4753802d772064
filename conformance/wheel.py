"""Gets a suite's tests out of its wheel, and makes a package of them that any process can import."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from conformance.suites import NUMBA, Suite

# A spawned child imports a test's module with no pytest around it, so the package brings the stand-ins.
_INIT = "from conformance import {0}\n\n{0}.install()\n"
# One of Warp's files opens a socket and another a window, so they are never copied.
_LEFT_OUT = shutil.ignore_patterns("__pycache__", "conftest.py", "test_jax.py", "test_render_opengl.py")


def unpack(suite: Suite, source: Path | None) -> None:
    """Makes the suite's copy, unless it is there. `source` is a wheel, or a folder with a wheel's tests."""
    if not suite.copy.exists():
        _make_copy(suite, source)
    # The copy may be older than this checkout.
    package, stand_ins = (suite.tests, "numba") if suite is NUMBA else (suite.tests.parent, "warp")
    (package / "__init__.py").write_text(_INIT.format(f"{stand_ins}_stand_ins"))


def _make_copy(suite: Suite, source: Path | None) -> None:
    suite.copy.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=suite.copy.parent) as name:
        scratch = Path(name)
        source = source or _installed(suite) or _download(suite, scratch)
        if source.is_file():
            with zipfile.ZipFile(source) as wheel:
                wheel.extractall(scratch)
            source = scratch
        versions = {
            each.version
            for each in importlib.metadata.distributions(name=suite.distribution, path=[str(source)])
        }
        if versions - {suite.version} or not (source / suite.tests_in_wheel).is_dir():
            raise SystemExit(f"the tests of {suite.distribution} {suite.version} are not in {source}")
        _copy_tests(suite, source / suite.tests_in_wheel, scratch / "copy")
        os.rename(scratch / "copy", suite.copy)


def _installed(suite: Suite) -> Path | None:
    for found in importlib.metadata.distributions(name=suite.distribution):
        if found.version == suite.version:
            return Path(str(found.locate_file("")))
    return None


def _download(suite: Suite, folder: Path) -> Path:
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--no-deps"]
    wanted = f"{suite.distribution}=={suite.version}"
    if subprocess.run([*pip, "--only-binary=:all:", "--dest", folder, wanted]).returncode:
        raise SystemExit(f"cannot download {wanted}: install it, or name its wheel with --wheel")
    return next(folder.glob("*.whl"))


def _copy_tests(suite: Suite, source: Path, copy: Path) -> None:
    tests = copy / suite.tests_in_copy
    shutil.copytree(source, tests, ignore=_LEFT_OUT)
    if suite is NUMBA:
        shutil.copy(source.parent / "libdevicefuncs.py", tests)
        for init in tests.rglob("__init__.py"):
            init.write_text("")  # they load the suite through numba's own runner
        (tests / "pytest.ini").write_text("[pytest]\n")  # keeps our own settings away
    else:
        (tests / "pytest.ini").write_text("[pytest]\npython_functions =\n")  # only its classes hold cases
