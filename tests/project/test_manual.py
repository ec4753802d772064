"""Every Python block of the manual runs. docs/development.md gives the rules."""

import importlib.util
import re
import textwrap

import pytest

from processes import HELPERS, TESTS, on_this_backend
from support import has_nvrtc, on_cpu

BLOCK = re.compile(r"(?:^ *<!-- needs: ([\w ]+) -->\n+)?^ *```python\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [TESTS.parent / "README.md", *sorted(TESTS.parent.glob("docs/*.md"))]
    if BLOCK.search(page.read_text())
]


def has(need):
    return (
        not on_cpu() if need == "gpu" else has_nvrtc() if need == "nvrtc" else importlib.util.find_spec(need)
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_blocks_of(page, tmp_path):
    text, lines, missing = page.read_text(), [], set()
    for block in BLOCK.finditer(text):
        lacks = {need for need in (block[1] or "").split() if not has(need)}
        missing |= lacks
        if not lacks:  # at its own line, so that a traceback gives the place on the page
            lines += [""] * (text.count("\n", 0, block.start(2)) - len(lines))
            lines += textwrap.dedent(block[2]).splitlines()
    program = tmp_path / "page.py"
    program.write_text("\n".join(lines))
    result = on_this_backend(
        f"import runpy, sys\nsys.path[:] = map(os.path.abspath, [*sys.path, {str(HELPERS)!r}])\n"
        f"os.chdir({str(tmp_path)!r})\nrunpy.run_path({str(program)!r}, run_name='__main__')",
    )
    assert result.returncode == 0, result.stderr
    for shown in re.findall(r"^ *print\(.*\)  # ([\[(].*)", program.read_text(), re.MULTILINE):
        assert shown in result.stdout.splitlines()
    if missing:
        pytest.skip(f"the other blocks ran, but some need {' and '.join(sorted(missing))}")
