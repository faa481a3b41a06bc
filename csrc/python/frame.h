// One call, from Python's arguments to typed C ones.
#pragma once

#include <cstring>

#include "plain.h"

namespace twinops {

// What the arguments that are ordinary, but not plain, ask for beyond the parameter struct.
struct Extras {
  NPY_ORDER order;      // NPY_CORDER unless the result needs another layout
  PyObject *prototype;  // an ndarray that is not plain, for a _like form

  bool is_for_numpy;  // some other argument is for NumPy alone
  bool names_order, copies;
  tw_device ctx;
  tw_dtype scalar_dtype;  // of the NumPy scalars that decide the result's
  uint32_t doubles;       // a bit for each input that is a list of floats, and may decide a dtype
  bool has_data_list;     // an input is a list whose dtype might depend on that of `out`
  bool writes_tensors;
  uint32_t tensors;  // a bit for each input that is PyTorch's
};

// Keywords tend to come in the signature's order, so the search starts after the last match.
inline int find_keyword(const Descriptor &descriptor, PyObject *keyword, int start) {
  const Argument *args = descriptor.args;
  for (int i = start; i < descriptor.arg_count; i++) {
    if (args[i].name == keyword) return i;
  }
  return find_string(keyword, descriptor.arg_count, [args](int i) { return args[i].name; });
}

// A call as Python made it.
struct Call {
  PyObject *const *args;
  Py_ssize_t count;
  PyObject *keywords;

  PyObject *forward_to(PyObject *function) const {
    return PyObject_Vectorcall(function, args, static_cast<size_t>(count), keywords);
  }

  // Calls `take(place, value)` for each argument. False if that is, or if they break the signature.
  template <typename Take>
  __attribute__((always_inline)) bool bind(const Descriptor &d, uint32_t &given, Take take) const {
    if (count > d.positional_count) return false;
    const Py_ssize_t total = count + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    uint32_t seen = 0;
    int index = -1;
    for (Py_ssize_t i = 0; i < total; i++) {
      index =
          i < count ? index + 1 : find_keyword(d, PyTuple_GET_ITEM(keywords, i - count), index + 1);
      if (index < 0 || (seen >> index & 1) || !take(index, args[i])) return false;
      seen |= 1u << index;
    }
    given = seen;
    return !(d.required & ~seen);
  }
};

struct Frame;
// For a value that is not plain: see ordinary.cpp.
bool read_ordinary(Frame &frame, const Argument &arg, PyObject *value);
bool read_ordinary_output(Frame &frame, PyObject *value, tw_tensor *tensor);

// One call's arguments, typed.
struct Frame {
  const Descriptor &descriptor;
  PyObject *out = nullptr;
  PyObject *whole = nullptr;  // the array to make views of; for a split, of any dtype
  tw_tensor *outputs = nullptr;
  Py_ssize_t output_count = 0;
  bool lacks_outputs = false;  // None in the tuple `out` asks for a new array
  bool has_extras = false;     // some argument is not plain
  uint32_t given;              // a bit for each argument
  PyThreadState *released = nullptr;
  PyObject *results[TWI_MAX_OUTPUTS];
  int result_count = 0;
  uint64_t result_flags = 0;
  tw_context context;
  alignas(16) char params[TWI_MAX_PARAMS_BYTES];
  tw_tensor inputs[TWI_MAX_INPUTS];
  Extras extras;
  PyObject *tensors[TWI_MAX_INPUTS];  // see Extras::tensors
  Owned other_dtype;                  // `dtype`, if only NumPy has it
  Arena arena;

  explicit Frame(const Descriptor &d) : descriptor(d), context(d.context) {
    // Fixed sizes, so that the copies are a few inline moves.
    std::memcpy(params, d.params, 64);
    if (*reinterpret_cast<const uint32_t *>(d.params) > 64)
      std::memcpy(params + 64, d.params + 64, sizeof params - 64);
    for (int i = 0; i < d.input_count; i++) {
      inputs[i].data = nullptr;
      inputs[i].dtype = TW_NO_DTYPE;
    }
  }

  const void *c_params() const { return descriptor.is_plan ? nullptr : params; }

  void *field(const Argument &arg) {
    return (arg.in_context ? reinterpret_cast<char *>(&context) : params) + arg.offset;
  }

  bool read_input(const Argument &arg, PyObject *value) {
    if (descriptor.splits | descriptor.reshapes) return is_array(whole = value);
    const int flags =
        arg.row_major_only * NPY_ARRAY_C_CONTIGUOUS | arg.is_updated * NPY_ARRAY_WRITEABLE;
    return read_tensor(value, flags, &inputs[arg.input], arena);
  }

  bool read_outputs(PyObject *value) {
    out = value;
    const bool several = PyTuple_CheckExact(value);
    output_count = several ? PyTuple_GET_SIZE(value) : 1;
    outputs = arena.take<tw_tensor>(output_count);
    if (!outputs) return false;
    for (Py_ssize_t i = 0; i < output_count; i++) {
      PyObject *item = several ? PyTuple_GET_ITEM(value, i) : value;
      if (item == Py_None && descriptor.optional_outputs) {
        outputs[i] = {};
      } else if (item == Py_None && several && !descriptor.splits && !descriptor.infers) {
        lacks_outputs = true;
      } else if (!read_tensor(item, NPY_ARRAY_WRITEABLE, &outputs[i], arena) &&
                 !read_ordinary_output(*this, item, &outputs[i])) {
        return false;
      }
    }
    return true;
  }

  __attribute__((always_inline)) bool read_plain(const Argument &arg, PyObject *value) {
    if (value == arg.default_value) return true;
    if (arg.input >= 0 && (arg.kind == TW_KIND_TENSOR || is_array(value)))
      return read_input(arg, value);
    if (arg.kind == TW_KIND_OUT) return read_outputs(value);
    if (arg.kind == TW_KIND_HOST) return false;
    void *field = this->field(arg);
    if (value == Py_None) {
      write_none(arg.kind, field);
      return arg.optional;
    }
    switch (arg.kind) {
      case TW_KIND_INT: return read_int(value, static_cast<int64_t *>(field));
      case TW_KIND_FLOAT: return read_float(value, static_cast<double *>(field));
      case TW_KIND_SCALAR: return read_scalar(value, static_cast<tw_scalar *>(field));
      case TW_KIND_INTS: return read_ints(value, static_cast<tw_ints *>(field), arena);
      case TW_KIND_ENUM: return read_choice(value, arg.choices, static_cast<int32_t *>(field));
      case TW_KIND_DTYPE: return read_dtype(value, static_cast<tw_dtype *>(field));
      case TW_KIND_DEVICE: return read_device(value, static_cast<tw_device *>(field));
      default: *static_cast<int32_t *>(field) = value == Py_True; return PyBool_Check(value);
    }
  }

  __attribute__((always_inline)) bool read_all(const Call &call) {
    const auto read = [this](int place, PyObject *value) __attribute__((always_inline)) {
      const Argument &arg = descriptor.args[place];
      return __builtin_expect(read_plain(arg, value), 1) || read_ordinary(*this, arg, value);
    };
    if (!call.bind(descriptor, given, read)) return false;
    if (!out) return context.req == TW_REQ_WRITE;
    return !whole || read_tensor(whole, 0, &inputs[0], arena);
  }
};

}  // namespace twinops
