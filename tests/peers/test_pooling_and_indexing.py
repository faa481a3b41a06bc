"""Against PyTorch and MXNet, leaving out the cases that docs/pooling.md lists as different."""

import numpy
import pytest

from pkg import npx
from tests.helpers import assert_identical, random_array
from tests.ops.pooling.pooling_reference import assert_close, random_problem
from tests.peers.mxnet_calls import run_in_mxnet


def has_an_empty_window(problem):
    sizes = enumerate(problem.shape[2:])
    return any(not set(w) & set(range(size)) for axis, size in sizes for w in problem.windows(axis))


def is_usual(p):
    """With even padding, a kernel that fits, and some cell in every window."""
    if len(p.pad) != len(p.kernel) or p.shape[1] >= 20:
        return False
    axes = zip(p.shape[2:], p.kernel, p.pad, strict=True)
    return all(kernel <= size + 2 * pad for size, kernel, pad in axes) and not has_an_empty_window(
        p
    )


def problems_where(condition):
    return [p for p in map(random_problem, range(3000)) if is_usual(p) and condition(p)]


def arrays_for(problem):
    x, head = random_array(problem.shape, "float64"), random_array(problem.pooled_shape, "float64")
    return problem.laid_out(abs(x) if problem.p_value == 3 else x), problem.laid_out(head)


def check(problem, x, head, y, gradient):
    result, back = npx.vjp(npx.pooling, x, **problem.keywords)
    assert_close(result, y, "float64")
    assert_close(npx.pooling(x, **problem.keywords), y, "float64")
    assert_close(back(head)["data"], gradient, "float64")


def test_pooling_agrees_with_pytorch():
    torch = pytest.importorskip("torch")

    def is_accepted(p):
        axes = list(zip(p.shape[2:], p.kernel, p.pad, strict=True))
        fits = all(2 * pad <= kernel <= size for size, kernel, pad in axes)
        is_known = p.pool_type == "max" or (p.pool_type == "avg" and max(p.dilate) == 1)
        has_convention = p.pooling_convention in ("valid", "ceil")
        return fits and is_known and has_convention and not (p.global_pool or p.channels_last)

    problems = problems_where(is_accepted)
    assert len(problems) > 30
    for problem in problems:
        x, head = arrays_for(problem)
        options = {"ceil_mode": problem.pooling_convention == "ceil"}
        if problem.pool_type == "avg":
            options["count_include_pad"] = problem.count_include_pad is not False
        else:
            options["dilation"] = problem.dilate
        pool = getattr(torch.nn.functional, f"{problem.pool_type}_pool{x.ndim - 2}d")
        tensor = torch.tensor(x, requires_grad=True)
        y = pool(tensor, problem.kernel, problem.stride, problem.pad, **options)
        y.backward(torch.tensor(head))
        check(problem, x, head, y.detach().numpy(), tensor.grad.numpy())


def test_pooling_agrees_with_mxnet(tmp_path):
    problems = problems_where(
        lambda p: p.pooling_convention in ("valid", "full") and max(p.dilate) == 1
    )
    assert len(problems) > 200
    arrays = [arrays_for(problem) for problem in problems]
    calls = [
        ("Pooling", [x], {k: v for k, v in problem.keywords.items() if k != "dilate"}, head)
        for problem, (x, head) in zip(problems, arrays, strict=True)
    ]
    for problem, ours, theirs in zip(problems, arrays, run_in_mxnet(calls, tmp_path), strict=True):
        check(problem, *ours, *theirs)


def test_indexing_agrees_with_mxnet(tmp_path):
    table, rows = random_array((4, 5, 3)), random_array((2, 2, 3))
    repeated = numpy.float32([[[0, 3], [0, 2.5]], [[4, 0], [4, 1]]])
    distinct = numpy.int32([[[0, 3], [0, 2]], [[4, 0], [1, 1]]])
    labels = numpy.float32([[-1, -0.5, 1.9], [3, 2, 100]])
    values = {"depth": 3, "on_value": 5, "off_value": -2, "dtype": "int32"}
    calls = [
        ("gather_nd", [table, repeated], {}, rows),
        ("gather_nd", [table, -repeated], {}, None),
        ("scatter_nd", [rows, distinct], {"shape": table.shape}, table),
        ("one_hot", [labels], values, None),
    ]
    for call, (y, gradient) in zip(calls, run_in_mxnet(calls, tmp_path), strict=True):
        name, inputs, keywords, head = call
        assert getattr(npx, name)(*inputs, **keywords).tolist() == y.tolist()
        if head is not None:
            _, back = npx.vjp(getattr(npx, name), *inputs, **keywords)
            assert back(head)["data"].tolist() == gradient.tolist()


def test_indexing_agrees_with_pytorch():
    torch = pytest.importorskip("torch")
    indices = numpy.random.default_rng(0).integers(-6, 6, (2, 50))
    table, rows = random_array((6, 6, 4), "int64"), random_array((50, 4), "int32").astype("int64")
    key = tuple(torch.tensor(indices))
    assert_identical(npx.gather_nd(table, indices), torch.tensor(table)[key].numpy())
    added = torch.tensor(table).index_put(key, torch.tensor(rows), accumulate=True)
    assert_identical(npx.scatter_nd(rows, indices, out=table, req="add"), added.numpy())
    labels = torch.nn.functional.one_hot(torch.tensor(indices + 6), 12)
    assert_identical(npx.one_hot(indices + 6, 12, dtype="int64"), labels.numpy())
