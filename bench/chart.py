"""The README's chart, as SVG."""

from collections.abc import Mapping

COLOURS = {"heddle": "#1b7f6b", "numba-cuda": "#b9b9b9"}
FONT = 'font-family="sans-serif" font-size="12"'
LEFT, TOP, WIDTH, ROW, BAR = 130, 62, 540, 30, 11


def _text(x: float, y: float, text: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {more}>{text}</text>'


def draw(seconds: Mapping[str, Mapping[str, float]], device: str) -> str:
    """Two bars for each kernel: heddle's and numba-cuda's speed, as a multiple of CUDA C's."""
    speeds = {
        kernel: {name: times["CUDA C"] / time for name, time in times.items()}
        for kernel, times in seconds.items()
    }
    unit = WIDTH / max(max(row.values()) for row in speeds.values())
    height = TOP + ROW * len(speeds) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {height}" {FONT}>',
        f'<rect width="720" height="{height}" fill="white"/>',
        _text(12, 22, f"Speed as a multiple of the same kernel in CUDA C ({device})", 'font-size="15"'),
    ]
    for i, (name, colour) in enumerate(COLOURS.items()):
        parts.append(f'<rect x="{LEFT + 90 * i}" y="36" width="{BAR}" height="{BAR}" fill="{colour}"/>')
        parts.append(_text(LEFT + 90 * i + 16, 46, name))
    parts.append(
        f'<path d="M{LEFT + unit:.0f} {TOP - 6}V{height - 8}" stroke="#555" stroke-dasharray="3 3"/>'
    )
    for row, (kernel, speed) in enumerate(speeds.items()):
        y = TOP + ROW * row
        parts.append(_text(LEFT - 8, y + BAR + 4, kernel.replace("_", " "), 'text-anchor="end"'))
        for i, name in enumerate(name for name in COLOURS if name in speed):
            length, colour = unit * speed[name], COLOURS[name]
            parts.append(
                f'<rect x="{LEFT}" y="{y + BAR * i}" width="{length:.0f}" height="{BAR}" fill="{colour}"/>'
            )
            parts.append(
                _text(LEFT + max(length, unit) + 4, y + BAR * i + 9, f"{speed[name]:.2f}", 'font-size="10"')
            )
    return "\n".join([*parts, "</svg>\n"])
