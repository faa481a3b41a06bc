"""The profiler's totals as MXNet's table or JSON."""

import ctypes
import json
from typing import Any

from pkg._library import declare
from pkg._library.program import Field, LoadedProgram, live_programs
from pkg._library.table import OPS, Op


class _Totals(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64) for name in ("count", "total", "min", "max", "workspace")
    )


_read_totals = declare("tw_profiler_totals", _Totals, ctypes.c_void_p, ctypes.c_int32)
_read_step_totals = declare(
    "tw_program_step_totals", _Totals, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int32
)

_SORT_KEYS = ("total", "avg", "min", "max", "count")
_TIME_COLUMNS = {
    "Count": "Total Count",
    "Total": "Time (ms)",
    "Min": "Min Time (ms)",
    "Max": "Max Time (ms)",
    "Avg": "Avg Time (ms)",
}
_MEMORY_COLUMNS = {"Count": "Total Count", "Max": "Max Use (kB)"}

Rows = dict[str, dict[str, Any]]


def row_name(op: Op) -> str:
    """MXNet's name for the operator, where it has one."""
    return op.aliases[0] if op.aliases else op.name


def _times(totals: _Totals) -> dict[str, Any]:
    nanoseconds = totals.total, totals.min, totals.max, totals.total / totals.count
    return dict(zip(_TIME_COLUMNS, (totals.count, *(ns / 1e6 for ns in nanoseconds)), strict=True))


def step_totals(program: LoadedProgram, reset: bool) -> list[_Totals]:
    places = range(program.number(Field.STEP_COUNT))
    return [_read_step_totals(program.handle, place, reset) for place in places]


def _programs_totals(reset: bool) -> dict[str, dict[str, _Totals]]:
    """Each step's, by a title for each live program that has run. A step keeps its number."""
    found = {}
    for program in live_programs():
        totals = step_totals(program, reset)
        if any(total.count for total in totals):
            names = (f"{place} {text}" for place, text in enumerate(program.steps()))
            title = f"program {program.serial_number} ({', '.join(map(str, program.inputs))})"
            found[title] = dict(zip(names, totals, strict=True))
    return found


def _sorted_times(totals: dict[str, _Totals], sort_by: str, ascending: bool) -> Rows:
    rows = [(name, _times(total)) for name, total in totals.items() if total.count]
    return dict(sorted(rows, key=lambda row: row[1][sort_by.capitalize()], reverse=not ascending))


def _table(title: str, columns: dict[str, str], rows: Rows, decimals: int) -> str:
    width = max(map(len, [*rows, " " * 28]))

    def line(name: str, cells: list[str]) -> str:
        return f"{name:<{width}}" + "".join(f"{cell:>16}" for cell in cells)

    headings = list(columns.values())
    lines = [
        title,
        "=" * 17,
        line("Name", headings),
        line("----", ["-" * len(h) for h in headings]),
    ]
    for name, row in rows.items():
        count, *numbers = row.values()
        lines.append(line(name, [str(count), *(f"{number:.{decimals}f}" for number in numbers)]))
    return "\n".join(lines) + "\n"


def report(
    enabled: bool, with_memory: bool, reset: bool, format: str, sort_by: str, ascending: bool
) -> str:
    if format not in ("table", "json"):
        raise ValueError(f"dumps: format must be 'table' or 'json', got {format!r}")
    if sort_by not in _SORT_KEYS:
        raise ValueError(f"dumps: sort_by must be one of {_SORT_KEYS}, got {sort_by!r}")
    totals = {row_name(op): _read_totals(op.address, bool(reset)) for op in OPS.values()}
    sections = {"operator": totals, **_programs_totals(bool(reset))}
    if not enabled:
        return ""
    times = {title: _sorted_times(rows, sort_by, ascending) for title, rows in sections.items()}
    memory = {
        name: {"Count": totals[name].count, "Max": totals[name].workspace / 1000}
        for name in times["operator"]
        if with_memory and totals[name].workspace
    }
    if format == "json":
        parts = {"Time": times, "Memory": {"workspace": memory} if memory else {}}
        return json.dumps({**parts, "Unit": {"Time": "ms", "Memory": "kB"}}, indent=2)
    # Six decimals of a millisecond are nanoseconds.
    tables = [_table(title, _TIME_COLUMNS, rows, 6) for title, rows in times.items()]
    return "\n".join(tables + [_table("workspace", _MEMORY_COLUMNS, memory, 3)] * bool(memory))
