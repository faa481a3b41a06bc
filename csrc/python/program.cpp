// Calls a program with no Python frame. pkg/ffi/program.py takes the calls whose arguments are not
// plain, and words the errors in their number and names.
#define NO_IMPORT_ARRAY
#include "program.h"

#include <structmember.h>

#include "numbers.h"
#include "results.h"
#include "torch_tensor.h"

namespace twinops {
namespace {

struct ProgramCall {
  PyObject ob_base;
  vectorcallfunc entry;
  const tw_program *program;
  PyObject *keywords, *slow_path;
  int64_t input_count, output_count;
  bool returns_tuple;
  tw_context context;
};

// One call. Where a method fails with no exception set, the call is left to the slow path.
struct Run {
  const ProgramCall &self;
  PyObject *out = Py_None;
  tw_tensor *inputs = nullptr, *outputs = nullptr;
  Arena arena;

  explicit Run(const ProgramCall &call) : self(call) {}

  bool read_input(PyObject *value, tw_tensor *tensor) {
    if (PyArray_CheckExact(value)) return read_ndarray(as_ndarray(value), 0, tensor, arena);
    return read_torch_tensor(value, tensor, arena) ||
           (!PyErr_Occurred() && read_numpy_scalar(value, tensor));
  }

  // An input's index, -1 for `out`, or -2. Keywords tend to come in order, so `likely` goes first.
  int64_t place_of(PyObject *keyword, int64_t likely) const {
    PyObject **names = PySequence_Fast_ITEMS(self.keywords);
    if (keyword == names[0]) return -1;
    if (likely < self.input_count && keyword == names[likely + 1]) return likely;
    const int count = static_cast<int>(self.input_count) + 1;
    return find_string(keyword, count, [names](int i) { return names[i]; }) - 1;
  }

  bool read_arguments(PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    inputs = arena.take<tw_tensor>(self.input_count + self.output_count);
    if (!inputs || count > self.input_count) return false;
    outputs = inputs + self.input_count;
    for (Py_ssize_t i = 0; i < count; i++) {
      if (!read_input(args[i], &inputs[i])) return false;
    }
    int64_t given = count;
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++) {
      const int64_t place = place_of(PyTuple_GET_ITEM(keywords, i), given);
      if (place == -1) {
        out = args[count + i];
        continue;
      }
      if (place < count || !read_input(args[count + i], &inputs[place])) return false;
      given++;
    }
    return given == self.input_count;  // Python repeats no keyword
  }

  bool read_output(PyObject *value, tw_tensor *tensor) {
    return PyArray_CheckExact(value) &&
           read_ndarray(as_ndarray(value), NPY_ARRAY_WRITEABLE, tensor, arena);
  }

  bool read_out() {
    if (!self.returns_tuple) return read_output(out, outputs);
    if (!PyTuple_CheckExact(out) || PyTuple_GET_SIZE(out) != self.output_count) return false;
    for (int64_t i = 0; i < self.output_count; i++) {
      if (!read_output(PyTuple_GET_ITEM(out, i), &outputs[i])) return false;
    }
    return true;
  }

  PyObject *new_output(int64_t index) const {
    tw_tensor &tensor = outputs[index] = tw_program_output(self.program, index);
    const int64_t bytes = element_count(tensor) * size_of(tensor.dtype);
    PyObject *array = new_host_array(tensor.ndim, tensor.shape, tensor.dtype, bytes);
    if (array) tensor.data = PyArray_DATA(as_ndarray(array));
    return array;
  }

  // What the call will return.
  PyObject *results() {
    if (out != Py_None) return read_out() ? Py_NewRef(out) : nullptr;
    if (!self.returns_tuple) return new_output(0);
    PyObject *tuple = PyTuple_New(self.output_count);
    for (int64_t i = 0; tuple && i < self.output_count; i++) {
      PyObject *array = new_output(i);
      PyTuple_SET_ITEM(tuple, i, array);
      if (!array) Py_CLEAR(tuple);
    }
    return tuple;
  }

  // No destructor that touches Python may be pending here: see release_gil in vectorcall.cpp.
  tw_status write_outputs() const {
    PyThreadState *released = nullptr;
    tw_context context = self.context;
    context.user = static_cast<void *>(&released);
    context.before_long_run = [](void *user) {
      *static_cast<PyThreadState **>(user) = PyEval_SaveThread();
    };
    const tw_status status = tw_program_run(self.program, inputs, self.input_count, outputs,
                                            self.output_count, &context);
    if (released) PyEval_RestoreThread(released);
    return status;
  }
};

ProgramCall &as_call(PyObject *object) { return *reinterpret_cast<ProgramCall *>(object); }

PyObject *forward(PyObject *self, PyObject *const *args, size_t count, PyObject *keywords) {
  return PyObject_Vectorcall(as_call(self).slow_path, args, count, keywords);
}

PyObject *call(PyObject *self, PyObject *const *args, size_t count, PyObject *keywords) {
  Run run(as_call(self));
  PyObject *results =
      run.read_arguments(args, PyVectorcall_NARGS(count), keywords) ? run.results() : nullptr;
  if (!results) return PyErr_Occurred() ? nullptr : forward(self, args, count, keywords);
  const tw_status status = run.write_outputs();
  if (status == TW_OK) return results;
  Py_DECREF(results);
  return raise_status(status);
}

PyObject *create(PyTypeObject *type, PyObject *args, PyObject *) {
  unsigned long long address;
  PyObject *keywords, *slow_path;
  if (!PyArg_ParseTuple(args, "KO!O", &address, &PyTuple_Type, &keywords, &slow_path))
    return nullptr;
  PyObject *object = type->tp_alloc(type, 0);
  if (!object) return nullptr;
  ProgramCall &self = as_call(object);
  self.entry = address ? call : forward;
  self.program = reinterpret_cast<const tw_program *>(address);
  self.keywords = Py_NewRef(keywords);
  self.slow_path = Py_NewRef(slow_path);
  if (!address) return object;
  self.input_count = PyTuple_GET_SIZE(keywords) - 1;
  self.output_count = tw_program_number(self.program, TW_PROGRAM_OUTPUT_COUNT);
  self.returns_tuple = tw_program_number(self.program, TW_PROGRAM_RETURNS_TUPLE);
  tw_context_init(&self.context, sizeof self.context);
  return object;
}

// Nothing that it holds refers back to it, so it has no part in collecting cycles.
void destroy(PyObject *object) {
  PyTypeObject *type = Py_TYPE(object);
  Py_DECREF(as_call(object).keywords);
  Py_DECREF(as_call(object).slow_path);
  type->tp_free(object);
  Py_DECREF(type);
}

}  // namespace

PyObject *make_program_call_type() {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(ProgramCall, entry), READONLY, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void *>(create)},
                         {Py_tp_dealloc, reinterpret_cast<void *>(destroy)},
                         {Py_tp_call, reinterpret_cast<void *>(PyVectorcall_Call)},
                         {Py_tp_members, members},
                         {}};
  PyType_Spec spec = {"pkg.ffi._pybind11.ProgramCall", sizeof(ProgramCall), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL, slots};
  return PyType_FromSpec(&spec);
}

}  // namespace twinops
