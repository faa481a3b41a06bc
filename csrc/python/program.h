// The base class of pkg.Program, which makes its call a vectorcall.
#pragma once

#include "descriptor.h"

namespace twinops {

// Adds these two to the module, or returns false with an exception set. Both trust their callers.
//
// ProgramCall(address, keywords, slow_path). `address` is a tw_program's, which `slow_path` keeps
// alive, or 0 to leave every call to that. `keywords` is a tuple of "out" and the inputs' names.
//
// run_recent(variants, output_names, feed), for pkg/onnx/_session.py. It runs the first of a tuple
// of _Variants that is for those arguments and returns a list, or returns None.
bool add_program_call(PyObject *module);

}  // namespace twinops
