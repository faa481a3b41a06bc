"""The operators that only programs and C hosts call. There are many, so each gets few calls."""

import itertools

import numpy
import pytest

import pkg
from pkg import _config
from pkg._library.table import OPS
from tests.helpers import DTYPES, LAYOUTS
from tests.ops.case import Draw, inputs_in, values
from tests.ops.harness import (
    NAMELESS,
    SMALL,
    as_list,
    assert_close,
    assert_delivered,
    assert_right,
    assert_same,
    for_each,
    overlapping,
)


def arrays_of(case, keywords):
    """In the operator's order."""
    given = inputs_in(keywords)
    return [array for arg in OPS[case.op].inputs for name, array in given if name == arg.name]


def run(invoke, case, keywords, arrays=None, **to):
    names = dict(inputs_in(keywords))
    options = {name: value for name, value in keywords.items() if name not in names}
    return as_list(invoke(case.op, *(arrays or arrays_of(case, keywords)), **options, **to))


def taken(case, *dtypes):
    return [dtype for dtype in dtypes if dtype not in case.refused]


@for_each(NAMELESS)
def test_every_dtype_with_empty_and_0d_arrays(invoke, case):
    for dtype in case.refused:
        with pytest.raises(TypeError, match=f"{case.op}: .*{dtype}"):
            run(invoke, case, case.make(SMALL, dtype))
    dtypes = taken(case, "float32", *DTYPES, "bfloat16")
    odd = [(shape, dtypes[0]) for shape in [(0, 5), (2, 0), *[()] * case.takes_0d]]
    for shape, dtype in [*itertools.product([SMALL], dtypes[1:]), *odd]:
        keywords = case.make(shape, dtype)
        assert_right(case, keywords, run(invoke, case, keywords))


@for_each(NAMELESS, repeats_calls=True)
def test_any_layout_req_and_overlap(invoke, case):
    for dtype in taken(case, "float32", "int16"):
        keywords = case.make(SMALL, dtype)
        arrays, [result] = arrays_of(case, keywords), run(invoke, case, keywords)
        before = values(result.shape, result.dtype, 4)
        reqs = itertools.cycle(["write", "add", "write", "add", "null"])
        for arrange, req in zip(LAYOUTS.values(), reqs, strict=False):
            out = arrange(before)
            run(invoke, case, keywords, [*map(arrange, arrays)], out=out, req=req)
            if case.exact or req == "add":
                assert_delivered(req, [out], [before], [result])
            else:  # a sum's order may follow the layout
                assert_close([out], [before if req == "null" else result])
        for index, shift in itertools.product(range(len(arrays)), (0, 8)):
            source, out = overlapping(arrays[index], result, shift)
            run(invoke, case, keywords, [*arrays[:index], source, *arrays[index + 1 :]], out=out)
            assert_same([out], [result])


@for_each((case for case in NAMELESS if case.draw), repeats_calls=True)
def test_drawn_ranks_and_options(request, invoke, isa, case):
    dtypes = taken(case, "float32", "int64", "float64", "int32")
    for seed in range(60 if request.config.getoption("guard_pages") else 8):
        keywords = case.draw(Draw(f"{case} {isa} {seed}", room=200), dtypes[seed % len(dtypes)])
        assert_right(case, keywords, run(invoke, case, keywords))


@pytest.mark.cpu_only("compares the CPU's instruction sets and threads")
@for_each(NAMELESS)
def test_results_match_across_threads_and_instruction_sets(invoke, case):
    keywords = case.make(case.large, taken(case, "float32", "int32")[0])
    previous, by_isa = _config.get_isa(), []
    try:
        for name in _config.available_isas():
            _config.set_isa(name)
            pkg.set_num_threads(1)
            by_isa.append(run(invoke, case, keywords))
            (assert_same if case.exact else assert_close)(by_isa[-1], by_isa[0])
        pkg.set_num_threads(3)
        assert_same(run(invoke, case, keywords), by_isa[-1])
    finally:
        _config.set_isa(previous)
    assert_right(case, keywords, by_isa[-1])


@pytest.mark.cpu_only("no operator runs")
def test_a_wrong_out_is_refused_and_nothing_is_written(invoke):
    for case in NAMELESS:
        keywords = case.make(SMALL, taken(case, "float32", "int32")[0])
        out = numpy.ones_like(numpy.stack(run(invoke, case, keywords) * 2))
        with pytest.raises(ValueError, match=f"^{case.op}: .*out"):
            run(invoke, case, keywords, out=out)
        assert out.all()


@pytest.mark.cpu_only("about how the CPU walks memory")
@pytest.mark.parametrize("dtype", ["float32", "float16", "int64"])
def test_large_transposed_inputs(invoke, dtype):
    a, b = (values((300, 211), dtype, seed).T for seed in (0, 1))
    dense = numpy.ascontiguousarray(b)
    for x1, x2 in [(a, b), (a, dense), (dense, a), (a, b[:1]), (a[:, :1], b)]:
        assert numpy.array_equal(invoke("_subtract", x1, x2), x1 - x2)
        assert numpy.array_equal(invoke("_less", x1, x2), x1 < x2)
    invoke("_subtract", a, dense, out=dense)
    assert numpy.array_equal(dense, a - b)
