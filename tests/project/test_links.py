"""The manual's links lead somewhere, and the source files that the architecture page names exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED_BLOCK = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)


def prose_of(page):
    return FENCED_BLOCK.sub("", page.read_text())


def anchors_of(page):
    """As GitHub makes them: a heading in lower case, without punctuation, and with hyphens for spaces."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    text = re.sub(r"`[^`]*`", "", prose_of(page))  # the launch `kernel[1, 32](a)` is not a link
    links = re.findall(r"\]\(([^)\s]+)", text) + re.findall(r'(?:src|href)="([^"]+)"', text)

    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    return [link for link in links if "://" not in link and not resolves(link)]


def missing_sources(page):
    """A page may give only the end of a path, as `ir/ops.h` for src/compiler/ir/ops.h."""
    sources = [path for folder in ("include", "python", "src") for path in (ROOT / folder).rglob("*")]
    spans = re.findall(r"`([\w./*]+)`", prose_of(page))
    names = [span for span in spans if "/" in span or span.endswith((".c", ".h", ".py", ".pyi"))]
    return [
        name for name in names if not any(path.match(name) for path in sources) and not (ROOT / name).is_dir()
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of(page):
    assert broken_links(page) == []


@pytest.mark.parametrize("page", ["architecture.md", "optimiser.md"])
def test_the_source_files_that_a_page_names(page):
    assert missing_sources(ROOT / "docs" / page) == []


def test_mistakes_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "## Warp's `+=`, again\n"
        '[a](#warps--again) [b](page.md) [c](#absent) [`d`](page.md#comment) <img src="absent.png">\n'
        "`kernel[1, 32](a)` `ir/ops.h` `lower/ops.h` `absent.c` `src/absent`\n"
        "```python\n# comment\nkernel[1, 32](b)\n```\n"
    )
    assert broken_links(page) == ["#absent", "page.md#comment", "absent.png"]
    assert missing_sources(page) == ["lower/ops.h", "absent.c", "src/absent"]
