"""`pkg.torch`: right gradients, or a clear error."""

import gc
import inspect
import pickle
import re
import runpy
import weakref

import numpy
import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import pkg
import pkg.torch as ops
from pkg import np, npx, profiler
from pkg._library.table import OPS
from tests.helpers import ROOT, run_python
from tests.ops.case import Draw, all_cases, arrays_in
from tests.ops.harness import as_list
from tests.package.test_docs import examples

NAMES = sorted(op.name for op in OPS.values() if op.module == "npx" and op.backward)
CASES = [case for case in all_cases() if case.op in NAMES]
each_case = pytest.mark.parametrize("case", CASES, ids=str)
LSTM = {"mode": "lstm", "state_size": 3, "num_layers": 1}
pytestmark = pytest.mark.usefixtures("one_torch_thread")


def leaf(*shape, dtype=torch.float64):
    numbers = numpy.random.default_rng(shape).normal(size=shape)
    return torch.tensor(numbers, dtype=dtype, requires_grad=True)


def lstm_inputs():
    return leaf(4, 2, 2), leaf(4 * 3 * (2 + 3 + 2))


def differentiable(case, keywords):
    return [name for name in OPS[OPS[case.op].backward].outputs if name in arrays_in(keywords)]


def as_tensors(case, keywords, dtype=None):
    tensors = {name: torch.tensor(array) for name, array in arrays_in(keywords).items()}
    for name in differentiable(case, keywords):
        tensors[name] = tensors[name].to(dtype).requires_grad_()
    return tensors


def first_result(case, keywords):
    return as_list(getattr(ops, case.op)(**keywords))[0]


def gradcheck(case, keywords, names, **options):
    def function(*tensors):
        results = getattr(ops, case.op)(**keywords | dict(zip(names, tensors, strict=True)))
        return tuple(result.nan_to_num(neginf=0) for result in as_list(results))  # of a masked log

    tensors = as_tensors(case, keywords)
    if case.result_dtype(keywords) != "float64":
        options["eps"] = 2**-6  # a step that the result's rounding does not swallow
    assert torch.autograd.gradcheck(function, [tensors[name] for name in names], **options)


# ---- Every operator


def test_the_functions_are_those_of_npx():
    assert dir(ops) == NAMES == sorted({case.op for case in CASES})
    for name in NAMES:
        ours, theirs = getattr(ops, name), getattr(npx, name)
        assert inspect.signature(ours) == inspect.signature(theirs)
        assert (ours.__name__, ours.__doc__) == (name, theirs.__doc__)
        assert pickle.loads(pickle.dumps(ours)) is ours


@each_case
def test_gradcheck(case):
    keywords = case.make((3, 4), "float64")
    names = differentiable(case, keywords)
    gradcheck(case, keywords, names, fast_mode=case.op == "rnn")
    with npx.train_mode():
        gradcheck(case, keywords, names, fast_mode=case.op == "rnn")
    for name in names:  # the others stay NumPy arrays
        gradcheck(case, keywords, [name], fast_mode=True)


@pytest.mark.parametrize("case", [case for case in CASES if case.draw], ids=str)
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
def test_drawn_calls_equal_vjp(case, dtype):
    for seed in range(25):
        keywords = case.draw(Draw(seed, 60), dtype)
        tensors = {name: torch.tensor(array) for name, array in arrays_in(keywords).items()}
        expected, back = npx.vjp(getattr(npx, case.op), **keywords)
        names = [n for n in differentiable(case, keywords) if tensors[n].is_floating_point()]
        leaves = [tensors[name].requires_grad_() for name in names]
        with npx.train_mode():
            results = as_list(getattr(ops, case.op)(**keywords | tensors))
        for result, array in zip(results, as_list(expected), strict=True):
            numpy.testing.assert_array_equal(result.detach().numpy(), array, strict=True)
        if leaves and results[0].is_floating_point():
            results = [result for result in results if result.requires_grad]  # not topk's indices
            gradients = torch.autograd.grad(results, leaves, results)
            for name, gradient in zip(names, gradients, strict=True):
                wanted = back(expected)[name].astype(keywords[name].dtype)
                numpy.testing.assert_array_equal(gradient.numpy(), wanted, strict=True)


