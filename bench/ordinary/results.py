"""The section's figures: as a table, and as the JSON from which the chart is drawn."""

import json
import statistics
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

NUMBA, HEDDLE, RELAXED, BEST = "numba-cuda", "heddle", "relaxed", "best"
COMPILERS = (NUMBA, HEDDLE, RELAXED)


@dataclass
class Row:
    seconds: dict[str, float] = field(default_factory=dict)
    first_call: dict[str, float] = field(default_factory=dict)  # the seconds that it took beyond a later one
    best: str = ""

    def ratio(self, name: str) -> float | None:
        return self.seconds[name] / self.seconds[BEST] if {name, BEST} <= self.seconds.keys() else None


@dataclass
class Results:
    device: str
    groups: dict[str, dict[str, Row]] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        saved = json.loads(path.read_text())
        groups = {
            title: {name: Row(**row) for name, row in rows.items()} for title, rows in saved["groups"].items()
        }
        return Results(saved["device"], groups)


def mean_of(rows: Collection[Row]) -> Row:
    """Geometric means, for the contenders that have a figure in every row."""

    def means(figures: Callable[[Row], Mapping[str, float]]) -> dict[str, float]:
        return {
            name: statistics.geometric_mean(figures(row)[name] for row in rows)
            for name in (*COMPILERS, BEST)
            if all(figures(row).get(name, 0) > 0 for row in rows)
        }

    return Row(means(lambda row: row.seconds), means(lambda row: row.first_call))


def _cell(value: float | None, scale: float, digits: int) -> str:
    return "-".rjust(11) if value is None else f"{scale * value:11.{digits}f}"


def print_heading(title: str) -> None:
    spans = f"{'Time, ms':>44}{'Over the best':>33}{'First call, ms':>22}"
    names = "".join(f"{name:>11}" for name in (*COMPILERS, BEST, *COMPILERS, NUMBA, HEDDLE))
    print(f"\n{title:22}{spans}\n{'':22}{names}  The best is")


def print_row(title: str, row: Row) -> None:
    cells = [_cell(row.seconds.get(name), 1e3, 3) for name in (*COMPILERS, BEST)]
    cells += [_cell(row.ratio(name), 1, 2) for name in COMPILERS]
    cells += [_cell(row.first_call.get(name), 1e3, 0) for name in (NUMBA, HEDDLE)]
    print(f"  {title:20}{''.join(cells)}  {row.best}".rstrip())
