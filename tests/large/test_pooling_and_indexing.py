"""More than 2^31 elements, checked at the far end. Zeros that are only read take no memory."""

import numpy

from pkg import npx

COUNT = 2**31 + 1000


def ending_in(shape, dtype, *values):
    x = numpy.zeros(shape, dtype)
    x.reshape(-1)[-len(values) :] = values
    return x


def test_max_pooling_of_one_long_row():
    x = ending_in((1, 1, COUNT), "float16", 3, 1, 2, 5)
    assert npx.pooling(x, 2, 2)[0, 0, -3:].tolist() == [0, 3, 5]
    y, back = npx.vjp(npx.pooling, x, 8, 8)
    assert y[0, 0, -2:].tolist() == [0, 5]
    assert back(y)["data"][0, 0, -5:].tolist() == [0, 0, 0, 0, 5]


def test_global_pooling_of_one_long_row():
    x = ending_in((1, 1, COUNT), "float16", 3, 1, 5, 2)
    assert npx.pooling(x, pool_type="sum", global_pool=True).item() == 11
    y, back = npx.vjp(npx.pooling, x, global_pool=True)
    assert back(y)["data"][0, 0, -4:].tolist() == [0, 0, 5, 0]


def test_average_pooling_of_many_images():
    x = ending_in((2**15 + 1, 32, 32, 64), "float16", 16)
    y, back = npx.vjp(npx.pooling, x, 4, 4, pool_type="avg", layout="NHWC")
    assert y[-1, -1, -1, -2:].tolist() == [0, 1]
    assert back(y)["data"][-1, -1, -5:, -1].tolist() == [0, *[1 / 16] * 4]


def test_pooling_of_many_wide_pixels():
    x = ending_in((2**15 + 1, 32, 32, 64), "float32", 16)
    assert npx.pooling(x, 4, 4, layout="NHWC")[-1, -1, -1, -2:].tolist() == [0, 16]


def test_one_hot():
    assert npx.one_hot([COUNT - 2], COUNT, dtype="int8")[0, -3:].tolist() == [0, 1, 0]
    rows = npx.one_hot(ending_in(COUNT, "uint8", 1, 0), 1, dtype=bool)
    assert rows[-3:, 0].tolist() == [True, False, True]


def test_gather_and_scatter():
    x = ending_in(COUNT, "uint8", 7, 8)
    assert npx.gather_nd(x, [[COUNT - 2, -1, 0]]).tolist() == [7, 8, 0]
    assert npx.scatter_nd(x[-2:], [[-1, COUNT - 3]], COUNT)[-3:].tolist() == [8, 0, 7]
    indices = ending_in((1, COUNT), "int8", 1, -2)
    assert npx.gather_nd(x[-2:], indices)[-3:].tolist() == [7, 8, 7]


def test_to_dense():
    x = npx.sparse.RowSparse(numpy.int8([5]), numpy.array([COUNT - 2]), (COUNT,))
    assert npx.sparse.to_dense(x, 1)[-3:].tolist() == [1, 5, 1]
