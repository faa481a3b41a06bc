// What pooling's two passes share.
#pragma once

#include "ops/pooling/phases.h"
#include "primitives/copy.cuh"
#include "primitives/layout.cuh"
#include "runtime/elements.cuh"

namespace twinops {

// A thread works on a bundle of elements that have the same windows, and so finds those only once:
// neighbouring channels if they come last and are aligned, and otherwise neighbouring planes.
template <typename T>
constexpr int kBundle = sizeof(T) == 8 ? 2 : 4;

template <typename T, typename... Pointers>
bool bundles_channels(const twi_pooling &p, Pointers... pointers) {
  return p.channels % kBundle<T> == 0 && (is_aligned(pointers, sizeof(T) * kBundle<T>) && ...);
}

// The first element of a bundle, in the input or in the output.
struct Pixel {
  int64_t plane, slice, row, column, channel;
  int64_t index;  // its offset in its plane
};

// Numbers the bundles of an array in row-major order.
struct Pixels {
  Divisor across_channels, columns, rows, slices;
  int64_t in_plane, count;

  Pixels(const twi_pooling &p, int64_t twi_window_axis::*length, int channels, int planes)
      : across_channels(p.channels / channels),
        columns(p.axes[2].*length),
        rows(p.axes[1].*length),
        slices(p.axes[0].*length),
        in_plane(slices.value * rows.value * columns.value * across_channels.value),
        count(in_plane * twi_ceil_div(p.planes, planes)) {}

  __device__ __forceinline__ Pixel at(int64_t number, int channels, int planes) const {
    Pixel pixel;
    int64_t rest = number;
    pixel.channel = across_channels.value > 1 ? across_channels.peel(rest) * channels : 0;
    pixel.column = columns.peel(rest);
    pixel.row = rows.peel(rest);
    pixel.slice = slices.value > 1 ? slices.peel(rest) : 0;
    pixel.plane = rest * planes;
    pixel.index = (number - rest * in_plane) * channels;
    return pixel;
  }
};

// Reads and writes a bundle in an array with planes of `plane_size`.
template <typename T, bool kOfChannels, int N = kBundle<T>>
struct Bundle {
  static constexpr int kChannels = kOfChannels ? N : 1, kPlanes = kOfChannels ? 1 : N;
  int count;  // less than N at the last planes
  int64_t step;

  __device__ Bundle(const twi_pooling &p, const Pixel &at, int64_t plane_size)
      : count(kOfChannels ? N : static_cast<int>(twi_min(N, p.planes - at.plane))),
        step(kOfChannels ? 1 : plane_size) {}

  // Past `count` it repeats the first, which costs less than a branch.
  __device__ __forceinline__ int64_t offset(int i) const { return i < count ? i * step : 0; }

  __device__ __forceinline__ Pack<T, N> load(const T *source) const {
    Pack<T, N> pack;
    if constexpr (kOfChannels) {
      pack = load_pack<N>(source);
    } else {
#pragma unroll
      for (int i = 0; i < N; i++) pack.items[i] = source[offset(i)];
    }
    return pack;
  }

  __device__ __forceinline__ void deliver(T *target, Pack<T, N> results, bool adds) const {
    if (adds) {
      const Pack<T, N> old = load(target);
#pragma unroll
      for (int i = 0; i < N; i++) results.items[i] = plus(old.items[i], results.items[i]);
    }
    if constexpr (kOfChannels) {
      store_pack(target, results);
    } else {
#pragma unroll
      for (int i = 0; i < N; i++) {
        if (i < count) target[i * step] = results.items[i];
      }
    }
  }
};

// Where the maxima are: see twi_pooling.
struct Record {
  void *data;
  bool is_wide;

  Record(const twi_pooling &p, void *data)
      : data(data), is_wide(twi_record_dtype(&p) == TW_INT64) {}

  __device__ int64_t get(int64_t i) const {
    return is_wide ? static_cast<const int64_t *>(data)[i] : static_cast<const int32_t *>(data)[i];
  }
  __device__ void set(int64_t i, int64_t index) const {
    if (is_wide) {
      static_cast<int64_t *>(data)[i] = index;
    } else {
      static_cast<int32_t *>(data)[i] = static_cast<int32_t>(index);
    }
  }
};

template <typename real>
TWI_DEVICE real to_power(real x, int32_t power) {
  return power == 1 ? x : power == 2 ? x * x : x * x * x;
}

template <typename real>
TWI_DEVICE real divisor_of(const twi_pooling &p, int64_t slice, int64_t row, int64_t column) {
  return static_cast<real>(twi_window_divisor(&p.axes[0], slice, p.counts_padding)) *
         static_cast<real>(twi_window_divisor(&p.axes[1], row, p.counts_padding)) *
         static_cast<real>(twi_window_divisor(&p.axes[2], column, p.counts_padding));
}

// Calls `body(phase, recorded)` for each phase of a dilated pooling. `recorded` counts the
// windows of those before. They all take the same scratch.
template <typename Body>
void for_each_phase(Run &run, const twi_pooling &whole, Body body) {
  const int64_t taken = run.scratch_bytes, count = twi_phase_count(&whole);
  int64_t most = taken;
  for (int64_t number = 0, recorded = 0; number < count; number++) {
    twi_phase phase;
    twi_find_phase(&whole, number, &phase);
    run.scratch_bytes = taken;
    body(phase, recorded);
    most = twi_max(most, run.scratch_bytes);
    recorded += phase.windows.count;
  }
  run.scratch_bytes = most;
}

// A dense array in scratch, for a phase's part of `whole`. With `is_read` it holds that part.
inline twi_array stage_part(Run &run, twi_array whole, twi_lattice &lattice, bool is_read) {
  if (!twi_is_present(&whole)) return whole;
  if (!run.is_live()) lattice.offset = 0;  // there is no data to point into
  const twi_array part = twi_part_of(&whole, &lattice);
  const twi_array dense = twi_dense_like(part, run.take<char>(twi_array_bytes(&part)));
  if (is_read) copy_array(run, dense, part, TW_REQ_WRITE);
  return dense;
}

// The place of a phase in the record of the whole pooling.
inline char *record_from(const twi_array &record, int64_t recorded) {
  return record.data ? record.data + recorded * twi_dtype_size(record.dtype) : nullptr;
}

// `target` or `record` may be NULL. The result must not be empty.
void pool(Run &run, const twi_pooling &pooling, const void *data, void *target, void *record,
          bool adds);

}  // namespace twinops
