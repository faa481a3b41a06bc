// The operators whose results are views: splits, which can also give copies, and reshapes.
#define NO_IMPORT_ARRAY
#include "results.h"
#include "run.h"

namespace twinops {
namespace {

PyObject *make_views(PyArrayObject *whole, const int64_t *bounds) {
  const int ndim = PyArray_NDIM(whole), axis = static_cast<int>(bounds[0]);
  npy_intp shape[TW_MAX_NDIM];
  std::memcpy(shape, PyArray_DIMS(whole), sizeof *shape * static_cast<size_t>(ndim));
  return make_list(bounds[1], [&](int64_t i) {
    shape[axis] = bounds[3 + 2 * i];
    char *data =
        PyArray_BYTES(whole) + (shape[axis] ? bounds[2 + 2 * i] * PyArray_STRIDE(whole, axis) : 0);
    Py_INCREF(PyArray_DESCR(whole));
    PyObject *view = PyArray_NewFromDescr(&PyArray_Type, PyArray_DESCR(whole), ndim, shape,
                                          PyArray_STRIDES(whole), data,
                                          PyArray_FLAGS(whole) & NPY_ARRAY_WRITEABLE, nullptr);
    if (view &&
        PyArray_SetBaseObject(reinterpret_cast<PyArrayObject *>(view), Py_NewRef(whole)) < 0)
      Py_CLEAR(view);
    return view;
  });
}

}  // namespace

PyObject *reshape(Frame &frame) {
  if (!frame.whole || !read_tensor(frame.whole, 0, frame.inputs, frame.arena)) return nullptr;
  tw_spec spec;
  int64_t count;
  const tw_status status =
      tw_infer(frame.descriptor.op, frame.c_params(), frame.inputs, 1, &spec, 1, &count, nullptr);
  if (status != TW_OK) return fail(frame, status);
  if (!PyArray_CheckExact(frame.whole)) {
    return PyObject_CallMethod(frame.whole, "reshape", "(N)",
                               PyArray_IntTupleFromIntp(spec.ndim, as_dims(spec.shape)));
  }
  PyArray_Dims shape = {const_cast<npy_intp *>(as_dims(spec.shape)), spec.ndim};
  return PyArray_Newshape(as_ndarray(frame.whole), &shape, NPY_CORDER);
}

PyObject *split_into_views(Frame &frame) {
  auto *whole = reinterpret_cast<PyArrayObject *>(frame.whole);
  const bool on_host = PyArray_CheckExact(frame.whole);
  const int64_t *shape = on_host ? reinterpret_cast<const int64_t *>(PyArray_DIMS(whole))
                                 : layout_of(frame.whole).shape();
  const int ndim = on_host ? PyArray_NDIM(whole) : layout_of(frame.whole).ndim;
  int64_t few[2 + 2 * 64], *bounds = few, capacity = sizeof few / sizeof *few;
  for (;;) {
    const tw_status status =
        tw_bounds(frame.descriptor.op, frame.c_params(), shape, ndim, bounds, capacity);
    if (status != TW_OK) return fail(frame, status);
    const int64_t needed = 2 + 2 * bounds[1];
    if (needed <= capacity) break;
    if (!(bounds = frame.arena.take<int64_t>(capacity = needed)))
      return raise_no_memory(frame, "the list of pieces");
  }
  const auto on_gpu = [&](int64_t i) {
    return new_device_view(frame.whole, static_cast<int>(bounds[0]), bounds[2 + 2 * i],
                           bounds[3 + 2 * i]);
  };
  PyObject *views = on_host ? make_views(whole, bounds) : make_list(bounds[1], on_gpu);
  return views ? views : raise_no_memory(frame, "the list of pieces");
}

PyObject *split_into_copies(Frame &frame) {
  constexpr int64_t kFew = 8, kMost = 4096;  // a spec is large
  const Descriptor &d = frame.descriptor;
  if (!PyArray_CheckExact(frame.whole) || !read_tensor(frame.whole, 0, frame.inputs, frame.arena))
    return nullptr;
  tw_spec few[kFew], *specs = few;
  int64_t count;
  const auto infer = [&](int64_t capacity) {
    return tw_infer(d.op, frame.params, frame.inputs, 1, specs, capacity, &count, nullptr) == TW_OK;
  };
  if (!infer(kFew) || count > kMost) return nullptr;
  if (count > kFew && !((specs = frame.arena.take<tw_spec>(count)) && infer(count))) return nullptr;
  if (!(frame.outputs = frame.arena.take<tw_tensor>(count))) return nullptr;
  Owned pieces(make_list(count, [&](int64_t i) {
    PyObject *piece = new_host_array(specs[i]);
    if (piece) {
      frame.outputs[i] = tw_cpu_tensor(PyArray_DATA(as_ndarray(piece)), specs[i].dtype,
                                       specs[i].ndim, specs[i].shape);
    }
    return piece;
  }));
  if (!pieces) return leave_error_to_slow_path();
  frame.output_count = count;
  return run_into(frame, std::move(pieces));
}

}  // namespace twinops
