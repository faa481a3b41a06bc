// The hot path: from Python's vectorcall protocol to the C API and back, with no Python frame.
#define NO_IMPORT_ARRAY
#include "results.h"
#include "run.h"
#include "torch_tensor.h"

namespace twinops {
namespace {

void *allocate_on_gpu(Frame &frame, const tw_spec &spec) {
  PyObject *array = new_device_array(spec);
  if (!array) return nullptr;
  frame.results[frame.result_count++] = array;
  return layout_of(array).data;
}

constexpr int64_t kZeroedByHand = 1024;  // bytes; NumPy does the same, after more work

PyObject *new_zeros(const tw_spec &spec) {
  PyArray_Descr *dtype = numpy_dtype(spec.dtype);
  return dtype ? PyArray_Zeros(spec.ndim, as_dims(spec.shape), dtype, 0) : nullptr;
}

void *allocate_result(void *user, int64_t, const tw_spec *spec) {
  Frame &frame = *static_cast<Frame *>(user);
  if (spec->device.type != TW_CPU) return allocate_on_gpu(frame, *spec);
  const bool zeros = spec->flags & TW_SPEC_LAZY_ZEROS;
  const bool by_calloc = zeros && spec->bytes > kZeroedByHand;
  // Only a fill with one number asks for another order, and any dense layout is the same to it.
  PyObject *array = frame.has_extras && frame.extras.order != NPY_CORDER
                        ? new_array_in_order(frame.extras, *spec, by_calloc)
                    : by_calloc ? new_zeros(*spec)
                                : new_host_array(*spec);
  if (!array) {
    // The library's message names the operator, and NumPy's does not.
    if (PyErr_ExceptionMatches(PyExc_MemoryError)) PyErr_Clear();
    return nullptr;
  }
  frame.results[frame.result_count++] = array;
  frame.result_flags = spec->flags;
  void *data = PyArray_DATA(reinterpret_cast<PyArrayObject *>(array));
  return zeros && !by_calloc ? std::memset(data, 0, static_cast<size_t>(spec->bytes)) : data;
}

// Not a scope guard: taking the GIL back ends a daemon thread during shutdown by unwinding it,
// which a destructor would turn into an abort.
void release_gil(void *user) { static_cast<Frame *>(user)->released = PyEval_SaveThread(); }

void retake_gil(const Frame &frame) {
  if (frame.released) PyEval_RestoreThread(frame.released);
}

void allow_long_run(Frame &frame) {
  frame.context.before_long_run = release_gil;
  frame.context.user = &frame;
}

__attribute__((always_inline)) inline PyObject *run_into_new(Frame &frame) {
  allow_long_run(frame);
  const Descriptor &d = frame.descriptor;
  const tw_status status = tw_apply(d.op, frame.c_params(), frame.inputs, d.input_count,
                                    allocate_result, &frame.context);
  retake_gil(frame);
  if (status == TW_OK && frame.result_count == 1) {
    auto *array = reinterpret_cast<PyArrayObject *>(frame.results[0]);
    return frame.result_flags & TW_SPEC_SCALAR ? PyArray_Return(array) : frame.results[0];
  }
  if (status == TW_OK && frame.result_count == 0) Py_RETURN_NONE;
  PyObject *tuple = status == TW_OK ? PyTuple_New(frame.result_count) : nullptr;
  for (int i = 0; i < frame.result_count; i++) {
    if (tuple) {
      PyTuple_SET_ITEM(tuple, i, frame.results[i]);
    } else {
      Py_DECREF(frame.results[i]);
    }
  }
  return status == TW_OK || PyErr_Occurred() ? tuple : fail(frame, status);
}

__attribute__((always_inline)) inline tw_status write_outputs(Frame &frame) {
  const Descriptor &d = frame.descriptor;
  allow_long_run(frame);
  const tw_status status = tw_run(d.op, frame.c_params(), frame.inputs, d.input_count,
                                  frame.outputs, frame.output_count, &frame.context);
  retake_gil(frame);
  return status;
}

__attribute__((always_inline)) inline PyObject *run_into_out(Frame &frame) {
  const Descriptor &d = frame.descriptor;
  const tw_status status = write_outputs(frame);
  const bool wrote =
      (status == TW_OK || status == TW_INTERRUPTED) && frame.context.req != TW_REQ_NULL;
  if (frame.has_extras && frame.extras.writes_tensors && wrote && !mark_written(frame.out))
    return nullptr;
  if (status != TW_OK) return fail(frame, status);
  if (!d.splits) return Py_NewRef(frame.out);
  return PyTuple_CheckExact(frame.out) ? PySequence_List(frame.out)
                                       : Py_BuildValue("[O]", frame.out);
}

// Makes an array for each None in the tuple `out`. The caller has found their specs.
PyObject *run_into_completed_out(Frame &frame, const tw_spec *specs) {
  PyObject *tuple = PyTuple_New(frame.output_count);
  for (Py_ssize_t i = 0; tuple && i < frame.output_count; i++) {
    PyObject *given = PyTuple_GET_ITEM(frame.out, i);
    PyObject *item = given != Py_None                 ? Py_NewRef(given)
                     : specs[i].device.type == TW_CPU ? new_host_array(specs[i])
                                                      : new_device_array(specs[i]);
    PyTuple_SET_ITEM(tuple, i, item);
    if (item && given == Py_None && !read_tensor(item, 0, &frame.outputs[i], frame.arena))
      item = raise_no_memory(frame, "its arguments");
    if (!item) Py_CLEAR(tuple);
  }
  if (!tuple && (!PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_MemoryError)))
    return raise_no_memory(frame, "the results that `out` leaves as None");
  if (!tuple) return nullptr;
  frame.out = tuple;
  PyObject *result = run_into_out(frame);
  Py_DECREF(tuple);
  return result;
}

// False, with no exception set, if the call is wrong: the slow path words the error.
bool infer_outputs(const Frame &frame, tw_spec *specs) {
  const Descriptor &d = frame.descriptor;
  int64_t count;
  return frame.context.req == TW_REQ_WRITE &&
         tw_infer(d.op, frame.c_params(), frame.inputs, d.input_count, specs, TWI_MAX_OUTPUTS,
                  &count, &frame.context) == TW_OK &&
         count == frame.output_count;
}

// A list of (shape, dtype, draws, device).
PyObject *infer(Frame &frame) {
  const Descriptor &d = frame.descriptor;
  tw_spec specs[TWI_MAX_OUTPUTS];
  int64_t count;
  const tw_status status = tw_infer(d.op, frame.c_params(), frame.inputs, d.input_count, specs,
                                    TWI_MAX_OUTPUTS, &count, &frame.context);
  if (status != TW_OK) return raise_status(status);
  return make_list(count, [&specs](int64_t i) {
    const tw_spec &spec = specs[i];
    return Py_BuildValue("NNKN", PyArray_IntTupleFromIntp(spec.ndim, as_dims(spec.shape)),
                         numpy_dtype(spec.dtype), static_cast<unsigned long long>(spec.draws),
                         spec.device.type == TW_CPU
                             ? PyUnicode_FromString("cpu")
                             : PyUnicode_FromFormat("cuda:%d", spec.device.id));
  });
}

__attribute__((always_inline)) inline PyObject *run_inline(Frame &frame) {
  const Descriptor &d = frame.descriptor;
  if ((d.splits | d.reshapes) && !frame.out)
    return d.splits ? split_into_views(frame) : reshape(frame);
  if (d.uses_training && !read_training(&frame.context.training)) return nullptr;
  frame.context.default_float = default_float();
  if (d.infers) return infer(frame);
  if (!frame.out) return run_into_new(frame);
  if (!frame.lacks_outputs) return run_into_out(frame);
  tw_spec specs[TWI_MAX_OUTPUTS];
  return infer_outputs(frame, specs) ? run_into_completed_out(frame, specs) : nullptr;
}

}  // namespace

