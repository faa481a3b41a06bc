"""DLPack and __cuda_array_interface__, with stand-ins for other libraries."""

import contextlib
import gc
import sys
from types import SimpleNamespace

import numpy
import pytest

import pkg
from tests.helpers import assert_identical, random_array

X = random_array((3, 4))


def gpu(array):
    return pkg.npx.copy(array, device="cuda")


class Versioned:
    """Says nothing of its stream."""

    def __init__(self, array):
        self.array, self.streams = array, []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None, **options):
        self.streams.append(stream)
        return self.array.__dlpack__(stream=stream, **options)


class Legacy(Versioned):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


class Interface:
    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


@pytest.fixture
def waits(emulator):
    return lambda: emulator.tw_emulator_take_waits().decode().splitlines()


@pytest.mark.parametrize("foreign", [Versioned, Legacy, Interface])
def test_arrays_come_in_without_a_copy(np, npx, foreign):
    x = gpu(X)
    theirs = foreign(x[::-1, 1:])
    assert_identical(npx.dropout(theirs).asnumpy(), X[::-1, 1:])
    assert_identical(npx.asnumpy(theirs), X[::-1, 1:])
    assert np.random.normal(theirs, 0).device == np.ones_like(theirs).device == "cuda:0"
    pieces = np.split(theirs, 3)
    np.ones(None, out=x)
    del x, theirs
    assert pieces[2].asnumpy().tolist() == [[1, 1, 1]]


@pytest.mark.parametrize("foreign", [Versioned, Interface])
def test_out_may_be_theirs(np, foreign):
    x = gpu(X)
    theirs = foreign(x[:, 0])
    assert np.arange(3, out=theirs) is theirs
    assert_identical(x.asnumpy(), numpy.column_stack([numpy.float32([0, 1, 2]), X[:, 1:]]))


def test_read_only_arrays_stay_so(np):
    x = gpu(X)
    read_only = Interface(x, data=(x.__cuda_array_interface__["data"][0], True))
    view = np.array(read_only, copy=False)
    for out in (read_only, view, np.split(view, 1)[0], Versioned(view), Legacy(x)):
        with pytest.raises(ValueError, match="read-only"):
            np.zeros(None, out=out)
    with pytest.raises(BufferError, match="read-only"):
        view.__dlpack__()
    assert_identical(x.asnumpy(), X)


def test_what_cannot_come_in(npx):
    with pytest.raises(TypeError, match="dropout: cannot read data: dtype complex64"):
        npx.dropout(Interface(gpu(X), typestr="<c8"))
    with pytest.raises(ValueError, match="whole number of elements"):
        npx.dropout(Interface(gpu(X), strides=(16, 3)))
    with pytest.raises(ValueError, match="not in the memory of a GPU"):
        npx.dropout(Interface(gpu(X), data=(X.ctypes.data, False)))


def test_export_options():
    x = gpu(X)
    assert x.__dlpack_device__() == (2, 0)
    assert_identical(numpy.from_dlpack(x, device="cpu"), X)
    with pytest.raises(BufferError):
        x.__dlpack__(dl_device=(1, 0), copy=False)
    with pytest.raises(ValueError, match="stream"):
        x.__dlpack__(stream=0)
    interface = x[:, ::2].__cuda_array_interface__
    assert interface.pop("data")[1] is False
    expected = {"shape": (3, 2), "strides": (16, 8), "typestr": "<f4", "stream": 1, "version": 3}
    assert interface == expected


def test_a_producers_stream_is_ordered_before_and_after_ours(npx, waits):
    theirs, silent = Interface(gpu(X), stream=9), Versioned(gpu(X))
    gc.collect()
    waits()
    npx.dropout(theirs)
    assert waits() == ["stream 0 after 9", "stream 9 after 0"]
    npx.dropout(silent)
    assert (silent.streams, waits()) == ([1], ["host after all"])


def test_a_torch_tensor_is_exported_with_its_gpu_current(npx, monkeypatch, waits):
    current = [0]

    class Tensor(Versioned):
        def __dlpack__(self, **options):
            if current[-1] != self.__dlpack_device__()[1]:
                raise BufferError("not on the current GPU")
            return super().__dlpack__(**options)

    @contextlib.contextmanager
    def device_of(tensor):
        current.append(tensor.__dlpack_device__()[1])
        yield
        current.pop()

    cuda = SimpleNamespace(
        device_of=device_of, current_stream=lambda gpu: SimpleNamespace(cuda_stream=8 + gpu)
    )
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, cuda=cuda))
    theirs = Tensor(pkg.npx.copy(X, device="cuda:1"))
    gc.collect()
    waits()
    assert npx.dropout(theirs).device == "cuda:1"
    assert (current, waits()) == ([0], ["stream 9 after 0"])


def test_a_consumers_stream_waits_and_is_waited_for(np, waits, emulator):
    gc.collect()
    before = emulator.tw_emulator_bytes_in_use()
    x = np.empty(2**21, "uint8", device="cuda")
    waits()
    x.__dlpack__(stream=1)
    assert waits() == []
    capsule = x.__dlpack__(stream=9, max_version=(1, 0))
    del x
    assert (waits(), emulator.tw_emulator_bytes_in_use()) == (["stream 9 after 0"], before + 2**21)
    del capsule
    assert (waits(), emulator.tw_emulator_bytes_in_use()) == (["host after all"], before)
