// Arguments that are ordinary, though not plain: other spellings, NumPy's scalars and options,
// lists, PyTorch's tensors. The slow path defines what they mean, and takes every doubtful case.
#define NO_IMPORT_ARRAY
#include "ordinary.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "numbers.h"
#include "results.h"
#include "run.h"
#include "torch_tensor.h"

namespace twinops {
namespace {

bool is_float(tw_dtype dtype) { return (dtype & 0xff) == (TW_FLOAT32 & 0xff); }

double as_double(const tw_scalar &number) {
  if (number.kind == TW_SCALAR_FLOAT) return number.as.f;
  return number.kind == TW_SCALAR_UINT ? static_cast<double>(number.as.u)
                                       : static_cast<double>(number.as.i);
}

// ---- Reading one argument

// A plan of one of NumPy's functions cannot see the fixed arguments, which the rules depend on.
bool start_extras(Frame &frame) {
  if (!std::exchange(frame.has_extras, true)) frame.extras = {};
  const Descriptor &d = frame.descriptor;
  return !d.is_plan || d.family == Family::kOperator || d.family == Family::kSampler;
}

bool read_any_dtype(Frame &frame, PyObject *value, tw_dtype *dtype) {
  Owned descr = to_descr(value);
  if (!descr) return false;
  if (!PyDataType_HASFIELDS(as_descr(descr)) && read_descr(as_descr(descr), dtype)) return true;
  frame.other_dtype = std::move(descr);
  return frame.extras.is_for_numpy = true;
}

bool read_option(Frame &frame, const Argument &arg, PyObject *value) {
  Extras &extras = frame.extras;
  switch (arg.option) {
    case Option::kOrder:
      if (value == Py_None) return true;
      extras.names_order = true;
      return is_fill(frame.descriptor) && read_order(value, &extras.order);
    case Option::kSubok: return is_fill(frame.descriptor) && PyBool_Check(value);
    case Option::kCopy: return extras.copies = frame.descriptor.splits && value == Py_True;
    case Option::kCtx: return read_device(value, &extras.ctx);
    default: return false;
  }
}

// Where a function has no `dtype`, a NumPy scalar gives its own: a fill value's, or the widest
// among the floats of a range or a sampler.
void note_dtype(Frame &frame, const Argument &arg, tw_dtype dtype) {
  const Family family = frame.descriptor.family;
  tw_dtype &noted = frame.extras.scalar_dtype;
  if (family == Family::kFill) noted = dtype;
  const bool counts = family == Family::kRange || (family == Family::kSampler && arg.input >= 0);
  if (counts && dtype && (!is_float(noted) || (is_float(dtype) && dtype > noted))) noted = dtype;
}

bool read_any_number(Frame &frame, const Argument &arg, PyObject *value) {
  tw_scalar number = {};
  tw_dtype dtype;
  if (!read_number(value, &number, &dtype)) {
    return frame.extras.is_for_numpy = is_fill(frame.descriptor) &&
                                       (PyComplex_CheckExact(value) || PyUnicode_CheckExact(value));
  }
  void *field = frame.field(arg);
  if (arg.kind == TW_KIND_BOOL) {
    *static_cast<int32_t *>(field) = number.as.i != 0;
    return number.kind != TW_SCALAR_FLOAT && number.as.u <= 1;
  }
  note_dtype(frame, arg, dtype);
  if (arg.kind == TW_KIND_FLOAT) {
    *static_cast<double *>(field) = as_double(number);
  } else {
    *static_cast<tw_scalar *>(field) = number;
  }
  return true;
}

bool narrow(tw_tensor &list) {
  list.dtype = TW_FLOAT32;
  return round_to_float32(list.data, element_count(list), list.data);
}

bool read_list(Frame &frame, const Argument &arg, PyObject *value) {
  Extras &extras = frame.extras;
  tw_tensor &list = frame.inputs[arg.input];
  if (!read_nested(value, &list, frame.arena)) return false;
  extras.has_data_list |=
      !arg.keeps_doubles || list.dtype == TW_FLOAT64 || is_fill(frame.descriptor);
  if (list.dtype != TW_FLOAT64 || default_float() == TW_FLOAT64) return true;
  if (!arg.keeps_doubles) return narrow(list);
  if (arg.input == 0 || arg.kind != TW_KIND_TENSOR) extras.doubles |= 1u << arg.input;
  return true;
}

bool read_prototype(Frame &frame, PyObject *value) {
  frame.extras.prototype = value;
  if (read_tensor(value, 0, &frame.inputs[0], frame.arena)) return true;
  frame.inputs[0] = {};
  return frame.extras.is_for_numpy = true;
}

bool read_any_input(Frame &frame, const Argument &arg, PyObject *value) {
  const Descriptor &d = frame.descriptor;
  if (d.splits || d.reshapes) return false;
  if (arg.is_updated) {  // only the slow path brings an update back to anything that is not plain
    if (!read_training(&frame.context.training) || frame.context.training) return false;
    if (read_tensor(value, 0, &frame.inputs[arg.input], frame.arena)) return true;
  }
  if (PyArray_Check(value))
    return d.family == Family::kLike && arg.input == 0 && read_prototype(frame, value);
  tw_tensor &input = frame.inputs[arg.input];
  if (read_torch_tensor(value, &input, frame.arena)) {
    frame.extras.tensors |= 1u << arg.input;
    frame.tensors[arg.input] = value;
    return !(arg.row_major_only && input.strides);
  }
  if (PyErr_Occurred()) return false;
  input = {};  // a tensor that was refused may have been read in part
  if (arg.kind != TW_KIND_TENSOR && !is_list(value)) return read_any_number(frame, arg, value);
  return d.family != Family::kArray &&
         (read_list(frame, arg, value) || read_numpy_scalar(value, &input));
}

// ---- Settling what depends on several arguments

// Lists of floats stay float64, so that C rounds them once, unless that changes the results.
bool settle_doubles(Frame &frame) {
  const Descriptor &d = frame.descriptor;
  tw_spec specs[2][TWI_MAX_OUTPUTS];
  int64_t count = 0;
  frame.context.default_float = TW_FLOAT32;
  for (const bool narrowed : {true, false}) {
    for (int i = 0; i < d.input_count; i++) {
      if (frame.extras.doubles >> i & 1) frame.inputs[i].dtype = narrowed ? TW_FLOAT32 : TW_FLOAT64;
    }
    if (tw_infer(d.op, frame.c_params(), frame.inputs, d.input_count, specs[narrowed],
                 TWI_MAX_OUTPUTS, &count, &frame.context) != TW_OK)
      return false;
  }
  const auto same = [](const tw_spec &a, const tw_spec &b) {
    return a.dtype == b.dtype && a.bytes == b.bytes && a.draws == b.draws;
  };
  if (std::equal(specs[0], specs[0] + count, specs[1], same)) return true;
  for (int i = 0; i < d.input_count; i++) {
    if ((frame.extras.doubles >> i & 1) && !narrow(frame.inputs[i])) return false;
  }
  return true;
}

// Whether float32 surely tells the range's neighbours apart.
bool is_coarse(const tw_arange_params &range) {
  const auto size = [](const tw_scalar &limit, double absent) {
    return limit.kind ? std::fabs(as_double(limit)) : absent;
  };
  const double step = size(range.step, 1), reach = size(range.start, 0) + size(range.stop, 0);
  return reach < step * 0x1p22 && step > FLT_MIN && reach < FLT_MAX;
}

bool settle_scalar_dtype(Frame &frame) {
  const Descriptor &d = frame.descriptor;
  const tw_dtype own = frame.extras.scalar_dtype;
  tw_dtype &dtype = parameter<tw_dtype>(frame, d.dtype_offset);
  if (dtype) return true;
  if (frame.out) return !frame.lacks_outputs;
  if (d.family == Family::kSampler && (frame.inputs[0].dtype || frame.inputs[1].dtype))
    return false;
  if (d.family == Family::kFill || is_float(own)) dtype = own;
  if (d.family != Family::kRange || !dtype || dtype == TW_FLOAT64) return true;
  return dtype == TW_FLOAT32 && is_coarse(parameter<tw_arange_params>(frame, 0));
}

// Leaves extras.order as NPY_CORDER if the result is row-major.
bool settle_order(Frame &frame) {
  const Descriptor &d = frame.descriptor;
  Extras &extras = frame.extras;
  if (extras.names_order && frame.out) return false;
  if (d.family == Family::kFill) {
    if (extras.order != NPY_CORDER && extras.order != NPY_FORTRANORDER) return false;
  } else if (!extras.prototype || frame.out) {
    if (extras.order != NPY_FORTRANORDER) extras.order = NPY_CORDER;
  } else if (!extras.names_order) {
    extras.order = NPY_KEEPORDER;
  }
  if (extras.order == NPY_CORDER) return true;
  const bool is_reshaped = parameter<tw_ints>(frame, d.shape_offset).count != TW_INTS_NONE;
  if (is_reshaped && extras.order != NPY_FORTRANORDER) extras.is_for_numpy = true;
  return parameter<tw_device>(frame, d.device_offset).type != TW_CUDA &&
         std::none_of(frame.inputs, frame.inputs + d.input_count, [](const tw_tensor &input) {
           return input.dtype && input.device.type != TW_CPU;
         });
}

// Unlike a number, an array must be written through the result's own strides.
PyObject *fill_from_array_in_order(Frame &frame) {
  const Descriptor &d = frame.descriptor;
  tw_spec spec;
  frame.context.default_float = default_float();
  if (tw_infer(d.op, frame.params, frame.inputs, d.input_count, &spec, 1, &frame.output_count,
               &frame.context) != TW_OK)
    return nullptr;
  Owned array(new_array_in_order(frame.extras, spec, false));
  return array ? run_into_array(frame, std::move(array)) : leave_error_to_slow_path();
}

}  // namespace

Owned to_descr(PyObject *value) {
  PyArray_Descr *descr = nullptr;
  if (!is_dtype_class(value)) {
    PyArray_DescrConverter(value, &descr);
  } else if (!is_numpy_1()) {
    descr = reinterpret_cast<PyArray_Descr *>(PyObject_CallNoArgs(value));
  }
  if (!descr && PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
  return Owned(reinterpret_cast<PyObject *>(descr));
}

bool is_only_numpys(PyArray_Descr *descr) {
  const int number = descr->type_num;
  return number >= 0 && number < NPY_NTYPES_LEGACY && !code_of_type_number[number] &&
         (number != NPY_LONGDOUBLE || sizeof(long double) > sizeof(double));
}

bool read_order(PyObject *value, NPY_ORDER *order) {
  if (!PyUnicode_CheckExact(value) || PyUnicode_GET_LENGTH(value) != 1) return false;
  switch (PyUnicode_READ_CHAR(value, 0)) {
    case 'C': *order = NPY_CORDER; return true;
    case 'F': *order = NPY_FORTRANORDER; return true;
    case 'K': *order = NPY_KEEPORDER; return true;
    case 'A': *order = NPY_ANYORDER; return true;
    default: return false;
  }
}

bool read_ordinary(Frame &frame, const Argument &arg, PyObject *value) {
  if (frame.arena.exhausted || arg.kind == TW_KIND_OUT || !start_extras(frame)) return false;
  if (arg.kind == TW_KIND_HOST) return read_option(frame, arg, value);
  if (value == Py_None)
    return frame.extras.is_for_numpy = is_fill(frame.descriptor) && arg.kind == TW_KIND_SCALAR;
  if (arg.input >= 0) return read_any_input(frame, arg, value);
  void *field = frame.field(arg);
  switch (arg.kind) {
    case TW_KIND_INT: return read_any_int(value, static_cast<int64_t *>(field));
    case TW_KIND_INTS: return read_any_ints(value, static_cast<tw_ints *>(field), frame.arena);
    case TW_KIND_DTYPE: return read_any_dtype(frame, value, static_cast<tw_dtype *>(field));
    case TW_KIND_BOOL:
    case TW_KIND_FLOAT:
    case TW_KIND_SCALAR: return read_any_number(frame, arg, value);
    default: return false;
  }
}

bool read_ordinary_output(Frame &frame, PyObject *value, tw_tensor *tensor) {
  if (frame.arena.exhausted || !start_extras(frame)) return false;
  frame.extras.writes_tensors = true;
  // A recurrent state is often both, and PyTorch's answers are most of a tensor's cost.
  for (int i = 0; i < frame.descriptor.input_count; i++) {
    if ((frame.extras.tensors >> i & 1) && frame.tensors[i] == value) {
      *tensor = frame.inputs[i];
      return true;
    }
  }
  return read_torch_tensor(value, tensor, frame.arena);
}

PyObject *run_ordinary(Frame &frame, const Call &call) {
  const Descriptor &d = frame.descriptor;
  const Extras &extras = frame.extras;
  if (extras.ctx.type &&
      std::exchange(parameter<tw_device>(frame, d.device_offset), extras.ctx).type)
    return nullptr;
  if (is_fill(d) && !settle_order(frame)) return nullptr;
  if (extras.is_for_numpy) return make_with_numpy(frame, call);
  if ((extras.has_data_list && frame.out) || (extras.scalar_dtype && !settle_scalar_dtype(frame)) ||
      (extras.doubles && !settle_doubles(frame)))
    return nullptr;
  if (extras.order != NPY_CORDER && d.input_count > (d.family == Family::kLike) &&
      frame.inputs[d.input_count - 1].dtype)
    return fill_from_array_in_order(frame);
  return extras.copies && !frame.out ? split_into_copies(frame) : run(frame);
}

}  // namespace twinops
