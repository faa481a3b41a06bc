"""The tables and the chart of `make bench-rivals`, as docs/conventions.md shows them."""

from bench.common import format_table
from bench.rivals.build import Costs
from bench.rivals.contenders import CALLS, Contender
from bench.rivals.parts import PARTS, is_python

Times = dict[str, dict[str, float]]  # seconds, by a contender's label and then by call or part

_COLOURS = ("#0072b2", "#56b4e9", "#e69f00", "#d55e00", "#cc79a7", "#009e73", "#333333")
_WIDTH, _LEFT, _LONGEST_BAR, _ROW = 780, 170, 535, 20  # pixels


def _nanoseconds(seconds: float) -> str:
    return f"{round(float(f'{seconds * 1e9:.3g}')):,}"


def _kilobytes(size: int) -> str:
    return f"{size / 1000:,.0f} kB" if size else ""


def calls_table(times: Times) -> str:
    titles = ["nothing", "14 keywords", "one_hot"]
    rows = [["ns a call", *titles, *(f"{title}, as text" for title in titles)]]
    for name in dict.fromkeys(label.partition(":")[0] for label in times):
        rows.append([name])
        for label in (f"{name}: typed", f"{name}: text"):
            rows[-1] += [_nanoseconds(times[label][c]) if label in times else "" for c in CALLS]
    return format_table(rows)


def costs_table(costs: dict[str, Costs]) -> str:
    rows = [["Binding", "Lines", "Build", "Module", "Its runtime"]]
    for name, (lines, seconds, size, runtime_size) in costs.items():
        build = f"{seconds:.1f} s" if seconds else ""
        rows.append([name, str(lines), build, _kilobytes(size), _kilobytes(runtime_size)])
    return format_table(rows)


def parts_table(parts: Times) -> str:
    rows = [[label, *map(_nanoseconds, row.values())] for label, row in parts.items()]
    return format_table([["ns of one_hot", *PARTS], *rows])


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 12}"{style}>{words}</text>'


def _box(x: float, y: float, width: float, colour: str) -> str:
    return f'<path d="M{x:.1f} {y}h{width:.1f}v15h-{width:.1f}" fill="{colour}"/>'


def chart(contenders: list[Contender], parts: Times) -> str:
    """An SVG of stacked bars. The compiled bindings have their own scale, or none would show."""
    panels = {
        "With a Python function in front": [c.label for c in contenders if is_python(c)],
        "Compiled throughout, on a finer scale": [c.label for c in contenders if not is_python(c)],
    }
    wholes = {label: sum(row.values()) for label, row in parts.items()}
    shapes, y = [], 8
    for title, labels in panels.items():
        shapes.append(_text(_LEFT, y, title, ' font-weight="bold"'))
        scale = _LONGEST_BAR / max(wholes[label] for label in labels)
        for label in sorted(labels, key=wholes.__getitem__):
            x, y = float(_LEFT), y + _ROW
            shapes.append(_text(_LEFT - 6, y, label, ' text-anchor="end"'))
            for seconds, colour in zip(parts[label].values(), _COLOURS, strict=True):
                if seconds > 0:
                    shapes.append(_box(x, y, seconds * scale, colour))
                    x += seconds * scale
            shapes.append(_text(x + 5, y, f"{_nanoseconds(wholes[label])} ns"))
        y += _ROW + 10
    for row, (part, colour) in enumerate(zip(PARTS, _COLOURS, strict=True)):
        x, top = _WIDTH - 115, 8 + _ROW * row
        shapes += [_box(x, top, 15, colour), _text(x + 21, top, part)]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y}"'
            ' font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
