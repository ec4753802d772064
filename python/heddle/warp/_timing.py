"""`wp.ScopedTimer`."""

from __future__ import annotations

import builtins
import time
from typing import Any, ClassVar, Self

from heddle import _core
from heddle.warp import _devices
from heddle.warp._options import review


class ScopedTimer:
    """Prints how long its block took, and keeps that as `elapsed`, in milliseconds.

    On a tape the block is also a scope, unless `skip_tape`.
    """

    enabled: ClassVar[bool] = True
    _depth: ClassVar[int] = 0

    def __init__(
        self,
        name: str,
        active: bool = True,
        print: bool = True,
        detailed: bool = False,
        dict: builtins.dict[str, list[float]] | None = None,
        use_nvtx: bool = False,
        color: Any = None,
        synchronize: bool = False,
        cuda_filter: int = 0,
        report_func: Any = None,
        skip_tape: bool = False,
        **unknown: Any,
    ) -> None:
        reports = {"detailed": detailed and active, "cuda_filter": cuda_filter if active else 0}
        review("wp.ScopedTimer", reports | unknown, reports)
        self.name, self.active, self.print = name, active and self.enabled, print
        self.skip_tape = skip_tape
        self.dict, self.synchronize, self.elapsed, self.extra_msg = dict, synchronize, 0.0, ""

    def __enter__(self) -> Self:
        recorder = None if self.skip_tape else _core.get_recorder()
        self._scoped = recorder if hasattr(recorder, "scopes") else None
        if self._scoped:
            self._scoped.begin_scope(self.name, {})
        if self.active:
            if self.synchronize:
                _devices.synchronize()
            ScopedTimer._depth += self.print
            self._start = time.perf_counter()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._scoped:
            self._scoped.end_scope(drop_if_empty=True)
        if not self.active:
            return
        ScopedTimer._depth -= self.print
        if self.synchronize:
            _devices.synchronize()
        self.elapsed = (time.perf_counter() - self._start) * 1000
        if self.dict is not None:
            self.dict.setdefault(self.name, []).append(self.elapsed)
        if self.print:
            print(f"{'    ' * self._depth}{self.name} took {self.elapsed:.2f} ms {self.extra_msg}".rstrip())
