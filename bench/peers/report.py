"""The tables of `make bench-peers`."""

import statistics

from bench.common import format_ratio, format_table, format_time, median_ratio
from bench.peers.ceilings import FMA, MEMORY

Rounds = dict[str, list[float]]  # by contender's label: seconds per call in each round
Results = dict[str, Rounds]  # by workload

PEERS = {
    "numpy": "NumPy",
    "torch": "PyTorch",
    "onnxruntime": "onnxruntime",
    "mkl": "MKL",
    "mxnet": "MXNet",
}


def _ratios(rounds: Rounds) -> dict[str, float]:
    """Each library's time over ours, within a round, in the fastest way that it was tried."""
    ratios: dict[str, float] = {}
    for label, seconds in rounds.items():
        ratio = median_ratio(seconds, rounds["twinops"])
        library = label.split("/")[0]
        ratios[library] = min(ratio, ratios.get(library, ratio))
    return ratios


def _our_time(rounds: Rounds) -> str:
    return format_time(statistics.median(rounds["twinops"]))


def _share(ratios: dict[str, float]) -> str:
    return "".join(
        f"{format_ratio(ratios[name])} {name}" for name in (MEMORY, FMA) if name in ratios
    )


def _lead(ratios: dict[str, float]) -> str:
    if not (peers := [name for name in ratios if name in PEERS]):
        return ""
    fastest = min(peers, key=ratios.__getitem__)
    text = f"{format_ratio(ratios[fastest])} {PEERS[fastest]}"
    return f"**{text}**" if round(ratios[fastest], 2) < 1 else text


def every_peer(results: Results) -> str:
    ratios = {name: _ratios(rounds) for name, rounds in results.items()}
    columns = ("cffi", "ctypes", "ndarrays", *PEERS)
    others = [name for name in columns if any(name in row for row in ratios.values())]
    rows = [["Work", "Twinops", *(PEERS.get(name, name) for name in others), "Bare loop"]]
    for name, row in ratios.items():
        cells = (format_ratio(row[other]) if other in row else "" for other in others)
        rows.append([name, _our_time(results[name]), *cells, _share(row)])
    return format_table(rows)


def fastest_peer(by_threads: dict[int, Results]) -> str:
    """All thread counts side by side, for the work that was timed at each. Lost rows are bold."""
    rows = [["Work"]]
    for threads in by_threads:
        rows[0] += [f"{threads} thread{'s' * (threads > 1)}", "Fastest peer", "Bare loop"]
    for name in next(iter(by_threads.values())):
        if all(name in results for results in by_threads.values()):
            rows.append([name])
            for results in by_threads.values():
                ratios = _ratios(results[name])
                rows[-1] += [_our_time(results[name]), _lead(ratios), _share(ratios)]
    return format_table(rows)
