"""The fronts that the drop-in can turn on, and the ways to name them."""

from __future__ import annotations


class Front:
    def __init__(
        self, name: str, package: str, own_import: str, modules: dict[str, str], built_on: str = ""
    ) -> None:
        self.name = name
        self.package = package  # the real one, as pip knows it
        self.own_import = own_import  # how a program reaches the front with no drop-in
        self.modules = modules  # each row covers a module and all below it, and the longest match wins
        self.built_on = built_on  # a front whose real package the real one needs

    def is_called(self, word: str) -> bool:
        names = (self.name, self.package, *self.modules, self.name.rpartition(".")[2])
        return _plain(word) in map(_plain, names)


# numba reaches `target="cuda"` by importing numba.cuda.vectorizers, which the first row covers.
NUMBA = Front(
    "numba",
    "numba-cuda",
    "from heddle import cuda",
    {"numba.cuda": "heddle.cuda", "numba.cuda.types": "heddle.types"},
    built_on="cuda.core",
)
FRONTS = (
    NUMBA,
    Front(
        "cuda.core",
        "cuda-core",
        "import heddle.core",
        {"cuda.core": "heddle.core", "cuda.core.experimental": "heddle.core"},
    ),
    Front(
        "cuda.compute",
        "cuda-cccl",
        "import heddle.compute",
        {"cuda.compute": "heddle.compute"},
        built_on="cuda.core",
    ),
    Front("warp", "warp-lang", "import heddle.warp as wp", {"warp": "heddle.warp"}),
)


def _plain(word: str) -> str:
    return word.lower().replace("-", ".").replace("_", ".")


def parse(text: str, source: str) -> set[Front]:
    """The fronts in a list such as "numba,warp". `source` says where the list came from, for the error."""
    if text.strip() == "0":
        return set()
    chosen: set[Front] = set()
    for word in text.replace(",", " ").split():
        named = [front for front in FRONTS if word.lower() in ("1", "all") or front.is_called(word)]
        if not named:
            names = ", ".join(front.name for front in FRONTS)
            raise ValueError(
                f"{source} takes 0, 1 or a list of fronts ({names}), and {word!r} is none of these"
            )
        chosen.update(named)
    return chosen


def spell(chosen: set[Front]) -> str:
    """The value of HEDDLE_DROP_IN that chooses these fronts."""
    if len(chosen) == len(FRONTS):
        return "1"
    return ",".join(front.name for front in FRONTS if front in chosen) or "0"
