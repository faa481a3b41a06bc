// Running a call whose arguments have been read. A function here that returns null with no
// exception set has changed nothing, and leaves the call to the slow path.
#pragma once

#include "frame.h"

namespace twinops {

PyObject *run(Frame &frame);
// Runs into frame.outputs, which are the memory of `result`, and returns that.
PyObject *run_into(Frame &frame, Owned result);
// The same for one ndarray.
PyObject *run_into_array(Frame &frame, Owned array);
PyObject *fail(const Frame &frame, tw_status status);

// The slow path words NumPy's refusals as ours. Any other exception stays set.
PyObject *leave_error_to_slow_path();

PyObject *reshape(Frame &frame);  // into a view, if one can have that shape
PyObject *split_into_views(Frame &frame);
PyObject *split_into_copies(Frame &frame);

// For a frame that has extras.
PyObject *run_ordinary(Frame &frame, const Call &call);

}  // namespace twinops
