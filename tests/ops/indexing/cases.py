import math

import numpy

from tests.ops.case import Case, nameless, values

# ---- One-hot


def one_hot(shape, dtype):
    return {"data": values(shape[:1], dtype), "depth": sum(shape[1:]), "dtype": dtype}


def draw_one_hot(rng, dtype):
    depth = rng.size(80)
    data = rng.integers(-1, depth + 1, rng.shape(room=max(rng.room // depth, 1)))
    on_and_off = {"on_value": rng.randrange(3), "off_value": rng.randrange(2)}
    return {"data": data, "depth": depth, **on_and_off, "dtype": dtype}


def compared(data, depth, dtype, on_value=1, off_value=0):
    is_on = data.astype(float).astype(int)[..., None] == numpy.arange(depth)
    return numpy.where(is_on, on_value, off_value)


# ---- Gather and scatter


def shuffled_rows(shape):
    return numpy.random.default_rng(1).permutation(shape[0])[None] if shape else numpy.zeros(0, int)


def gather_rows(shape, dtype):
    return {"data": values(shape, dtype), "indices": shuffled_rows(shape) // 2}


def gather_elements(shape, dtype):
    return {"data": values(shape, dtype), "indices": numpy.indices(shape)[:, ::-1].copy()}


def scatter_rows(shape, dtype):
    wider = (shape[0] + 2, shape[1]) if shape else ()
    return {"data": values(shape, dtype), "indices": shuffled_rows(shape), "shape": wider}


def draw_indices(rng, whole):
    axes = rng.randint(0, len(whole))
    places = rng.shape(rng.randrange(3), max(rng.room // math.prod(whole[axes:]), 1))
    sizes = numpy.array(whole[:axes], int).reshape(axes, *[1] * len(places))
    return rng.integers(-sizes, sizes, (axes, *places))


def draw_gather(rng, dtype):
    whole = rng.shape()
    return {"data": rng.values(whole, dtype), "indices": draw_indices(rng, whole)}


def draw_scatter(rng, dtype):
    whole = rng.shape()
    indices = draw_indices(rng, whole)
    data = rng.values(indices.shape[1:] + whole[len(indices) :], dtype)
    return {"data": data, "indices": indices, "shape": whole}


def as_index(indices):
    """For an array with a new first axis, so that no coordinates at all still select places."""
    return numpy.zeros(indices.shape[1:], int), *indices.astype(int)


def gathered(data, indices):
    return data[None][as_index(indices)]


def scattered(data, indices, shape, fill_value=0):
    result = numpy.full((1, *shape), fill_value, data.dtype)
    result[as_index(indices)] = data
    return result[0]


# ---- Along one axis


def positions(shape, length):
    """Of every sign, with duplicates."""
    return numpy.random.default_rng(2).integers(-length, max(length, 1), shape)


def take(shape, dtype):
    if not shape:
        return {"a": values(shape, dtype), "indices": numpy.array(0)}
    return {"a": values(shape, dtype), "indices": positions(shape[1], shape[1]), "axis": 1}


def draw_take(rng, dtype):
    a = rng.values(rng.shape(least_ndim=1), dtype)
    axis = None if rng.one_in(5) else rng.randrange(-a.ndim, a.ndim)
    length = a.size if axis is None else a.shape[axis]
    places = rng.shape(rng.randrange(3), rng.room * length // a.size)
    return {"a": a, "indices": rng.integers(-length, length, places), "axis": axis}


def embedding(shape, dtype):
    if not shape:
        return {"data": numpy.array(-1), "weight": values((3, 2), dtype)}
    return {"data": positions((2, shape[0]), shape[0]), "weight": values(shape, dtype)}


def draw_embedding(rng, dtype):
    rows, width = shape = rng.shape(2)
    data = rng.integers(-rows, rows, rng.shape(rng.randrange(3), rng.room // width))
    sizes = {"input_dim": rows, "output_dim": width, "dtype": dtype} if rng.one_in(2) else {}
    return {"data": data, "weight": rng.values(shape, dtype), **sizes}


def pick(shape, dtype):
    rows, width = shape
    return {"data": values((rows + 1, width), dtype), "index": positions(width, rows), "axis": 0}


def draw_pick(rng, dtype):
    data, mode = rng.values(rng.shape(least_ndim=1), dtype), rng.pick("raise", "clip", "wrap")
    axis = rng.randrange(-data.ndim, data.ndim)
    reach = data.shape[axis] * (1 if mode == "raise" else 3)
    index = rng.integers(-reach, reach, data.sum(axis, keepdims=rng.one_in(2)).shape)
    return {"data": data, "index": index, "axis": axis, "mode": mode, "keepdims": rng.one_in(2)}


def picked(data, index, axis=-1, mode="raise", keepdims=False):
    length = data.shape[axis]
    index = index.clip(0, length - 1) if mode == "clip" else index % length
    index = index if index.ndim == data.ndim else numpy.expand_dims(index, axis)
    result = numpy.take_along_axis(data, numpy.asarray(index), axis)
    return result if keepdims else result.squeeze(axis)


def topk(shape, dtype):
    if not shape:
        return {"data": values(shape, dtype), "axis": None, "ret_typ": "both"}
    return {"data": values(shape, dtype), "k": min(shape[1], 3), "ret_typ": "both"}


def draw_topk(rng, dtype):
    data = rng.values(rng.shape(least_ndim=1), dtype)
    axis = None if rng.one_in(5) else rng.randrange(-data.ndim, data.ndim)
    length = data.size if axis is None else data.shape[axis]
    return {
        "data": data,
        "axis": axis,
        "k": rng.pick(0, rng.size(length), rng.size(length**0.5)),
        "ret_typ": rng.pick("indices", "value", "both", "mask"),
        "is_ascend": rng.one_in(2),
    }


def topk_dtype(keywords):
    return "int64" if keywords["ret_typ"] == "indices" else keywords["data"].dtype.name


def best(data, axis=-1, k=1, ret_typ="indices", is_ascend=False):
    lines = data.ravel() if axis is None else numpy.moveaxis(data, axis, -1)
    keys = lines.astype(float) if "float" in lines.dtype.name else lines
    if is_ascend:
        order = keys.argsort(kind="stable")
    else:  # from the end, so that ties keep their order
        order = keys.shape[-1] - 1 - keys[..., ::-1].argsort(kind="stable")[..., ::-1]
    order, mask = order[..., : k if k > 0 else None], numpy.zeros_like(lines)
    numpy.put_along_axis(mask, order, 1, -1)
    found = (numpy.take_along_axis(lines, order, -1), order, mask)
    chosen, order, mask = (numpy.moveaxis(array, -1, axis or 0) for array in found)
    results = {"indices": order, "value": chosen, "both": (chosen, order)}
    return results.get(ret_typ, mask.reshape(data.shape))


# ---- Sequences


def sequences(shape, dtype):
    lengths = numpy.random.default_rng(3).integers(0, shape[0] + 1, shape[1])
    return {"data": values(shape, dtype), "sequence_length": lengths, "value": 1}


def draw_sequences(rng, dtype):
    data, axis = rng.values(rng.shape(least_ndim=2), dtype), rng.randrange(2)
    lengths = rng.integers(0, data.shape[axis] + 1, data.shape[1 - axis])
    given = {} if rng.one_in(8) else {"sequence_length": lengths}
    return {"data": data, **given, "value": rng.randrange(2), "axis": axis}


def masked(data, sequence_length=None, value=0, axis=0):
    result = data.copy()
    for number, length in enumerate(() if sequence_length is None else sequence_length):
        result.swapaxes(0, axis)[length:, number] = value
    return result


# ---- Sparse to dense


def row_sparse(shape, dtype):
    rows, width = shape
    arrays = {"data": values(shape, dtype), "indices": 2 * numpy.arange(rows)}
    return {**arrays, "shape": (2 * rows, width), "fill_value": 1}


def draw_row_sparse(rng, dtype):
    shape = rng.shape(least_ndim=1)
    indices = numpy.flatnonzero(rng.integers(0, rng.pick(2, 9), shape[0]))
    arrays = {"data": rng.values((len(indices), *shape[1:]), dtype), "indices": indices}
    return {**arrays, "shape": shape, "fill_value": rng.randrange(2)}


def from_row_sparse(indices, **rest):
    return scattered(indices=indices[None], **rest)


def csr_of(stored, dtype, fill_value=1):
    rows, columns = numpy.nonzero(stored)
    indptr = numpy.searchsorted(rows, numpy.arange(len(stored) + 1))
    arrays = {"data": values(len(rows), dtype), "indices": columns.copy(), "indptr": indptr}
    return {**arrays, "shape": stored.shape, "fill_value": fill_value}


def csr(shape, dtype):
    return csr_of(values(shape, bool), dtype)


def draw_csr(rng, dtype):
    return csr_of(rng.integers(0, rng.pick(4, 50), rng.shape(2)) == 0, dtype, rng.randrange(2))


def from_csr(data, indices, indptr, shape, fill_value):
    rows = numpy.repeat(numpy.arange(shape[0]), numpy.diff(indptr).astype(int))
    return scattered(data, numpy.stack([rows, indices]), shape, fill_value)


CASES = [
    Case("one_hot", one_hot, compared, draw=draw_one_hot),
    Case("gather_nd", gather_rows, gathered, draw=draw_gather),
    Case("gather_nd", gather_elements, gathered, "of elements", takes_0d=False),
    Case("scatter_nd", scatter_rows, scattered, draw=draw_scatter),
    nameless("_take", take, numpy.take, draw=draw_take),
    Case(
        "embedding",
        embedding,
        lambda data, weight, **sizes: weight[data],
        result_dtype=lambda keywords: keywords["weight"].dtype.name,
        draw=draw_embedding,
    ),
    Case("pick", pick, picked, draw=draw_pick, takes_0d=False),
    Case("topk", topk, best, result_dtype=topk_dtype, draw=draw_topk, slow_on_gpu=True),
    Case("sequence_mask", sequences, masked, draw=draw_sequences, takes_0d=False),
    Case("_csr_to_dense", csr, from_csr, draw=draw_csr, takes_0d=False),
    Case("_row_sparse_to_dense", row_sparse, from_row_sparse, draw=draw_row_sparse, takes_0d=False),
]
