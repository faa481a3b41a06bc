// Pooling, forward: a thread for each small window, and a warp or a block for each large one.
#include "ops/pooling.cuh"

namespace twinops {

// ---- Reductions. An `index` is an element's offset in its plane. They may come in any order.

template <typename real>
struct Sum {
  real value = 0;
  __device__ void take(real term, int64_t) { value += term; }
  __device__ void merge(Sum other) { value += other.value; }
  __device__ Sum across(int lanes) const { return {from_other_lane(value, lanes)}; }
  __device__ void note(Record, int64_t) const {}
  __device__ real result(const twi_pooling &p, const Pixel &at) const {
    if (p.type == TW_POOL_AVG) return value / divisor_of<real>(p, at.slice, at.row, at.column);
    return p.power == 1 ? value : p.power == 2 ? sqrt(value) : cbrt(value);
  }
};

template <typename real>
struct Maximum {
  real value = -INFINITY;
  __device__ void take(real term, int64_t) { value = term > value || term != term ? term : value; }
  __device__ void merge(Maximum other) { take(other.value, 0); }
  __device__ Maximum across(int lanes) const { return {from_other_lane(value, lanes)}; }
  __device__ void note(Record, int64_t) const {}
  __device__ real result(const twi_pooling &, const Pixel &) const { return value; }
};

template <typename real, typename Index>
struct FirstMaximum {
  using Unsigned = std::make_unsigned_t<Index>;
  real value = -INFINITY;
  Index index = -1;  // as in the record; unsigned, it is later than any other
  __device__ void take(real term, int64_t at) {
    const bool is_nan = term != term, ties = term == value || (is_nan && value != value);
    if (ties ? static_cast<Unsigned>(at) < static_cast<Unsigned>(index) : term > value || is_nan)
      *this = {term, static_cast<Index>(at)};
  }
  __device__ void merge(FirstMaximum other) { take(other.value, other.index); }
  __device__ FirstMaximum across(int lanes) const {
    return {from_other_lane(value, lanes), from_other_lane(index, lanes)};
  }
  __device__ void note(Record record, int64_t output) const { record.set(output, index); }
  __device__ real result(const twi_pooling &, const Pixel &) const { return value; }
};

// ---- Kernels

template <typename T>
struct Pooling {
  twi_pooling p;
  Pixels pixels;
  const T *data;
  T *target;
  Record record;
  bool adds;
  int64_t plane_inputs, plane_outputs;
  int64_t slice_step, row_step;  // in the data
};

struct Window {
  int64_t first;  // the index of its first cell
  int64_t slices, rows, columns;
};

template <typename T>
TWI_DEVICE Window window_at(const Pooling<T> &job, const Pixel &at) {
  const twi_span slices = twi_window_cells(&job.p.axes[0], at.slice);
  const twi_span rows = twi_window_cells(&job.p.axes[1], at.row);
  const twi_span columns = twi_window_cells(&job.p.axes[2], at.column);
  return {slices.begin * job.slice_step + rows.begin * job.row_step +
              columns.begin * job.p.channels + at.channel,
          twi_span_length(slices), twi_span_length(rows), twi_span_length(columns)};
}

template <bool kOfChannels, typename T, int N, typename Reduction>
TWI_DEVICE void finish(const Pooling<T> &job, const Pixel &at, const Reduction (&totals)[N]) {
  const Bundle<T, kOfChannels, N> bundle(job.p, at, job.plane_outputs);
  const int64_t output = at.plane * job.plane_outputs + at.index;
  Pack<T, N> results;
#pragma unroll
  for (int i = 0; i < N; i++) {
    results.items[i] = narrow<T>(static_cast<Real<T>>(totals[i].result(job.p, at)));
    if (i < bundle.count) totals[i].note(job.record, output + i * bundle.step);
  }
  if (job.target) bundle.deliver(job.target + output, results, job.adds);
}

// A patch's loads are all issued before the first is used. The usual windows are one patch.
constexpr int kPatch = 3;

template <typename T, bool kOfChannels, int N, typename Reduction>
TWI_DEVICE void take_patch(const Pooling<T> &job, Bundle<T, kOfChannels> bundle, const T *plane,
                           int first, int rows, int columns, Reduction (&totals)[N]) {
  const auto is_inside = [&](int i) { return i / kPatch < rows && i % kPatch < columns; };
  const auto index = [&](int i) {
    return first + i / kPatch * static_cast<int>(job.row_step) +
           i % kPatch * static_cast<int>(job.p.channels);
  };
  Pack<T, N> cells[kPatch * kPatch];
#pragma unroll
  for (int i = 0; i < kPatch * kPatch; i++) {
    if (is_inside(i)) cells[i] = bundle.load(plane + index(i));
  }
  const auto take_all = [&](int32_t power) {
#pragma unroll
    for (int i = 0; i < kPatch * kPatch; i++) {
#pragma unroll
      for (int c = 0; c < N; c++) {
        if (is_inside(i))
          totals[c].take(to_power(widen(cells[i].items[c]), power), index(i) + c * kOfChannels);
      }
    }
  };
  if (std::is_same_v<Reduction, Sum<Real<T>>> && job.p.power > 1) return take_all(job.p.power);
  take_all(1);
}

// For planes whose indices fit an int.
template <typename T, bool kOfChannels, typename Reduction>
TWI_KERNEL_OF(kThreads, 2)
pool_by_threads(const __grid_constant__ Pooling<T> job) {
  using Own = Bundle<T, kOfChannels>;
  for (int64_t i = thread_number(); i < job.pixels.count; i += thread_count()) {
    const Pixel at = job.pixels.at(i, Own::kChannels, Own::kPlanes);
    const Own bundle(job.p, at, job.plane_inputs);
    const Window window = window_at(job, at);
    const int rows = static_cast<int>(window.rows), columns = static_cast<int>(window.columns);
    Reduction totals[kBundle<T>];
#pragma unroll 1
    for (int slice = 0; slice < static_cast<int>(window.slices); slice++) {
#pragma unroll 1
      for (int row = 0; row < rows; row += kPatch) {
#pragma unroll 1
        for (int column = 0; column < columns; column += kPatch) {
          const int64_t first =
              window.first + slice * job.slice_step + row * job.row_step + column * job.p.channels;
          take_patch(job, bundle, job.data + at.plane * job.plane_inputs, static_cast<int>(first),
                     rows - row, columns - column, totals);
        }
      }
    }
    finish<kOfChannels>(job, at, totals);
  }
}

// `team` threads share a window: a warp, or the whole block.
template <typename T, typename Reduction>
TWI_KERNEL_OF(kThreads, 3)
pool_by_teams(const __grid_constant__ Pooling<T> job, int team) {
  Reduction *of_warps = shared_memory<Reduction>();
  const int member = threadIdx.x % team;
  for (int64_t i = thread_number() / team; i < job.pixels.count; i += thread_count() / team) {
    const Pixel at = job.pixels.at(i, 1, 1);
    const Window window = window_at(job, at);
    const T *plane = job.data + at.plane * job.plane_inputs;
    // Members take a row each where rows are shorter than the team and there are more of them.
    const bool by_rows = window.columns < team && window.columns < window.rows;
    Reduction total[1];
#pragma unroll 1
    for (int64_t slice = 0; slice < window.slices; slice++) {
#pragma unroll 1
      for (int64_t row = by_rows ? member : 0; row < window.rows; row += by_rows ? team : 1) {
        const int64_t start = window.first + slice * job.slice_step + row * job.row_step;
#pragma unroll 4
        for (int64_t column = by_rows ? 0 : member; column < window.columns;
             column += by_rows ? 1 : team) {
          const int64_t index = start + column * job.p.channels;
          total[0].take(to_power(widen(plane[index]), job.p.power), index);
        }
      }
    }
#pragma unroll
    for (int distance = kWarp / 2; distance; distance /= 2)
      total[0].merge(total[0].across(distance));
    if (team > kWarp) {
      if (!lane()) of_warps[member / kWarp] = total[0];
      __syncthreads();
#pragma unroll 1
      for (int warp = 1; !member && warp < team / kWarp; warp++) total[0].merge(of_warps[warp]);
      __syncthreads();
    }
    if (!member) finish<false>(job, at, total);
  }
}

// For 64-bit integers, which no float holds: a thread for each window.
TWI_KERNEL_OF(kThreads, 2)
pool_integers(const __grid_constant__ Pooling<int64_t> job) {
  for (int64_t i = thread_number(); i < job.pixels.count; i += thread_count()) {
    const Pixel at = job.pixels.at(i, 1, 1);
    const int64_t *plane = job.data + at.plane * job.plane_inputs;
    const int64_t index =
        twi_find_integer_maximum(&job.p, plane, at.slice, at.row, at.column, at.channel);
    const uint64_t maximum = index < 0 ? job.p.lowest : plane[index];
    if (job.target) job.target[i] = job.adds ? job.target[i] + maximum : maximum;
    if (job.record.data) job.record.set(i, index);
  }
}

// ---- Launchers

// A thread's bundle has this many `channels` and `planes`.
template <typename T>
static Pooling<T> job_of(const twi_pooling &p, const void *data, void *target, void *record,
                         bool adds, int channels, int planes) {
  const int64_t row_step = p.axes[2].size * p.channels;
  return {p,
          Pixels(p, &twi_window_axis::windows, channels, planes),
          static_cast<const T *>(data),
          static_cast<T *>(target),
          Record(p, record),
          adds,
          twi_plane_inputs(&p),
          twi_plane_outputs(&p),
          p.axes[1].size * row_step,
          row_step};
}

// The threads that share a window. One alone would take long over a large window, lose precision
// in its sum, and read a long row uncoalesced.
static int team_for(const twi_pooling &p) {
  int64_t cells = 1;
  for (const twi_window_axis &axis : p.axes) cells *= twi_max(twi_min(axis.kernel, axis.size), 1);
  if (cells >= 8192) return kThreads;
  const int64_t most = p.type == TW_POOL_MAX ? 1024 : TWI_LONGEST_SUM;
  const bool has_long_rows = p.channels == 1 && twi_min(p.axes[2].kernel, p.axes[2].size) >= kWarp;
  return has_long_rows || cells > most || twi_plane_inputs(&p) > INT32_MAX ? kWarp : 1;
}

// Teams take a wider reduction than threads: double for long sums, and 64 bits for indices.
template <typename T, typename OfTeams, typename OfThreads = OfTeams>
static void launch_pooling(Run &run, const twi_pooling &p, const void *data, void *target,
                           void *record, bool adds) {
  const int team = team_for(p), bundle = team == 1 ? kBundle<T> : 1;
  const bool of_channels = bundles_channels<T>(p, data, target);
  const Pooling<T> job =
      job_of<T>(p, data, target, record, adds, of_channels ? bundle : 1, of_channels ? 1 : bundle);
  if (team > 1) {
    const Grid grid = run.blocks_for(twi_ceil_div(job.pixels.count, kThreads / team),
                                     sizeof(OfTeams) * kThreads / kWarp);
    return run.launch(pool_by_teams<T, OfTeams>, grid, job, team);
  }
  run.launch(
      of_channels ? pool_by_threads<T, true, OfThreads> : pool_by_threads<T, false, OfThreads>,
      run.threads_for(job.pixels.count), job);
}

void pool(Run &run, const twi_pooling &p, const void *data, void *target, void *record, bool adds) {
  if (!twi_is_float(p.dtype)) {
    const Pooling<int64_t> job = job_of<int64_t>(p, data, target, record, adds, 1, 1);
    return run.launch(pool_integers, run.threads_for(job.pixels.count), job);
  }
  with_float(p.dtype, [&](auto element) {
    using T = decltype(element);
    const auto launch =
        p.type != TW_POOL_MAX ? launch_pooling<T, Sum<double>, Sum<Real<T>>>
        : record ? launch_pooling<T, FirstMaximum<Real<T>, int64_t>, FirstMaximum<Real<T>, int32_t>>
                 : launch_pooling<T, Maximum<Real<T>>>;
    launch(run, p, data, target, record, adds);
  });
}

// The operator's state starts with the geometry.
static void pool_any(Run &run, const Job &job, const twi_array &record) {
  const twi_pooling &p = state_of<twi_pooling>(job);
  const twi_array &data = job.inputs[0], &output = job.outputs[0];
  if (!twi_is_dilated(&p))
    return pool(run, p, data.data, output.data, record.data, job.req == TW_REQ_ADD);
  for_each_phase(run, p, [&](twi_phase &phase, int64_t recorded) {
    const twi_array cells = stage_part(run, data, phase.cells, true);
    const twi_array pooled = stage_part(run, output, phase.windows, false);
    pool(run, phase.pooling, cells.data, pooled.data, record_from(record, recorded), false);
    copy_array(run, twi_part_of(&output, &phase.windows), pooled, job.req);
  });
}

TWI_GPU_KERNEL(pooling_record, TWI_GPU_SCRATCH) { pool_any(run, job, job.outputs[1]); }
TWI_GPU_KERNEL(pooling, TWI_ADDS | TWI_GPU_SCRATCH) { pool_any(run, job, {}); }

}  // namespace twinops
