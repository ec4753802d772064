"""The pytest plugin that records what became of each listed test, and the reports made from that."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import pytest

from conformance.listing import Test
from conformance.selection import LISTED_AS


@dataclass
class Verdict:
    test: Test
    ran: bool = False
    problem: str = ""  # a skip counts as one
    failed: bool = False  # whether the problem is more than a skip
    seconds: float = 0

    @property
    def passed(self) -> bool:
        return self.ran and not self.problem

    @property
    def skipped(self) -> bool:
        return bool(self.problem) and not self.failed


class Recorder:
    def __init__(self, tests: list[Test]) -> None:
        self.verdicts = {test.name: Verdict(test) for test in tests}
        self._listed_as: dict[str, object] = {}  # the report of a worker's crash names only the case

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            for verdict in self.verdicts.values():
                if verdict.test.file == report.nodeid:
                    verdict.problem, verdict.failed = report.longreprtext, report.failed

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        name = self._listed_as.setdefault(report.nodeid, dict(report.user_properties).get(LISTED_AS))
        if verdict := self.verdicts.get(str(name or report.nodeid)):
            verdict.ran = True
            verdict.seconds += report.duration if type(report) is pytest.TestReport else 0  # not a subtest's
            if report.failed and not verdict.failed:
                verdict.problem, verdict.failed = report.longreprtext or report.outcome, True
            elif report.skipped and type(report) is pytest.TestReport:
                verdict.problem = verdict.problem or report.longreprtext or report.outcome


def summary(problem: str) -> str:
    """The line of pytest's report that names the exception."""
    lines = problem.splitlines() or ["did not run"]
    errors = [line[1:].strip() for line in lines if line.startswith("E  ")]
    return (errors[0] if errors else lines[-1])[:200]


def write_junit(verdicts: list[Verdict], path: Path, whole_names: bool) -> None:
    """With `whole_names`, a case has its name in the list, and otherwise only the last part of that."""
    root = ElementTree.Element("testsuites")
    for group in dict.fromkeys(verdict.test.group for verdict in verdicts):
        members = [verdict for verdict in verdicts if verdict.test.group == group]
        failures = sum(not verdict.passed for verdict in members)
        counts = {"name": group, "tests": str(len(members)), "failures": str(failures)}
        suite = ElementTree.SubElement(root, "testsuite", counts)
        for verdict in members:
            owner, _, name = verdict.test.name.rpartition("::")
            classname = owner.replace(".py", "").replace("::", ".").replace("/", ".")
            name = verdict.test.name if whole_names else name
            case = ElementTree.SubElement(
                suite, "testcase", classname=classname, name=name, time=f"{verdict.seconds:.3f}"
            )
            if not verdict.passed:
                text = "".join(
                    c for c in verdict.problem if c.isprintable() or c == "\n"
                )  # XML has no others
                ElementTree.SubElement(case, "failure", message=summary(text)).text = text
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