@each_case
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_strided_halves(case, dtype):
    keywords = case.make((3, 4), "float32")
    halves = as_tensors(case, keywords, dtype)
    names = differentiable(case, keywords)
    wide = halves | {name: halves[name].detach().double().requires_grad_() for name in names}
    strided = {name: torch.stack([half, half], -1)[..., 0] for name, half in halves.items()}
    result, expected = (first_result(case, keywords | given) for given in (strided, wide))
    assert result.dtype == getattr(torch, keywords.get("dtype", ""), dtype)
    torch.testing.assert_close(result.double(), expected.double(), atol=0.05, rtol=0.05)
    for each in (result, expected):
        each.square().sum().backward()
    for name in names:
        torch.testing.assert_close(halves[name].grad.double(), wide[name].grad, atol=0.3, rtol=0.05)


@each_case
def test_an_edit_before_backward_is_harmless_or_refused(case):
    keywords = case.make((3, 4), "float64")
    names = differentiable(case, keywords)
    for edited in [*arrays_in(keywords), "result"]:
        tensors = as_tensors(case, keywords)
        result = first_result(case, keywords | tensors)
        head, leaves = leaf(*result.shape).detach(), [tensors[name] for name in names]
        expected = torch.autograd.grad(result, leaves, head, retain_graph=True)
        tensors.get(edited, result).detach().zero_()
        try:
            torch.testing.assert_close(torch.autograd.grad(result, leaves, head), expected)
        except RuntimeError as error:
            assert "modified by an inplace operation" in str(error)


@each_case
def test_a_dropped_graph_needs_no_collector(case):
    keywords = case.make((3, 4), "float64")
    tensors = as_tensors(case, keywords)
    gc.disable()
    try:
        result = first_result(case, keywords | tensors)
        references = [*map(weakref.ref, [result, result.grad_fn, *tensors.values()])]
        del result, tensors
        assert not any(reference() is not None for reference in references)
    finally:
        gc.enable()


# ---- Running statistics


@pytest.mark.parametrize("kind", [torch.tensor, numpy.array])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_training_updates_tensors_and_arrays(kind, mode):
    x, gamma, beta = leaf(6, 2), leaf(2), leaf(2)
    mean, variance = kind([0.0, 0.0]), kind([1.0, 1.0])
    with npx.train_mode(), mode():
        y = sum(ops.batch_norm(x, gamma, beta, mean, variance, momentum=0.5) for _ in range(2))
    numpy.testing.assert_allclose(mean, 0.75 * x.detach().mean(0), rtol=1e-6)
    numpy.testing.assert_allclose(variance, 0.25 + 0.75 * x.detach().var(0, False), rtol=1e-6)
    if y.requires_grad:  # the second update does not spoil the first call's gradient
        y.sum().backward()
        assert beta.grad.tolist() == [12, 12]


def test_npx_updates_a_tensor_and_tells_autograd(npx):
    x, mean, variance = numpy.array([[1.0], [3.0]]), torch.zeros(1), torch.ones(1)
    y = leaf(1) * mean
    with npx.train_mode():
        npx.batch_norm(x, [1], [0], mean, variance, momentum=0)
    assert mean.tolist() == [2]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_statistics_that_would_go_wrong_are_refused():
    arrays = leaf(6, 2), leaf(2), leaf(2), torch.zeros(2)
    with pytest.raises(ValueError, match="batch_norm: running_var has no gradient"):
        ops.batch_norm(*arrays, leaf(2))
    with npx.train_mode():
        with pytest.raises(TypeError, match="batch_norm: running_var"):
            ops.batch_norm(*arrays, [1.0, 1.0])
        y = checkpoint(lambda: ops.batch_norm(*arrays, torch.ones(2)), use_reentrant=False)
    with pytest.raises(RuntimeError, match="batch_norm: a checkpoint"):
        y.sum().backward()


# ---- Autograd


@pytest.mark.parametrize("used", range(3))
def test_unused_results(used):
    def function(x, parameters):
        return ops.rnn(x, parameters, **LSTM, state_outputs=True)[used]

    assert torch.autograd.gradcheck(function, lstm_inputs(), fast_mode=True)


def test_only_needed_gradients_are_computed(monkeypatch):
    run, outs = ops._call.run, []
    y = ops.fully_connected(leaf(2, 3).detach(), leaf(4, 3), leaf(4).detach())
    monkeypatch.setattr(ops._call, "run", lambda op, v: outs.append(v["out"]) or run(op, v))
    y.sum().backward()
    assert [item is not None for item in outs[0]] == [False, True, False]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_nothing_is_recorded_without_gradients(mode):
    x, parameters = lstm_inputs()
    parameters = torch.nn.Parameter(parameters)
    profiler.dumps(reset=True)
    with mode(), profiler.profile():
        y = ops.rnn(x, parameters, **LSTM)
    calls = profiler.dumps(reset=True)
    assert "record" not in calls and "rnn" in calls.lower()
    assert type(y) is torch.Tensor and not y.requires_grad
    torch.testing.assert_close(y, ops.rnn(x, parameters, **LSTM))


