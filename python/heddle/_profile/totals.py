"""Merges the runtime's accounts, of which each variant has one, into totals for each kernel."""

import os
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_EXTREMA = os.path.join("heddle", "_ufunc", "extrema.py")


class Note(NamedTuple):
    kind: str
    file: str
    line: int
    text: str


class Device(NamedTuple):
    number: int  # it is -1 for the host
    name: str
    is_gpu: bool


class Account(NamedTuple):
    """The fields of an hd_account (src/runtime/profile.h)."""

    notes: list[Note]
    device: Device
    bandwidth: float
    launches: int
    untimed: int
    staged: int
    seconds: float
    bytes: float


@dataclass(frozen=True)
class Remark:
    """What the compiler did ("done"), could not do ("missed"), or found to be slow ("float64")."""

    kind: str
    file: str | None
    line: int | None
    text: str
    launches: int


@dataclass(frozen=True)
class KernelProfile:
    """One kernel's totals on one device."""

    name: str
    kind: str
    file: str | None
    line: int | None
    device: int | None
    launches: int
    seconds: float
    bytes: int | None
    bandwidth_share: float | None
    remarks: tuple[Remark, ...]
    _device: Device = field(repr=False)
    _bandwidth: float = field(repr=False)
    _untimed: int = field(repr=False)
    _staged: int = field(repr=False)


def _remarks(accounts: list[Account]) -> tuple[Remark, ...]:
    """A pass repeats itself for each copy of a line, as in an unrolled loop or a function called twice."""
    launches: Counter[Note] = Counter()
    for account in accounts:
        launches.update(dict.fromkeys(account.notes[1:], account.launches))
    order = ["done", "missed", "float64"]
    return tuple(
        Remark(note.kind, note.file or None, note.line or None, note.text, launches[note])
        for note in sorted(launches, key=lambda note: (order.index(note.kind), note))
    )


def _total(title: Note, device: Device, accounts: list[Account]) -> KernelProfile:
    seconds, moved = sum(each.seconds for each in accounts), sum(each.bytes for each in accounts)
    bandwidth = max(each.bandwidth for each in accounts)
    return KernelProfile(
        name=title.text,
        kind=title.kind,
        file=title.file or None,
        line=title.line or None,
        device=None if device.number < 0 else device.number,
        launches=sum(each.launches for each in accounts),
        seconds=seconds,
        bytes=round(moved) or None,
        bandwidth_share=moved / seconds / bandwidth if moved and seconds and bandwidth else None,
        remarks=_remarks(accounts),
        _device=device,
        _bandwidth=bandwidth,
        _untimed=sum(each.untimed for each in accounts),
        _staged=sum(each.staged for each in accounts),
    )


def _title(note: Note) -> Note:
    """Some reductions run heddle's own functions in place of the user's."""
    return Note("ufunc", "", 0, "reduce to a minimum or a maximum") if note.file.endswith(_EXTREMA) else note


def merge(rows: list[tuple[Any, ...]]) -> list[KernelProfile]:
    """The slowest comes first."""
    groups = defaultdict(list)
    for notes, device, *figures in rows:
        account = Account([Note(*note) for note in notes], Device(*device), *figures)
        groups[_title(account.notes[0]), account.device].append(account)
    kernels = [_total(*key, groups[key]) for key in sorted(groups)]
    return sorted(kernels, key=lambda kernel: -kernel.seconds)
