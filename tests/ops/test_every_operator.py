"""Every operator in the table, with its gradient, in every dtype, layout and request."""

import itertools

import numpy
import pytest

import pkg
from pkg import _config
from pkg._library.table import OPS, Kind
from tests.helpers import DTYPES, FLOATS, LAYOUTS
from tests.ops.case import Case, Draw, arrays_in, same_dtype, values
from tests.ops.harness import (
    CASES,
    DEFINED,
    NAMELESS,
    SMALL,
    as_list,
    assert_close,
    assert_delivered,
    assert_gradient_is_right,
    assert_right,
    assert_same,
    directions,
    everything,
    for_each,
    forward,
    has_gradient,
    overlapping,
)

ON_THE_CPUS_ISAS = pytest.mark.cpu_only("compares the CPU's instruction sets and threads")


@pytest.mark.cpu_only("no operator runs")
def test_every_forward_operator_has_a_case():
    backward = {name for op in OPS.values() for name in (op.backward, op.recording)}
    needed = {name for name, op in OPS.items() if op.outputs or op.splits} - backward
    assert {case.op for case in CASES + NAMELESS} == needed, "see tests/ops/case.py"


@pytest.mark.cpu_only("tests/cuda/test_every_operator.py does the same in fewer calls")
@for_each(CASES)
def test_every_dtype_with_empty_and_0d_arrays(case):
    first, *others = map(pkg.bind, pkg.ffi.BINDING_NAMES)
    shapes = [SMALL, (0, 5), (2, 0), *[()] * case.takes_0d]
    for dtype, shape in itertools.product([*DTYPES, "bfloat16"], shapes):
        keywords = case.make(shape, dtype)
        if dtype in case.refused:
            for binding in (first, *others) if shape == SMALL else ():
                with pytest.raises(TypeError, match=f"{case.op}: .*{dtype}"):
                    forward(binding, case, keywords)
            continue
        results = everything(first, case, keywords)
        assert_right(case, keywords, results)
        for binding in others:
            again = everything(binding, case, keywords)
            if case.sets_elements:
                assert_same(again, results)
            else:
                assert_right(case, keywords, again)
        if has_gradient(case) and shape == SMALL:
            # Finite differences vouch for the gradient in float64, and that for the other dtypes'.
            wide = {
                name: array.astype("float64")
                for name, array in arrays_in(keywords).items()
                if array.dtype.name == dtype and name not in indices_of(case)
            }
            assert_close(results, everything(first, case, keywords | wide), dtype)


def indices_of(case):
    """The arrays that stay integers whatever the dtype of the call."""
    arrays = arrays_in(case.make(SMALL, "float32"))
    return [name for name, array in arrays.items() if array.dtype != "float32"]


def data_of(case):
    return [name for name in arrays_in(case.make(SMALL, "float32")) if name not in indices_of(case)]


@for_each((case for case in DEFINED if data_of(case)[1:]), repeats_calls=True)
def test_the_first_array_may_have_another_dtype_than_the_rest(binding, case):
    first, *others = data_of(case)
    for one, rest in itertools.permutations(["float64", "float32", "float16", "int16"], 2):
        keywords = case.make(SMALL, rest) | {first: case.make(SMALL, one)[first]}
        results = everything(binding, case, keywords)
        assert_right(case, keywords, results)
        if has_gradient(case):
            wide = {name: keywords[name].astype("float64") for name in (first, *others)}
            assert_close(results, everything(binding, case, keywords | wide), results[0].dtype.name)


@for_each(filter(has_gradient, CASES))
def test_gradients_match_finite_differences_of_the_reference(binding, isa, case):
    assert_gradient_is_right(binding, case, case.make(SMALL, "float64"))


@for_each((case for case in CASES if case.draw), repeats_calls=True)
def test_drawn_ranks_and_options(request, isa, case):
    for seed in range(60 if request.config.getoption("guard_pages") else 12):
        dtype = ("float64", "float32")[seed % 2]
        keywords = case.draw(Draw(f"{case} {isa} {seed}", room=200), dtype)
        assert_right(case, keywords, forward(pkg.bind(), case, keywords))
        if has_gradient(case) and dtype == "float64":
            assert_gradient_is_right(pkg.bind(), case, keywords)


