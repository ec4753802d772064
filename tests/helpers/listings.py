"""The compiler's listings of its IR, as HEDDLE_PRINT_AFTER prints them."""

import re
import textwrap

import pytest


def listings(stage, compile_, capfd):
    """What `compile_()` prints after `stage`, once for each time that the stage runs, without the heading."""
    capfd.readouterr()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HEDDLE_PRINT_AFTER", stage)
        compile_()
    return re.split(r"^--- .*\n", capfd.readouterr().err, flags=re.MULTILINE)[1:]


def without_blocks(listing):
    """Leaves out plain labels, jumps and the blocks' numbers, which depend on the version of Python."""
    lines = [line.strip() for line in listing.splitlines() if not re.fullmatch(r"b\d+:| *jump to b\d+", line)]
    return re.sub(r"\bb\d+", "b", "\n".join(lines))


def assert_listed(listing, expected):
    """A line of three dots in `expected` stands for any number of lines."""
    found, wanted = without_blocks(listing), textwrap.dedent(expected).strip()
    pattern = re.escape(wanted + "\n").replace(re.escape("...\n"), r"(?:.*\n)*?")
    assert re.fullmatch(pattern, found + "\n"), f"the listing is\n{found}"
