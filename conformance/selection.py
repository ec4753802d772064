"""The pytest plugin, loaded in every worker, that keeps only the tests which the runner chose."""

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--chosen", type=Path, help="a file that names one test on each line")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    chosen = set(config.getoption("chosen").read_text().splitlines())
    items[:] = [item for item in items if item.nodeid in chosen]
