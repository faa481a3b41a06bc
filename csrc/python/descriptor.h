// What a vectorcall entry point knows about its operator. module.cpp fills it in from the table.
#pragma once

#include <Python.h>

// Built against NumPy 2, the module also runs on 1.26.
#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL twinops_numpy_api
#include <numpy/arrayobject.h>

#include <memory>

#include "base/limits.h"
#include "twinops.h"

namespace twinops {

struct Release {
  void operator()(PyObject *object) const { Py_DECREF(object); }
};
using Owned = std::unique_ptr<PyObject, Release>;

inline PyArrayObject *as_ndarray(PyObject *value) {
  return reinterpret_cast<PyArrayObject *>(value);
}

// Whose rules for ordinary arguments an operator follows, as in pkg/ffi/numpy_options.py.
enum class Family : uint8_t { kOperator, kSampler, kFill, kLike, kRange, kArray, kSplit };

// Which of NumPy's options an argument of TW_KIND_HOST is.
enum class Option : uint8_t { kOther, kOrder, kSubok, kCopy, kCtx };

// The PyObject pointers here are borrowed from Descriptor::owned.
struct Argument {
  PyObject *name;           // interned
  PyObject *default_value;  // null if the argument is required
  PyObject *choices;        // a tuple of interned strings
  int kind, offset, input;
  bool optional, in_context;
  bool row_major_only;  // the result has this array's layout, and C makes only row-major ones
  bool keeps_doubles;
  bool is_updated;  // in training mode
  Option option;
};

struct Descriptor {
  PyMethodDef method;
  const tw_op *op;
  PyObject *owned;           // a list that keeps everything else alive
  PyObject *slow_path;       // takes the call over when an argument is not ordinary
  PyObject *numpy_function;  // that this one replaces, or null
  int arg_count, positional_count, input_count;
  uint32_t required;      // a bit for each argument
  uint32_t not_in_numpy;  // likewise, for those that `numpy_function` may not have
  int dtype_offset, device_offset, shape_offset;  // in the parameters, if it has them
  Family family;
  bool makes_empty, makes_zeros;
  bool infers, is_plan, splits, reshapes, uses_training, optional_outputs;
  tw_context context;
  alignas(16) char params[TWI_MAX_PARAMS_BYTES];
  Argument args[TWI_MAX_ARGS];
};

// The objects that all bindings share, handed over once by pkg.ffi.pybind11.
struct Shared {
  PyObject *dtype_codes;  // dict: anything that names a dtype -> tw_dtype
  PyObject *dtypes;       // dict: tw_dtype -> numpy.dtype
  PyObject *devices;      // dict: name -> (type, id)
  PyObject *training;     // ContextVar
  PyObject *make_error;   // (status, message) -> exception
  const tw_dtype *default_float;
  PyObject *protocols[3];  // the names of the attributes that make a value a foreign array
  PyTypeObject *scalar_types[NPY_NTYPES_LEGACY];  // by type number; null for a dtype that C lacks
};
inline Shared shared;

inline tw_dtype default_float() { return __atomic_load_n(shared.default_float, __ATOMIC_RELAXED); }

void share(const Shared &objects);

inline bool read_training(int32_t *training) {
  PyObject *value;
  if (PyContextVar_Get(shared.training, Py_False, &value) < 0) return false;
  *training = value == Py_True;
  Py_DECREF(value);
  return true;
}

inline Descriptor &descriptor_of(PyObject *holder) {
  return *static_cast<Descriptor *>(PyModule_GetState(holder));
}

// The entry points: np.array's, and every other function's. `self` holds a Descriptor.
PyObject *array_vectorcall(PyObject *self, PyObject *const *args, Py_ssize_t count,
                           PyObject *keywords);
PyObject *vectorcall(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords);

// Sets the Python exception for a failed C call, and returns null.
PyObject *raise_status(tw_status status);

}  // namespace twinops
