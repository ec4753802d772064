"""A suite's list of tests to run, and its list of those that are known to fail."""

import fnmatch
import re
from collections.abc import Iterator
from typing import NamedTuple

from conformance.suites import Suite


class Test(NamedTuple):
    group: str
    name: str  # such as cudapy/test_lang.py::TestLang::test_zip, or test_tape.py::TestTape.test_tape_zero
    needs_gpu: bool

    @property
    def file(self) -> str:
        return self.name.partition("::")[0]

    def is_named_by(self, word: str) -> bool:
        """`word` is a group, or a file with any of its folder, suffix, class and test."""
        file, _, rest = word.partition("::")
        in_file = f"/{self.file}".endswith(f"/{file.removesuffix('.py')}.py")
        parts = re.split(r"::|\.", self.name.partition("::")[2])
        return word == self.group or (in_file and set(re.split(r"::|\.", rest)) <= {"", *parts})


class Expected(NamedTuple):
    """One entry among the known failures."""

    pattern: str
    names: list[str]  # of the tests that it matches, at least one of which must fail
    is_flaky: bool  # they may all pass


def listed_tests(suite: Suite) -> list[Test]:
    rows = (line.split("\t") for line in suite.listing.read_text().splitlines())
    return [Test(group, name, needs == "gpu") for group, name, needs in rows]


def _entries(suite: Suite) -> Iterator[tuple[str, str, str]]:
    """The place, the backend and the pattern of each. docs/development.md has the format."""
    backend = file = ""
    for number, line in enumerate(suite.expected_failures.read_text().splitlines(), 1):
        place, words = f"{suite.expected_failures}:{number}", line.split()
        if not words or line.startswith("#"):
            continue
        if not line.startswith(" "):
            if len(words) < 3 or words[1] not in ("cpu", "gpu", "both", "flaky"):
                raise SystemExit(
                    f"{place}: expected a listed test, then cpu, gpu, both or flaky, then a reason"
                )
            words, backend = words[:1], words[1]
        for word in words:
            pattern = word if "::" in word or "/" in word else f"{file}::{word}"
            file = pattern.partition("::")[0]
            yield place, backend, pattern


def expected_failures(suite: Suite, backend: str) -> list[Expected]:
    """The entries that apply to `backend`."""
    names = [test.name for test in listed_tests(suite)]
    expected = []
    for place, where, pattern in _entries(suite):
        if not (matches := fnmatch.filter(names, pattern)):
            raise SystemExit(f"{place}: no listed test is called {pattern}")
        if where in (backend, "both", "flaky"):
            expected.append(Expected(pattern, matches, where == "flaky"))
    return expected