void share(const Shared &objects) {
  shared = objects;
  for (int number = 0; number < NPY_NTYPES_LEGACY; number++) {
    PyObject *dtype = reinterpret_cast<PyObject *>(PyArray_DescrFromType(number));
    read_dtype(dtype, &code_of_type_number[number]);
    if (code_of_type_number[number])
      shared.scalar_types[number] = reinterpret_cast<PyArray_Descr *>(dtype)->typeobj;
    Py_DECREF(dtype);
  }
}

PyObject *raise_status(tw_status status) {
  PyObject *error = PyObject_CallFunction(shared.make_error, "iy", status, tw_error_message());
  if (error) PyErr_SetObject(reinterpret_cast<PyObject *>(Py_TYPE(error)), error);
  Py_XDECREF(error);
  return nullptr;
}

// The slow path has checks of its own for NumPy's functions, which come before C's.
PyObject *fail(const Frame &frame, tw_status status) {
  const bool has_own_checks =
      frame.descriptor.family != Family::kOperator && frame.descriptor.family != Family::kSampler;
  const bool is_refusal = status != TW_INTERRUPTED && status != TW_RUNTIME_ERROR;
  return frame.has_extras && has_own_checks && is_refusal ? nullptr : raise_status(status);
}

PyObject *leave_error_to_slow_path() {
  for (PyObject *kind : {PyExc_ValueError, PyExc_TypeError, PyExc_IndexError, PyExc_OverflowError,
                         PyExc_MemoryError, PyExc_ZeroDivisionError, PyExc_SyntaxError}) {
    if (PyErr_ExceptionMatches(kind)) PyErr_Clear();
  }
  return nullptr;
}

PyObject *run_into(Frame &frame, Owned result) {
  PyObject *held = result.release();  // no destructor may be pending: see release_gil
  const tw_status status = write_outputs(frame);
  if (status == TW_OK) return held;
  Py_DECREF(held);
  return fail(frame, status);
}

PyObject *run_into_array(Frame &frame, Owned array) {
  frame.output_count = 1;
  frame.outputs = frame.arena.take<tw_tensor>(1);
  if (!frame.outputs || !read_tensor(array.get(), 0, frame.outputs, frame.arena)) return nullptr;
  return run_into(frame, std::move(array));
}

PyObject *run(Frame &frame) { return run_inline(frame); }

PyObject *vectorcall(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
  const Descriptor &descriptor = descriptor_of(self);
  const Call call = {args, count, keywords};
  Frame frame(descriptor);
  if (frame.read_all(call)) {
    PyObject *result = frame.has_extras ? run_ordinary(frame, call) : run_inline(frame);
    if (result) return result;
  } else if (frame.arena.exhausted && !frame.has_extras) {
    return raise_no_memory(frame, "its arguments");
  }
  return PyErr_Occurred() ? nullptr : call.forward_to(descriptor.slow_path);
}

}  // namespace twinops
