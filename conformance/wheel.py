"""Gets the tests out of numba-cuda, and makes a package of them that pytest and its children can import."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from conformance.listing import HERE, VERSION

BUILD = HERE.parent / "build"
PACKAGE = BUILD / "conformance" / f"numba_cuda_{VERSION.replace('.', '_')}"

# A spawned child imports a test's module with no pytest around it, so the package brings the stand-ins.
_INIT = "from conformance import stand_ins\n\nstand_ins.install()\n"


def unpack(source: Path | None) -> None:
    """Makes PACKAGE, unless it is there. `source` is a wheel, or a folder that one was unpacked into."""
    if PACKAGE.exists():
        return
    PACKAGE.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=PACKAGE.parent) as name:
        scratch = Path(name)
        source = source or _installed() or _download(scratch)
        if source.is_file():
            with zipfile.ZipFile(source) as wheel:
                wheel.extractall(scratch)
            source = scratch
        if not (source / f"numba_cuda-{VERSION}.dist-info").exists():
            raise SystemExit(f"numba-cuda {VERSION} is not in the wheel or folder that was given")
        _copy_tests(source / "numba_cuda/numba/cuda", scratch / "tests")
        os.rename(scratch / "tests", PACKAGE)


def _installed() -> Path | None:
    for found in importlib.metadata.distributions(name="numba-cuda"):
        if found.version == VERSION:
            return Path(str(found.locate_file("")))
    return None


def _download(folder: Path) -> Path:
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--no-deps"]
    if subprocess.run([*pip, "--only-binary=:all:", "--dest", folder, f"numba-cuda=={VERSION}"]).returncode:
        raise SystemExit(f"cannot download numba-cuda {VERSION}: install it, or name its wheel with --wheel")
    return next(folder.glob("*.whl"))


def _copy_tests(numba_cuda: Path, target: Path) -> None:
    shutil.copytree(numba_cuda / "tests", target, ignore=shutil.ignore_patterns("__pycache__", "conftest.py"))
    shutil.copy(numba_cuda / "libdevicefuncs.py", target)
    for init in target.rglob("__init__.py"):
        init.write_text("")  # they load the suite through numba's own runner
    (target / "__init__.py").write_text(_INIT)
    (target / "pytest.ini").write_text("[pytest]\n")  # keeps our own settings away
