"""PyTorch's and JAX's CPU arrays, and the real DLPack header."""

import os
import sys
from pathlib import Path

import dask.array
import ml_dtypes
import numpy
import pytest
import torch

import pkg
from tests.helpers import ROOT, assert_identical, random_array, shell

os.environ["JAX_PLATFORMS"] = "cpu"


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.uint8, torch.int64, torch.float16, torch.bfloat16, torch.float64]
)
def test_torch_in_and_out_without_a_copy(np, npx, dtype):
    x = torch.arange(24).reshape(4, 6).to(dtype)[1:, ::2].T
    assert np.split(x, 1)[0].ctypes.data == npx.asnumpy(x).ctypes.data == x.data_ptr()
    assert npx.copy(x, "float32").tolist() == x.float().tolist()
    out = torch.zeros(3, 6, dtype=dtype)
    view = out[:, 1::2]
    with pkg.profiler.profile():
        assert npx.copy(x, out=view) is view
    assert "workspace" not in pkg.profiler.dumps(reset=True)
    assert torch.equal(view, x)
    assert not out[:, ::2].any()


@pytest.mark.parametrize("dtype", ["float32", "int32", "bfloat16"])
def test_jax_in_without_a_copy_and_never_out(np, npx, dtype):
    import jax.numpy as jnp

    x = jnp.arange(6).astype(dtype)
    assert np.split(x, 2)[0].ctypes.data == x.unsafe_buffer_pointer()
    assert npx.copy(x).dtype == x.dtype
    with pytest.raises(ValueError, match="read-only"):
        np.zeros(6, out=x)
    assert npx.copy(x, "int8").tolist() == list(range(6))


def test_bfloat16_is_computed_in_float32(npx):
    x, weight = (
        torch.from_numpy(random_array(shape)).bfloat16() for shape in [(2, 3, 40, 40), (5, 4800)]
    )
    rnn = torch.from_numpy(random_array(4 * 8 * (40 + 8 + 2)) / 4).bfloat16()
    for call in [
        lambda x, weight, rnn: npx.pooling(x, pool_type="avg", global_pool=True),
        lambda x, weight, rnn: npx.fully_connected(x, weight),
        lambda x, weight, rnn: npx.rnn(x[0], rnn, mode="lstm", state_size=8, num_layers=1),
    ]:
        result = call(x, weight, rnn)
        assert result.dtype == ml_dtypes.bfloat16
        expected = call(x.float(), weight.float(), rnn.float())
        numpy.testing.assert_allclose(result.astype("float32"), expected, 2**-8, 1e-4)


def test_results_go_back_without_a_copy(np):
    x = np.arange(3)
    assert torch.from_dlpack(x).data_ptr() == x.ctypes.data
    assert_identical(np.array(torch.arange(3)), x)


def test_tw_tensor_is_the_dltensor_of_torchs_header():
    include = Path(torch.__file__).parent / "include"
    check = Path(__file__).with_name("dlpack_layout.cpp")
    shell(f"c++ -std=c++17 -fsyntax-only -I{include} -I{ROOT}/csrc/include {check}")


def test_dask_blocks_equal_one_process():
    output = shell(f"{sys.executable} {ROOT}/examples/dask_blocks.py", PYTHONPATH=str(ROOT))
    assert output == "equal to one process: True\n"


def test_plans_travel_to_dasks_worker_processes():
    x, weight = random_array((8, 5)), random_array((3, 5))
    plans = [
        bound.npx.prepare(bound.npx.fully_connected, weight=weight)
        for bound in map(pkg.bind, pkg.ffi.BINDING_NAMES)
    ]
    blocks = dask.array.from_array(x, chunks=(4, 5))
    products = [blocks.map_blocks(plan, chunks=(4, 3), meta=x[:0]) for plan in plans]
    for product in dask.compute(*products, scheduler="processes", num_workers=2):
        numpy.testing.assert_allclose(product, x @ weight.T, atol=1e-5)


def test_programs_travel_to_dasks_worker_processes():
    x, weight = random_array((8, 5)), random_array((5, 3))
    program = pkg.npx.compile(lambda block: numpy.tanh(block @ weight), x[:4])
    blocks = dask.array.from_array(x, chunks=(4, 5)).map_blocks(program, chunks=(4, 3), meta=x[:0])
    result = blocks.compute(scheduler="processes", num_workers=2)
    numpy.testing.assert_allclose(result, numpy.tanh(x @ weight), atol=1e-5)


def test_a_program_takes_other_libraries_arrays(binding):
    import jax.numpy

    x = random_array((2, 3))
    program, out = binding.npx.compile(lambda a, b: a - 2 * b, x, x), torch.zeros(3, 2).T
    assert_identical(program(torch.from_numpy(x), jax.numpy.asarray(x)), -x)
    version = out._version
    assert program(torch.from_numpy(x.T.copy()).T, x, out=out) is out
    assert_identical(out.numpy(), -x)
    assert out._version > version
