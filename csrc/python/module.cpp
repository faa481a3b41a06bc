// The pybind11 module. It makes one builtin function per operator, whose entry point is
// twinops::vectorcall: pybind11's own dispatcher would cost several times the rest of a call.
#include <pybind11/pybind11.h>
#include <structmember.h>

#include "descriptor.h"
#include "device_array.h"
#include "program.h"
#include "result_memory.h"

namespace py = pybind11;

namespace twinops {
namespace {

int traverse_holder(PyObject *holder, visitproc visit, void *arg) {
  Py_VISIT(descriptor_of(holder).owned);
  return 0;
}

void free_holder(void *holder) { Py_CLEAR(descriptor_of(static_cast<PyObject *>(holder)).owned); }

// A builtin whose `self` is a module pickles by name, as a plain function does.
PyModuleDef holder_definition = {
    PyModuleDef_HEAD_INIT,
    "pkg.ffi._descriptor",
    nullptr,
    sizeof(Descriptor),
    nullptr,
    nullptr,
    traverse_holder,
    nullptr,
    free_holder,
};

PyObject *keep(py::list &owned, const py::object &object) {
  owned.append(object);
  return object.ptr();
}

py::object interned(const std::string &text) {
  PyObject *string = PyUnicode_InternFromString(text.c_str());
  if (!string) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(string);
}

py::object default_of(const std::string &text) {
  if (text.empty() || text == "None") return py::none();
  if (text == "True" || text == "False") return py::bool_(text == "True");
  if (Py_ISALPHA(text[0])) return interned(text);
  if (text.find_first_not_of("-0123456789") == std::string::npos) return py::int_(py::str(text));
  return py::float_(py::str(text));
}

py::tuple words_of(const std::string &text) {
  py::list words;
  for (size_t start = 0, end; start < text.size(); start = end + 1) {
    end = std::min(text.find(' ', start), text.size());
    words.append(interned(text.substr(start, end - start)));
  }
  return {words};
}

Family family_of(const tw_op *op) {
  const std::string name = tw_op_text(op, TW_OP_NAME);
  if (tw_op_number(op, TW_OP_FLAGS) & TW_OP_SPLITS) return Family::kSplit;
  if (name == "normal" || name == "uniform") return Family::kSampler;
  if (name == "arange") return Family::kRange;
  if (name == "array") return Family::kArray;
  for (const std::string fill : {"empty", "zeros", "ones", "full"}) {
    if (name == fill) return Family::kFill;
    if (name == fill + "_like") return Family::kLike;
  }
  return Family::kOperator;
}

Option option_named(const std::string &name) {
  if (name == "order") return Option::kOrder;
  if (name == "subok") return Option::kSubok;
  if (name == "copy") return Option::kCopy;
  return name == "ctx" ? Option::kCtx : Option::kOther;
}

// Fills in a Descriptor's arguments, and writes the same docstring as pkg.ffi.codegen.
struct Builder {
  Descriptor &d;
  py::list &owned;
  std::string signature = {}, parameters = {};

  void add(int64_t place, int kind, bool keyword_only) {
    const auto text = [&](int32_t field) -> std::string { return tw_arg_text(d.op, place, field); };
    const auto number = [&](int32_t field) {
      return static_cast<int>(tw_arg_number(d.op, place, field));
    };
    const int flags = number(TW_ARG_FLAGS);
    const bool required = flags & TW_ARG_REQUIRED;
    const std::string name = text(TW_ARG_NAME);
    const py::object default_value = default_of(text(TW_ARG_DEFAULT));
    const py::tuple choices = words_of(text(TW_ARG_CHOICES));

    if (d.arg_count) signature += ", ";
    if (d.positional_count == d.arg_count) {
      if (keyword_only) signature += "*, ";
      d.positional_count += !keyword_only;
    }
    signature += required ? name : name + "=" + std::string(py::repr(default_value));
    parameters += "\n" + name;
    for (size_t i = 0; i < choices.size(); i++)
      parameters += (i ? ", " : " : {") + std::string(py::repr(choices[i]));
    parameters += (choices.empty() ? "\n    " : "}\n    ") + text(TW_ARG_HELP);

    d.required |= static_cast<uint32_t>(required) << d.arg_count;
    const bool is_ours = name == "device" || name == "ctx" || name == "out" || name == "req";
    d.not_in_numpy |= static_cast<uint32_t>(is_ours) << d.arg_count;
    if (kind == TW_KIND_DTYPE) d.dtype_offset = number(TW_ARG_OFFSET);
    if (kind == TW_KIND_DEVICE) d.device_offset = number(TW_ARG_OFFSET);
    if (name == "shape") d.shape_offset = number(TW_ARG_OFFSET);
    d.args[d.arg_count++] = {
        keep(owned, interned(name)),
        required ? nullptr : keep(owned, default_value),
        keep(owned, choices),
        kind,
        number(TW_ARG_OFFSET),
        kind == TW_KIND_HOST ? -1 : number(TW_ARG_INPUT),
        !required && (flags & TW_ARG_OPTIONAL),
        (flags & TW_ARG_IN_CONTEXT) != 0,
        false,
        (flags & TW_ARG_KEEP_DOUBLES) != 0,
        (flags & TW_ARG_UPDATED) && !d.infers,
        kind == TW_KIND_HOST && !d.is_plan ? option_named(name) : Option::kOther,
    };
    if (name == "order" && text(TW_ARG_DEFAULT) == "K") d.args[0].row_major_only = true;
  }

