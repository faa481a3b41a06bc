// Calls a program with no Python frame. pkg/ffi/program.py takes the calls whose arguments are not
// plain, and words the errors in their number and names.
#define NO_IMPORT_ARRAY
#include "program.h"

#include <structmember.h>

#include <algorithm>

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
  Arena arena;
  tw_tensor *inputs, *outputs;  // null if there is no memory for them

  explicit Run(const ProgramCall &call)
      : self(call),
        inputs(arena.take<tw_tensor>(call.input_count + call.output_count)),
        outputs(inputs ? inputs + call.input_count : nullptr) {}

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
    if (!inputs || count > self.input_count) return false;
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

  // Runs, and passes `results` on. No destructor that touches Python may be pending: see
  // release_gil in vectorcall.cpp.
  PyObject *finish(PyObject *results) const {
    PyThreadState *released = nullptr;
    tw_context context = self.context;
    context.user = static_cast<void *>(&released);
    context.before_long_run = [](void *user) {
      *static_cast<PyThreadState **>(user) = PyEval_SaveThread();
    };
    const tw_status status = tw_program_run(self.program, inputs, self.input_count, outputs,
                                            self.output_count, &context);
    if (released) PyEval_RestoreThread(released);
    if (status == TW_OK) return results;
    Py_DECREF(results);
    return raise_status(status);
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
  if (results) return run.finish(results);
  return PyErr_Occurred() ? nullptr : forward(self, args, count, keywords);
}

// ---- A session's repeated run

bool is_alike(const tw_tensor &a, const tw_tensor &b) {
  return a.dtype == b.dtype && a.ndim == b.ndim && std::equal(a.shape, a.shape + a.ndim, b.shape);
}

// `given` is None, or a list or tuple; `wanted` is a tuple.
bool are_same_names(PyObject *given, PyObject *wanted) {
  if (!is_list(given)) return given == Py_None && !PyTuple_GET_SIZE(wanted);
  const Items names(given);
  return names.count() == PyTuple_GET_SIZE(wanted) &&
         std::equal(names.begin(), names.begin() + names.count(), PySequence_Fast_ITEMS(wanted),
                    [](PyObject *name, PyObject *other) {
                      return !find_string(name, 1, [other](int) { return other; });
                    });
}

// `steering` is a tuple of pairs, each a name and a row-major ndarray.
bool steers_alike(Run &run, PyObject *feed, PyObject *steering) {
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(steering); i++) {
    PyObject **pair = PySequence_Fast_ITEMS(PyTuple_GET_ITEM(steering, i));
    const Owned value = look_up(feed, pair[0]);
    const size_t bytes = static_cast<size_t>(PyArray_NBYTES(as_ndarray(pair[1])));
    tw_tensor given, wanted;
    if (!value || !run.read_input(value.get(), &given) || !run.read_input(pair[1], &wanted) ||
        given.strides || given.byte_offset || !is_alike(given, wanted) ||
        std::memcmp(given.data, wanted.data, bytes) != 0)
      return false;
  }
  return true;
}

// Null, with no exception set, if the feed is not for this program.
PyObject *run_feed(const ProgramCall &self, PyObject *feed, PyObject *steering) {
  Run run(self);
  PyObject **held = run.arena.take<PyObject *>(self.input_count);  // the dict may change meanwhile
  bool fits = run.inputs && held && steers_alike(run, feed, steering);
  int64_t count = 0;
  for (; fits && count < self.input_count; count++) {
    held[count] = look_up(feed, PyTuple_GET_ITEM(self.keywords, count + 1)).release();
    fits = held[count] && run.read_input(held[count], &run.inputs[count]) &&
           is_alike(run.inputs[count], tw_program_input(self.program, count));
  }
  PyObject *results =
      fits ? make_list(self.output_count, [&run](int64_t i) { return run.new_output(i); })
           : nullptr;
  if (results) results = run.finish(results);
  while (count) Py_XDECREF(held[--count]);
  return results;
}

PyObject *run_recent(PyObject *, PyObject *const *args, Py_ssize_t) {
  PyObject *recent = args[0], *output_names = args[1], *feed = args[2];
  for (Py_ssize_t i = 0; PyDict_CheckExact(feed) && i < PyTuple_GET_SIZE(recent); i++) {
    PyObject **fields = PySequence_Fast_ITEMS(PyTuple_GET_ITEM(recent, i));
    const ProgramCall &self = as_call(fields[0]);
    if (PyDict_GET_SIZE(feed) != self.input_count + PyTuple_GET_SIZE(fields[2]) ||
        !are_same_names(output_names, fields[1]))
      continue;
    PyObject *results = run_feed(self, feed, fields[2]);
    if (results || PyErr_Occurred()) return results;
  }
  Py_RETURN_NONE;
}

// ---- The class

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

bool add_program_call(PyObject *module) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(ProgramCall, entry), READONLY, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void *>(create)},
                         {Py_tp_dealloc, reinterpret_cast<void *>(destroy)},
                         {Py_tp_call, reinterpret_cast<void *>(PyVectorcall_Call)},
                         {Py_tp_members, members},
                         {}};
  PyType_Spec spec = {"pkg.ffi._pybind11.ProgramCall", sizeof(ProgramCall), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL, slots};
  static PyMethodDef functions[] = {
      {"run_recent", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(run_recent)),
       METH_FASTCALL, nullptr},
      {}};
  const Owned type(PyType_FromSpec(&spec));
  return type && !PyModule_AddObjectRef(module, "ProgramCall", type.get()) &&
         !PyModule_AddFunctions(module, functions);
}

}  // namespace twinops
