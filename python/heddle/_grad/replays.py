"""Differentiating a function by running it again, under a tape of its own."""

from collections.abc import Callable, Sequence

from heddle._grad.arrays import Array, Stream
from heddle._grad.tape import Tape


class _InnerTape(Tape):
    """Nothing else runs between the function and its backward pass, so nothing can change unseen."""

    verifies = is_strict = False


def pull_back(
    run: Callable[[], Sequence[Array]], sources: Sequence[Array], seeds: Sequence[Array], stream: Stream
) -> list[Array]:
    """The sources' gradients, given a seed for each array that `run` returns. Call it while paused."""
    tape = _InnerTape()
    try:
        tape.use(sources)
        with tape:
            results = run()
        return list(tape.gradient(list(results), list(sources), list(seeds), stream))
    finally:
        tape.forget()
