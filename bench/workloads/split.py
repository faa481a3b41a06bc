"""The five splits, of the smallest arrays."""

from bench.workloads import Workload


def _split(name: str, torch_name: str, shape: str) -> Workload:
    call = f"np.{name}(x, 2)"
    peers = {"numpy": call, "mxnet": call, "torch": f"torch.{torch_name}(x, 2)"}
    return Workload(f"{name} ({shape})", call, f"x = random({shape})", {**peers}, small=True)


def workloads(scale: int) -> list[Workload]:
    return [
        _split("split", "chunk", "2,2"),
        _split("array_split", "tensor_split", "2,2"),
        _split("vsplit", "vsplit", "2,2"),
        _split("hsplit", "hsplit", "2,2"),
        _split("dsplit", "dsplit", "2,2,2"),
    ]