@for_each(DEFINED, repeats_calls=True)
def test_infer_and_plans_agree_with_the_call(binding, case):
    function, keywords = binding.function(OPS[case.op]), case.make(SMALL, "float32")
    results, arrays = forward(binding, case, keywords), arrays_in(keywords)
    inferred = [(shape, dtype) for shape, dtype in binding.npx.infer(function, **keywords)]
    assert inferred == [(result.shape, result.dtype) for result in results]
    # With every array fixed, `prepare` checks them at once, for which it needs these options.
    options = tuple(name for name in keywords if name not in {*arrays, "axis", "act_type"})
    for late in dict.fromkeys([(), tuple(arrays)[:1], tuple(arrays), options]):
        fixed = {name: value for name, value in keywords.items() if name not in late}
        plan = binding.npx.prepare(function, **fixed)
        planned = as_list(plan(**{name: keywords[name] for name in late}))
        (assert_same if case.exact else assert_close)(planned, results)


@for_each(case for case in CASES if not case.takes_0d)
def test_0d_arrays_are_refused_where_axes_are_needed(binding, case):
    keywords = case.make(SMALL, "float32")
    for name, array in arrays_in(keywords).items():
        with pytest.raises(ValueError, match=f"{case.op}: "):
            forward(binding, case, keywords | {name: numpy.ones((), array.dtype)})


def stretched(array):
    return numpy.broadcast_to(array[:1], array.shape)


@for_each(DEFINED, repeats_calls=True)
def test_inputs_of_any_layout(binding, case):
    for dtype in ("float32", "int16"):
        keywords = case.make(SMALL, dtype)
        if not (arrays := arrays_in(keywords)):
            return

        def run(arrange, arrays=arrays, keywords=keywords):
            arranged = {name: arrange(array) for name, array in arrays.items()}
            return everything(binding, case, keywords | arranged, arrange)

        expected = run(LAYOUTS["dense"])
        for name in LAYOUTS.keys() - {"dense"}:
            assert_same(run(LAYOUTS[name]), expected)
        arrays = {name: array for name, array in arrays.items() if name not in indices_of(case)}
        assert_same(run(stretched, arrays), run(lambda array: stretched(array).copy(), arrays))


@for_each(CASES, repeats_calls=True)
def test_every_req_into_any_layout(binding, case):
    layouts = itertools.cycle(LAYOUTS.values())
    for dtype in ("float32", "float16", "int16", "float64"):
        for arrays, run in directions(binding, case, case.make(SMALL, dtype)):
            results = run(arrays)
            before = [values(result.shape, result.dtype, 4) for result in results]
            for req in ("write", "inplace", "add", "null"):
                for arrange in (LAYOUTS["dense"], next(layouts)):
                    out = tuple(map(arrange, before))
                    returned = run(arrays, out=out, req=req)
                    assert [*map(id, returned)] == [*map(id, out)]
                    assert_delivered(req if case.sets_elements else "null", out, before, results)


def read_only(array):
    array.flags.writeable = False
    return array


@for_each(CASES, repeats_calls=True)
def test_a_wrong_out_is_refused_and_nothing_is_written(binding, case):
    spoilers = [read_only, lambda array: numpy.stack([array] * 2), lambda array: array.astype("c8")]
    for arrays, run in directions(binding, case, case.make(SMALL, "float32")):
        results = run(arrays)
        for spoil in spoilers[: 2 if OPS[case.op].module == "np" else 3]:
            *others, last = (numpy.full_like(result, 7) for result in results)
            out = (*others, spoil(last))
            with pytest.raises(ValueError, match=f"^(the gradient of )?{case.op}: .*out"):
                run(arrays, out=out)
            assert all((array == 7).all() for array in out)


