"""python -m bench.chart FIGURES.json > docs/kernels.svg

Draws the README's chart from what `python -m bench ordinary --json FIGURES.json` saved.
"""

import argparse
import math
from collections.abc import Iterator
from html import escape
from pathlib import Path

from bench.ordinary.results import HEDDLE, NUMBA, RELAXED, Results, Row, mean_of

SERIES = {
    NUMBA: ("numba-cuda", "#a9a9a9"),
    HEDDLE: ("heddle", "#12705e"),
    RELAXED: ("heddle with weak_floats, fastmath and a graph", "#e39a2d"),
}
WIDTH, TOP, ROW = 840, 70, 19
AXIS_LEFT, AXIS_RIGHT = 240, 610
RATIO_COLUMNS = {NUMBA: 660, HEDDLE: 705, RELAXED: 750}
FIRST_CALL_COLUMN = 828
END, BOLD, FAINT = 'text-anchor="end"', 'font-weight="bold"', 'fill="#666"'


def _text(x: float, y: float, text: str, *attributes: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {" ".join(attributes)}>{escape(text)}</text>'


def _dot(x: float, y: float, name: str) -> str:
    """heddle's two often coincide, so the one that is drawn last is smaller."""
    return f'<circle cx="{x:.1f}" cy="{y:.0f}" r="{3 if name == RELAXED else 5}" fill="{SERIES[name][1]}"/>'


def _ratios(row: Row) -> dict[str, float]:
    return {name: ratio for name in SERIES if (ratio := row.ratio(name))}


class Axis:
    """Logarithmic, and wide enough for every ratio."""

    def __init__(self, results: Results) -> None:
        rows = [row for group in results.groups.values() for row in group.values()]
        ratios = [ratio for row in rows for ratio in _ratios(row).values()]
        self.low, self.high = min([0.5, *ratios]), max([10, *ratios])

    def place(self, ratio: float) -> float:
        share = math.log(ratio / self.low) / math.log(self.high / self.low)
        return AXIS_LEFT + share * (AXIS_RIGHT - AXIS_LEFT)

    def draw(self, bottom: int) -> Iterator[str]:
        for tick in (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000):
            if self.low <= tick <= self.high:
                x, colour = self.place(tick), "#333" if tick == 1 else "#ddd"
                yield f'<path d="M{x:.0f} {TOP + 6}V{bottom}" stroke="{colour}"/>'
                yield _text(x, TOP, f"{tick} x", 'text-anchor="middle"')


def _heading(device: str) -> Iterator[str]:
    yield _text(12, 22, f"Time over the best's: less is better ({device})", 'font-size="15"')
    for x, (name, (label, _)) in zip((17, 125, 200), SERIES.items(), strict=True):
        yield _dot(x, 40, name) + _text(x + 10, 44, label)
        yield _dot(RATIO_COLUMNS[name] - 8, TOP - 4, name)
    yield _text(150, TOP, "The best", FAINT)
    yield _text(FIRST_CALL_COLUMN, TOP - 14, "heddle's", END, FAINT)
    yield _text(FIRST_CALL_COLUMN, TOP, "first call", END, FAINT)


def _row(y: int, title: str, row: Row, axis: Axis, *style: str) -> Iterator[str]:
    yield _text(20, y, title.replace("_", " "), *style) + _text(150, y, row.best, FAINT)
    if places := [axis.place(ratio) for ratio in _ratios(row).values()]:
        yield f'<path d="M{min(places):.0f} {y - 4}H{max(places):.0f}" stroke="#ccc" stroke-width="2"/>'
    for name, ratio in _ratios(row).items():
        figure = f"{ratio:.{2 if ratio < 10 else 1 if ratio < 100 else 0}f}"
        yield _dot(axis.place(ratio), y - 4, name) + _text(RATIO_COLUMNS[name], y, figure, END, *style)
    if HEDDLE in row.first_call:
        yield _text(FIRST_CALL_COLUMN, y, f"{1e3 * row.first_call[HEDDLE]:.0f} ms", END, FAINT, *style)


def draw(results: Results) -> str:
    axis, y, body = Axis(results), TOP, []
    for title, rows in results.groups.items():
        y += ROW + 6
        body.append(_text(12, y, title, BOLD))
        for name, row in rows.items():
            y += ROW
            body += _row(y, name, row, axis)
        if len(rows) > 2:
            y += ROW
            body += _row(y, "geometric mean", mean_of(rows.values()), axis, BOLD)
    font = 'font-family="sans-serif" font-size="12"'
    frame = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 14}" {font}>',
        f'<rect width="{WIDTH}" height="{y + 14}" fill="white"/>',
    ]
    return "\n".join([*frame, *_heading(results.device), *axis.draw(y + 4), *body, "</svg>"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("figures", type=Path)
    print(draw(Results.load(parser.parse_args().figures)))
