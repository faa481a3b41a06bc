"""The tables, the chart and the data file of `make bench-models`."""

import json
import statistics
from typing import Any

from bench.common import RESULTS, ROOT, format_ratio, format_table, format_time, median_ratio

# By contender: what its worker said of loading, the median seconds of a frame in each round, and
# the 99.9th percentile of all frames.
Measured = dict[str, dict[str, Any]]
Results = dict[str, dict[int, Measured]]  # by model and thread count

OURS = {"program": "Program", "session": "InferenceSession"}
_LABELS = {**OURS, "onnxruntime": "onnxruntime"}


def _lead(measured: Measured, contender: str) -> float:
    return median_ratio(measured["onnxruntime"]["seconds"], measured[contender]["seconds"])


def _speed_table(results: Results) -> str:
    rows = [["Model", "Threads", *_LABELS.values(), *(f"{name}'s lead" for name in OURS.values())]]
    for model, by_threads in results.items():
        for threads, measured in by_threads.items():
            times = (statistics.median(measured[name]["seconds"]) for name in _LABELS)
            leads = (format_ratio(_lead(measured, name)) for name in OURS)
            rows.append([model, str(threads), *map(format_time, times), *leads])
    title = "A frame. Program writes into `out`; onnxruntime has the faster of run and IOBinding."
    return f"{title}\n\n{format_table(rows)}"


def _costs_table(results: Results) -> str:
    rows = [
        ["Model", "Through", "Import", "Load and first frame", "Peak memory", "99.9% of frames"]
    ]
    for model, by_threads in results.items():
        measured = by_threads[min(by_threads)]
        for name, label in _LABELS.items():
            costs, tail = measured[name], measured[name]["tail_seconds"]
            times = (format_time(costs[key]) for key in ("import_seconds", "load_seconds"))
            memory = f"{costs['peak_bytes'] / 1e6:.0f} MB"
            rows.append([model, label, *times, memory, format_time(tail) if tail else ""])
    title = "On the fewest threads. Memory is a whole process's, with Python and NumPy."
    return f"{title}\n\n{format_table(rows)}"


def _draw_chart(results: Results) -> str:
    import matplotlib
    from matplotlib.figure import Figure

    threads = min(min(by_threads) for by_threads in results.values())
    figure = Figure(figsize=(7, 1.3 + 0.6 * len(results)), layout="constrained")
    axes = figure.subplots()
    for offset, (name, label) in zip((-0.2, 0.2), OURS.items(), strict=True):
        leads = [_lead(by_threads[threads], name) for by_threads in results.values()]
        bars = axes.barh([row + offset for row in range(len(leads))], leads, 0.4, label=label)
        axes.bar_label(bars, [f"{lead:.2f}" for lead in leads], padding=3)
    axes.axvline(1, color="black", linewidth=1, linestyle="--", label="onnxruntime's best")
    axes.set_yticks(range(len(results)), list(results), parse_math=False)
    axes.set_xlabel(f"times as fast as onnxruntime, on {threads} thread{'s' * (threads > 1)}")
    axes.invert_yaxis()
    axes.margins(x=0.1)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    path = RESULTS / "models.svg"
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "twinops"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
    return f"Chart: {path.relative_to(ROOT)}"


def write(results: Results, machine: str) -> str:
    """Saves the files, and returns the text to print."""
    RESULTS.mkdir(parents=True, exist_ok=True)
    saved = RESULTS / "models.json"
    saved.write_text(json.dumps({"machine": machine, "models": results}))
    source = f"{machine}\nEvery round: {saved.relative_to(ROOT)}\n{_draw_chart(results)}"
    return "\n\n".join([_speed_table(results), _costs_table(results), source])