def as_numpy_scalars(value):
    if isinstance(value, tuple | list):
        return tuple(map(as_numpy_scalars, value))
    return numpy.array(value)[()] if type(value) in (bool, int, float) else value


@pytest.mark.cpu_only("keywords are read before a device is chosen")
@for_each(DEFINED)
def test_numpy_scalars_are_taken_and_wrong_keywords_are_named(binding, case):
    keywords = case.make(SMALL, "float32")
    scalars = {name: as_numpy_scalars(value) for name, value in keywords.items()}
    assert_same(forward(binding, case, scalars), forward(binding, case, keywords))
    mistyped = {Kind.INT: 2.7, Kind.INTS: (2.7,), Kind.FLOAT: "1", Kind.BOOL: "no", Kind.ENUM: 1}
    wrong = {arg.name: mistyped[arg.kind] for arg in OPS[case.op].args if arg.kind in mistyped}
    for name, value in {"misspelt": 1, **wrong}.items():
        with pytest.raises(TypeError, match=f"^{case.op}.*{name}"):
            forward(binding, case, keywords | {name: value})


@for_each((case for case in DEFINED if OPS[case.op].inputs), repeats_calls=True)
def test_out_may_overlap_any_input(binding, case):
    for arrays, run in directions(binding, case, case.make(SMALL, "float32")):
        results = run(arrays)
        places = itertools.product(arrays, range(len(results)), (0, 8, -8), ("write", "add"))
        for name, index, shift, req in places:
            source, target = overlapping(arrays[name], results[index], shift)
            out = [numpy.ones_like(result) for result in results]
            out[index] = target
            before = [array.copy() for array in out]
            run(arrays | {name: source}, out=tuple(out), req=req)
            assert_delivered(req, out, before, results)


@ON_THE_CPUS_ISAS
@for_each(DEFINED)
def test_every_width_around_a_vector(request, isa, case):
    """Each width ends a row with another partial vector, which is what guard pages watch."""
    widths = [*range(1, 10), 15, 16, 17, 31, 33, 65]
    pairs = [*itertools.product(widths, FLOATS)]
    for width, dtype in pairs if request.config.getoption("guard_pages") else pairs[::4]:
        keywords = case.make((1 + width % 3, width), dtype)
        assert_right(case, keywords, everything(pkg.bind(), case, keywords))


def computes(case):
    """Whether it does arithmetic, and so has other kernels for other floats."""
    return case.result_dtype is not same_dtype or not case.exact


@ON_THE_CPUS_ISAS
@pytest.mark.parametrize(
    ("case", "dtype"),
    [(case, "float32") for case in DEFINED]
    + [(case, dtype) for case in DEFINED if computes(case) for dtype in ("float64", "float16")],
    ids=str,
)
def test_results_match_across_threads_bindings_and_instruction_sets(case, dtype):
    keywords, previous, by_isa = case.make(case.large, dtype), _config.get_isa(), []
    try:
        for name in _config.available_isas():
            _config.set_isa(name)
            runs = []
            for threads, binding in enumerate(pkg.ffi.BINDING_NAMES, 1):
                pkg.set_num_threads(threads)
                runs.append(everything(pkg.bind(binding), case, keywords))
                assert_same(runs[-1], runs[0])
            by_isa.append(runs[0])
            (assert_same if case.exact else assert_close)(by_isa[-1], by_isa[0])
    finally:
        _config.set_isa(previous)


@ON_THE_CPUS_ISAS
@for_each(case for case in DEFINED if case.large == Case._field_defaults["large"])
def test_results_of_25_megabytes(request, isa, case):
    if not request.config.getoption("guard_pages"):
        pytest.skip("slow, and for --guard-pages")
    keywords = case.make((6301, 1003), "float32")
    results = forward(pkg.bind(), case, keywords)
    # Only memory that is already mapped is streamed to.
    out = tuple(numpy.full_like(result, 9) for result in results)
    assert_same(forward(pkg.bind(), case, keywords | {"out": out}), results)
