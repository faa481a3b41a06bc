// The base class of pkg.Program, which makes its call a vectorcall.
#pragma once

#include "descriptor.h"

namespace twinops {

// ProgramCall(address, keywords, slow_path). `address` is a tw_program's, which `slow_path` keeps
// alive, or 0 to leave every call to that. `keywords` is a tuple of "out" and the inputs' names.
PyObject *make_program_call_type();

}  // namespace twinops
