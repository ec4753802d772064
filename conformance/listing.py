"""The list of tests to run, and the list of those that are known to fail."""

from pathlib import Path
from typing import NamedTuple

VERSION = "0.30.4"
HERE = Path(__file__).parent
EXPECTED_FAILURES = HERE / "expected-failures.txt"


class Test(NamedTuple):
    group: str
    name: str  # such as cudapy/test_lang.py::TestLang::test_zip
    needs_gpu: bool

    @property
    def file(self) -> str:
        return self.name.partition("::")[0]

    def is_named_by(self, word: str) -> bool:
        """`word` is a group, or a file with any of its folder, suffix, class and test."""
        file, _, rest = word.partition("::")
        in_file = f"/{self.file}".endswith(f"/{file.removesuffix('.py')}.py")
        return word == self.group or (in_file and (not rest or f"::{rest}::" in f"{self.name}::"))


def listed_tests() -> list[Test]:
    rows = (line.split("\t") for line in (HERE / f"numba-cuda-{VERSION}.tsv").read_text().splitlines())
    return [Test(group, name, needs == "gpu") for group, name, needs in rows]


def expected_failures(backend: str, path: Path = EXPECTED_FAILURES) -> dict[str, str]:
    """The reason for each test that fails on `backend`."""
    names = {test.name for test in listed_tests()}
    reasons = {}
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        words = line.split(maxsplit=2)
        if len(words) != 3 or words[0] not in names or words[1] not in ("cpu", "gpu", "both"):
            raise SystemExit(f"{path}:{number}: expected a listed test, then cpu, gpu or both, then a reason")
        if words[1] in (backend, "both"):
            reasons[words[0]] = words[2]
    return reasons