  // inspect.signature reads a builtin's signature from the first line.
  py::bytes docstring() const {
    return tw_op_text(d.op, TW_OP_NAME) + ("(" + signature + ")\n--\n\n") +
           tw_op_text(d.op, TW_OP_HELP) + "\n\nParameters\n----------" + parameters;
  }
};

// `remaining` is None, or for a plan the (place, kind, keyword_only) of each argument that is left.
py::object make_function(uintptr_t op, const py::str &module_name, const py::object &slow_path,
                         bool infers, const py::object &remaining) {
  auto holder = py::reinterpret_steal<py::object>(PyModule_Create(&holder_definition));
  if (!holder) throw py::error_already_set();
  Descriptor &d = descriptor_of(holder.ptr());
  py::list owned;
  d.owned = owned.inc_ref().ptr();
  d.op = reinterpret_cast<const tw_op *>(op);
  d.slow_path = keep(owned, slow_path);
  d.input_count = static_cast<int>(tw_op_number(d.op, TW_OP_INPUT_COUNT));
  const int64_t flags = tw_op_number(d.op, TW_OP_FLAGS);
  d.infers = infers;
  d.is_plan = !remaining.is_none();
  d.splits = flags & TW_OP_SPLITS;
  d.reshapes = (flags & TW_OP_RESHAPES) && !infers;
  d.uses_training = flags & TW_OP_USES_TRAINING;
  d.optional_outputs = flags & TW_OP_OPTIONAL_OUTPUTS;
  d.family = family_of(d.op);
  d.makes_empty = d.op == tw_op_find("empty");
  d.makes_zeros = d.op == tw_op_find("zeros");
  if (!d.is_plan && !infers && !std::strcmp(tw_op_text(d.op, TW_OP_MODULE), "np")) {
    d.numpy_function = keep(
        owned, py::getattr(py::module_::import("numpy"), tw_op_text(d.op, TW_OP_NAME), py::none()));
  }
  tw_context_init(&d.context, sizeof d.context);
  tw_params_init(d.op, d.params, static_cast<size_t>(tw_op_number(d.op, TW_OP_PARAMS_SIZE)));

  Builder builder = {d, owned};
  if (d.is_plan) {
    for (const py::handle &arg : remaining) {
      const auto [place, kind, keyword_only] = arg.cast<std::tuple<int64_t, int, bool>>();
      builder.add(place, kind, keyword_only);
    }
  } else {
    for (int64_t place = 0; place < tw_op_number(d.op, TW_OP_ARG_COUNT); place++) {
      builder.add(place, static_cast<int>(tw_arg_number(d.op, place, TW_ARG_KIND)),
                  tw_arg_number(d.op, place, TW_ARG_FLAGS) & TW_ARG_KEYWORD_ONLY);
    }
  }
  const auto entry = d.family == Family::kArray && d.numpy_function ? array_vectorcall : vectorcall;
  d.method = {tw_op_text(d.op, TW_OP_NAME),
              reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(entry)),
              METH_FASTCALL | METH_KEYWORDS, PyBytes_AS_STRING(keep(owned, builder.docstring()))};
  PyObject *function = PyCFunction_NewEx(&d.method, holder.ptr(), module_name.ptr());
  if (!function) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(function);
}

// The references are never dropped: the functions may be called until the process ends.
void share_objects(py::dict dtype_codes, py::dict dtypes, py::dict devices, py::object training,
                   py::object make_error, uintptr_t default_float) {
  if (!start_reusing_memory()) throw py::error_already_set();
  share({dtype_codes.release().ptr(),
         dtypes.release().ptr(),
         devices.release().ptr(),
         training.release().ptr(),
         make_error.release().ptr(),
         reinterpret_cast<const tw_dtype *>(default_float),
         {interned("__dlpack__").release().ptr(), interned("__dlpack_device__").release().ptr(),
          interned("__cuda_array_interface__").release().ptr()},
         {}});
}

void share_device_array(py::type type) {
  const auto offset = [&type](const char *name) {
    const py::object member = type.attr(name);
    return reinterpret_cast<PyMemberDescrObject *>(member.ptr())->d_member->offset;
  };
  device_array = {reinterpret_cast<PyTypeObject *>(type.inc_ref().ptr()), offset("_base"),
                  offset("_layout"), offset("_owner")};
}

// Python 3.12 does this itself. Before it, calling a subclass of functools.partial makes a tuple
// and a dict of the arguments, which adds a fifth to a small plan's time.
void inherit_vectorcall(const py::type &subclass) {
  auto *type = reinterpret_cast<PyTypeObject *>(subclass.ptr());
  if (PY_VERSION_HEX < 0x030c0000 && type->tp_call == type->tp_base->tp_call)
    type->tp_flags |= type->tp_base->tp_flags & Py_TPFLAGS_HAVE_VECTORCALL;
}

}  // namespace
}  // namespace twinops

PYBIND11_MODULE(_pybind11, module, py::mod_gil_not_used()) {
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
  module.def("share", twinops::share_objects);
  module.def("share_device_array", twinops::share_device_array);
  module.def("make_function", twinops::make_function);
  module.def("inherit_vectorcall", twinops::inherit_vectorcall);
  if (!twinops::add_program_call(module.ptr())) throw py::error_already_set();
}
