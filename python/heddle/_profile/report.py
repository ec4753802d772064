"""A profile as text: a table for each device, and then the remarks on each kernel."""

import linecache
import os
import sys
import textwrap
from collections.abc import Iterator

from heddle._profile.totals import Device, KernelProfile, Remark

_WIDTH = 100
_MOST_ROWS = 40
_MOST_EXPLAINED = 15
_SHORT_SECONDS = 10e-6  # a pair of events takes a good part of this


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("ch") else "s")


def _duration(seconds: float) -> str:
    value, unit = next(
        ((seconds * scale, unit) for scale, unit in [(1, "s"), (1e3, "ms")] if seconds * scale >= 1),
        (seconds * 1e6, "us"),
    )
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def _rate(bytes_a_second: float) -> str:
    return f"{bytes_a_second / 1e9:,.{0 if bytes_a_second >= 1e10 else 1}f}"


def _cell(file: str) -> str | None:
    """IPython compiles each cell under a made-up file's name, and knows it by one such as In[3]."""
    try:
        return str(sys.modules["IPython"].get_ipython().compile.format_code_name(file)[1])
    except (AttributeError, KeyError, TypeError):  # there is no shell, or the file is not a cell
        return None


def _place(file: str | None, line: int | None) -> str:
    if not file:
        return ""
    if cell := _cell(file):
        return f"{cell}:{line}"
    try:
        return f"{file.removeprefix(os.path.join(os.getcwd(), ''))}:{line}"
    except OSError:  # the working folder has been removed
        return f"{file}:{line}"


def _name(kernel: KernelProfile) -> str:
    return kernel.name + ("" if kernel.kind in ("kernel", "copy") else f" ({kernel.kind})")


def _where(device: Device) -> str:
    if device.number < 0:
        return f"the host's {device.name}"
    return f"device {device.number}, {device.name}"


def _heading(device: Device, kernels: list[KernelProfile]) -> str:
    bandwidth = max(kernel._bandwidth for kernel in kernels)
    source = "at its peak" if device.is_gpu else "as measured just now"
    return f"On {_where(device)}" + (
        f", whose memory moves {_rate(bandwidth)} GB/s {source}" * bool(bandwidth)
    )


def _mean_seconds(kernel: KernelProfile) -> float:
    return kernel.seconds / max(kernel.launches - kernel._untimed, 1)


def _row(kernel: KernelProfile, all_seconds: float) -> list[str]:
    share, timed = kernel.bandwidth_share, kernel.seconds > 0
    return [
        _name(kernel),
        f"{kernel.launches:,}",
        _duration(kernel.seconds) if timed else "-",
        f"{kernel.seconds / all_seconds:.0%}" if timed else "-",
        _duration(_mean_seconds(kernel)) if timed else "-",
        _rate(kernel.bytes / kernel.seconds) if timed and kernel.bytes else "-",
        "-" if share is None else ">100%" if share > 1 else f"{share:.0%}",
        _place(kernel.file, kernel.line),
    ]


def _table(kernels: list[KernelProfile]) -> Iterator[str]:
    all_seconds = sum(kernel.seconds for kernel in kernels)
    rows = [["Kernel", "Launches", "Time", "Share", "Each", "GB/s", "Of bandwidth", "Defined at"]]
    rows += [_row(kernel, all_seconds) for kernel in kernels[:_MOST_ROWS]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures, place in rows:
        cells = [name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), place]
        yield "  ".join(["", *cells]).rstrip()
    if rest := kernels[_MOST_ROWS:]:
        yield f"  and {len(rest):,} more, which took {_duration(sum(kernel.seconds for kernel in rest))}"


def _paragraph(label: str, text: str) -> list[str]:
    first = f"  {label:<9}"
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _some(launches: int, kernel: KernelProfile) -> str:
    return "" if launches == kernel.launches else f" (in {launches:,} of {kernel.launches:,} launches)"


def _remark(alike: list[Remark], kernel: KernelProfile) -> Iterator[str]:
    """`alike` differ only in their lines."""
    first = alike[0]
    place = ", ".join([_place(first.file, first.line), *(str(other.line) for other in alike[1:])])
    label = {"done": "done", "missed": "not done", "float64": "float64"}[first.kind]
    yield from _paragraph(label, (place and f"{place}: ") + first.text + _some(first.launches, kernel))
    if first.kind == "float64" and (source := linecache.getline(first.file or "", first.line or 0).strip()):
        yield f"{'':13}| {source}"


def _cautions(kernel: KernelProfile) -> Iterator[str]:
    if kernel._staged:
        yield (
            f"its host arrays are copied at each launch{_some(kernel._staged, kernel)}, which is not in its"
            " time; keep them on the device, with cuda.to_device()"
        )
    if kernel._untimed:
        yield (
            f"the time leaves out {_count(kernel._untimed, 'launch')} that failed, had not ended, or went"
            " into another library's graph"
        )


def _explanation(kernel: KernelProfile) -> list[str]:
    groups: dict[tuple[object, ...], list[Remark]] = {}
    for remark in kernel.remarks:
        line = remark.line if remark.kind == "float64" else None
        groups.setdefault((remark.kind, remark.file, line, remark.text, remark.launches), []).append(remark)
    lines = [line for alike in groups.values() for line in _remark(alike, kernel)]
    return lines + [line for text in _cautions(kernel) for line in _paragraph("note", text)]


def _explanations(kernels: list[KernelProfile], name_devices: bool) -> Iterator[str]:
    explained = [(kernel, lines) for kernel in kernels if (lines := _explanation(kernel))]
    for kernel, lines in explained[:_MOST_EXPLAINED]:
        parts = [
            _name(kernel),
            _place(kernel.file, kernel.line),
            f"on {_where(kernel._device)}" * name_devices,
        ]
        yield from ["", ", ".join(filter(None, parts)), *lines]
    if rest := explained[_MOST_EXPLAINED:]:
        yield from ["", f"This leaves out the remarks on {_count(len(rest), 'quicker kernel')}."]


def _footnote(kernels: list[KernelProfile]) -> str:
    sentences = ["GB/s is an estimate: it counts each array once if it is read, and once if it is written."]
    if any((kernel.bandwidth_share or 0) > 1 for kernel in kernels):
        sentences.append(
            "Past 100%, the arrays stayed in the cache, or the kernel touches only part of them."
        )
    if any(kernel._device.is_gpu and 0 < _mean_seconds(kernel) < _SHORT_SECONDS for kernel in kernels):
        sentences.append("A time of a few microseconds is mostly that of launching and measuring.")
    return textwrap.fill(" ".join(sentences), _WIDTH)


def write(title: str, kernels: list[KernelProfile], seconds: float, compiling_seconds: float) -> str:
    if not kernels:
        return f"{title}: no kernel was launched in {_duration(seconds)}"
    launches, busy = sum(kernel.launches for kernel in kernels), sum(kernel.seconds for kernel in kernels)
    lines = [
        f"{title}: {_count(launches, 'launch')} took {_duration(busy)}, out of {_duration(seconds)} in all"
        + f"; compiling and loading took {_duration(compiling_seconds)}" * bool(compiling_seconds)
    ]
    devices = sorted({kernel._device for kernel in kernels})
    for device in devices:
        own = [kernel for kernel in kernels if kernel._device == device]
        lines += ["", _heading(device, own), *_table(own)]
    return "\n".join([*lines, *_explanations(kernels, len(devices) > 1), "", _footnote(kernels)])
