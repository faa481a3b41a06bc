// Operands of map and reduce for a kernel that works on each line along one axis.
#pragma once

#include "math/lines.h"
#include "primitives/map.cuh"

namespace twinops {

// It gives dense arrays the shape (outer, length, inner), or one that broadcasts to it. They borrow
// that from this object.
class Lines {
 public:
  explicit Lines(twi_lines lines)
      : whole_{lines.outer, lines.length, lines.inner},
        per_line_{lines.outer, 1, lines.inner},
        along_{1, lines.length, 1} {}

  twi_array whole(const twi_array &array) const { return reshaped(array, whole_); }
  twi_array per_line(const twi_array &array) const { return reshaped(array, per_line_); }
  twi_array per_position(const twi_array &array) const { return reshaped(array, along_); }
  twi_array positions() const { return indices_of(along_, 3); }

  // Scratch with one element for each line.
  template <typename real>
  twi_array take_per_line(Run &run) const {
    const int64_t count = per_line_[0] * per_line_[2];
    return {reinterpret_cast<char *>(run.take<real>(count)),
            per_line_,
            nullptr,
            count,
            kDtypeOf<real>,
            3,
            {}};
  }

 private:
  static twi_array reshaped(const twi_array &array, const int64_t *shape) {
    return {array.data, shape, nullptr, array.count, array.dtype, 3, array.device};
  }
  int64_t whole_[3], per_line_[3], along_[3];
};

// As twi_check_lengths; the error is deferred. `name` lasts as long as the library.
void check_lengths(Run &run, const twi_array &lengths, const char *name, int64_t longest);

}  // namespace twinops