def test_backward_repeats_only_with_a_retained_graph():
    x, parameters = lstm_inputs()
    loss = ops.rnn(x, parameters, **LSTM).sum()
    loss.backward(retain_graph=True)
    once = parameters.grad.clone()
    loss.backward()
    assert torch.equal(parameters.grad, 2 * once)
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


def test_a_gradient_penalty_is_refused():
    x, parameters = lstm_inputs()
    loss = ops.rnn(x, parameters, **LSTM).sum()
    [slope] = torch.autograd.grad(loss, x, create_graph=True)
    assert torch.equal(slope, torch.autograd.grad(loss, x, retain_graph=True)[0])
    with pytest.raises(NotImplementedError, match="rnn: .* no second derivatives"):
        torch.autograd.grad(loss + slope.square().sum(), parameters)


def test_an_input_whose_values_are_not_needed_is_not_kept():
    x = leaf(1, 1, 4)
    hidden = x * 2
    storage = weakref.ref(hidden.untyped_storage())
    y = ops.pooling(hidden, 2, 2).relu_()
    del hidden
    assert storage() is None
    expected = torch.autograd.grad(torch.max_pool1d(x * 2, 2).relu().sum(), x)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x), expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_other_transforms_are_refused():
    x = leaf(3).detach()
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward mode"):
        ops.copy(forward_ad.make_dual(x, x))
    with pytest.raises(RuntimeError, match="functorch"):
        torch.func.grad(lambda x: ops.copy(x).sum())(x)
    with pytest.raises(ValueError, match="no dense memory"):
        torch.func.vmap(ops.copy)(x)
    with pytest.raises(RuntimeError, match="copy: a trace"):
        torch.jit.trace(lambda x: ops.copy(x), x)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
def test_compile():
    def loss(x, parameters):
        return ops.rnn(x * 2, parameters, **LSTM).sum()

    inputs = lstm_inputs()
    gradients = torch.autograd.grad(torch.compile(loss, backend="eager")(*inputs), inputs)
    torch.testing.assert_close(gradients, torch.autograd.grad(loss(*inputs), inputs))


# ---- Dropout


def test_dropout_follows_the_mode_of_the_forward_run():
    x = torch.ones(200, requires_grad=True)
    y = ops.dropout(x)
    with npx.train_mode():
        assert torch.equal(y, x) and torch.equal(torch.autograd.grad(y.sum(), x)[0], x)
        np.random.seed(1)
        expected = [npx.dropout(numpy.ones(200, "f4")) for _ in range(3)]
        np.random.seed(1)
        results = [ops.dropout(x), ops.dropout(x.detach()), ops.dropout(x)]
    numpy.testing.assert_array_equal(torch.stack(results).detach(), expected)
    for y in results[::2]:
        assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)


def test_rnn_keeps_its_place_in_the_stream():
    def function(x, parameters):
        np.random.seed(2)
        with npx.train_mode():
            return ops.rnn(x, parameters, mode="rnn_tanh", state_size=2, num_layers=2, p=0.5)

    assert torch.autograd.gradcheck(function, (leaf(4, 2, 2), leaf(24)))


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_has_the_same_mask_or_raises(reentrant):
    def block(x, seeded):
        with npx.train_mode():
            return ops.dropout(x, seed=torch.randint(2**62, ()) if seeded else None).square()

    x = torch.ones(200, requires_grad=True)
    y = checkpoint(block, x, True, use_reentrant=reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, 2 * y)
    unseeded = checkpoint(block, x, False, use_reentrant=reentrant)
    with npx.train_mode():
        outside = checkpoint(lambda x: ops.dropout(x, seed=1).square(), x, use_reentrant=reentrant)
    for y in (unseeded, outside):
        with pytest.raises(RuntimeError, match="dropout: a checkpoint"):
            y.sum().backward()


# ---- Arguments


def test_arrays_and_lists_may_be_edited_afterwards():
    weight, x, bias = leaf(2, 3, dtype=torch.float32), numpy.ones((1, 3), ">f4"), [1.0, 2.0]
    y = ops.fully_connected(x, weight, bias)
    x[:] = 5
    y.sum().backward()
    assert y.dtype == torch.float32 and torch.equal(weight.grad, torch.ones(2, 3))

    data, indices, kernel = leaf(1, 1, 4), [[0]], [2]
    y = ops.pooling(ops.gather_nd(data, indices), kernel, 2, pool_type="avg")
    indices[0][0], kernel[0] = 9, 1
    y.sum().backward()
    assert (data.grad == 0.5).all()
    assert torch.equal(ops.copy([1.5]), torch.tensor([1.5]))


def test_mixed_dtypes():
    x, weight, bias = leaf(2, 3), leaf(4, 3, dtype=torch.float32), leaf(4, dtype=torch.bfloat16)
    ops.fully_connected(x, weight, bias).sum().backward()
    torch.testing.assert_close(x.grad, weight.double().sum(0).expand(2, 3), atol=1e-6, rtol=0)
    torch.testing.assert_close(bias.grad, torch.full_like(bias, 2))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.int8, torch.bool], ids=str)
def test_pytorchs_dtypes_and_devices(dtype):
    x = leaf(5)
    for place in ({"device": x.device}, {"ctx": x.device}):
        y = ops.copy(x, dtype, **place)
        assert torch.equal(y, x.to(dtype)) and y.requires_grad == dtype.is_floating_point


def test_out():
    x, out = leaf(3), torch.ones(3, dtype=torch.float64)
    for data, target in [(x, out), (out, x)]:
        with pytest.raises(RuntimeError, match="copy: autograd cannot follow"):
            ops.copy(data, out=target)
    with pytest.raises(ValueError, match="needs `out`"):
        ops.copy(x, req="add")
    square = x * x
    with torch.no_grad():
        assert ops.copy(x, out=out, req="add") is out and torch.equal(out, x + 1)
        assert ops.copy(out, out=x) is x and torch.equal(x, out)
        state = torch.zeros(1, 2, 3, dtype=torch.float64)
        y, h, c = ops.rnn(*lstm_inputs(), **LSTM, state_outputs=True, out=[None, state, None])
    assert h is state and torch.equal(y[-1:], state) and type(c) is torch.Tensor
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        square.sum().backward()


def test_errors():
    x = leaf(1, 1, 4)
    with pytest.raises(ValueError, match="dropout: p has no gradient"):
        ops.dropout(x, torch.tensor(0.5, requires_grad=True))
    with pytest.raises(ValueError, match="copy: .*requires grad"):
        ops.copy([x, x])
    with pytest.raises(ValueError, match="^pooling: "):
        ops.pooling(x, (2, 2))
    with pytest.raises(TypeError, match="^rnn: "):
        ops.rnn(None, x, **LSTM)
    for dtype in (torch.complex64, torch.float8_e5m2):
        with pytest.raises((TypeError, ValueError), match="^dropout: "):
            ops.dropout(x.to(dtype))
    with pytest.raises(ValueError, match="pkg.torch"):
        npx.copy(x)


# ---- The package


@pytest.mark.parametrize("name", sorted(set(pkg.ffi.BINDING_NAMES) - {pkg.bind().name}))
def test_other_bindings_and_importing_at_first_use(name):
    script = """
        import sys, pkg
        from pkg import *
        assert "torch" not in sys.modules
        layer = pkg.torch.fully_connected
        import torch
        torch.set_num_threads(1)
        x, weight = torch.ones(2, 3), torch.ones(4, 3, requires_grad=True)
        y = pkg.torch.dropout(layer(x, weight), mode="always")
        y.sum().backward()
        assert torch.equal(weight.grad, y.detach().T @ x / 3)
    """
    run_python(script, TWINOPS_FFI=name)


def test_without_pytorch_the_error_says_what_to_install():
    script = "import sys; sys.modules['torch'] = None; import pkg.torch"
    assert "pip install 'twinops[torch]'" in run_python(script, check=False).stderr


def test_the_manual():
    exec("".join(examples(ROOT / "docs" / "torch.md")), {})


def test_the_example_reaches_pytorchs_loss(capsys):
    runpy.run_path(str(ROOT / "examples" / "torch_gru.py"))
    ours, theirs = numpy.array(re.findall(r"loss (\S+) -> (\S+),", capsys.readouterr().out), float)
    assert ours == pytest.approx(theirs, rel=0.01) and ours[1] < ours[0] / 5
