// Pooling, backward. Each cell gathers from the windows that read it, so there are no atomic adds
// and the result is the same on every run.
#include "ops/pooling.cuh"

namespace twinops {

template <typename T>
struct PoolingGradient {
  twi_pooling p;
  Pixels pixels;
  const T *data, *output, *output_grad;
  T *target;
  Record record;
  bool adds;
  int64_t plane_inputs, plane_outputs;
};

// `index` is the cell's offset in its plane, and `output` the window's in the whole result.
template <bool kIsMax, typename T, bool kOfChannels, int N>
TWI_DEVICE void take_window(const PoolingGradient<T> &job, Bundle<T, kOfChannels> windows,
                            int64_t index, int64_t output, const Pixel &window,
                            Real<T> (&sums)[N]) {
  using real = Real<T>;
  const Pack<T, N> grads = windows.load(job.output_grad + output);
  const bool averages = !kIsMax && job.p.type == TW_POOL_AVG;
  const real scale =
      averages ? 1 / divisor_of<real>(job.p, window.slice, window.row, window.column) : 1;
#pragma unroll
  for (int c = 0; c < N; c++) {
    const real grad = widen(grads.items[c]);
    if constexpr (kIsMax) {
      sums[c] += job.record.get(output + windows.offset(c)) == index + c * kOfChannels ? grad : 0;
    } else if (job.p.power == 1) {
      sums[c] += grad * scale;
    } else {
      const real divisor = to_power(widen(job.output[output + windows.offset(c)]), job.p.power - 1);
      if (divisor != 0) sums[c] += grad / divisor;
    }
  }
}

template <typename T, bool kOfChannels, bool kIsMax>
TWI_KERNEL_OF(kThreads, 3)
gather_gradients(const __grid_constant__ PoolingGradient<T> job) {
  using Own = Bundle<T, kOfChannels>;
  constexpr int N = kBundle<T>;
  const twi_window_axis *axes = job.p.axes;
  for (int64_t i = thread_number(); i < job.pixels.count; i += thread_count()) {
    const Pixel at = job.pixels.at(i, Own::kChannels, Own::kPlanes);
    const Own cells(job.p, at, job.plane_inputs), windows(job.p, at, job.plane_outputs);
    const twi_span slices = twi_cell_windows(&axes[0], at.slice),
                   rows = twi_cell_windows(&axes[1], at.row),
                   columns = twi_cell_windows(&axes[2], at.column);
    Real<T> sums[N] = {};
    Pixel window;
#pragma unroll 1
    for (window.slice = slices.begin; window.slice < slices.end; window.slice++) {
#pragma unroll 1
      for (window.row = rows.begin; window.row < rows.end; window.row++) {
        const int64_t row =
            (at.plane * axes[0].windows + window.slice) * axes[1].windows + window.row;
#pragma unroll 1
        for (window.column = columns.begin; window.column < columns.end; window.column++) {
          const int64_t output =
              (row * axes[2].windows + window.column) * job.p.channels + at.channel;
          take_window<kIsMax>(job, windows, at.index, output, window, sums);
        }
      }
    }
    const int64_t cell = at.plane * job.plane_inputs + at.index;
    Pack<T, N> results;
#pragma unroll
    for (int c = 0; c < N; c++) {
      // Lp's factor of x^(p - 1). A cell with no weight gets 0 even if it is not finite.
      if (!kIsMax && job.p.power > 1 && sums[c] != 0)
        sums[c] *= to_power(widen(job.data[cell + cells.offset(c)]), job.p.power - 1);
      results.items[c] = narrow<T>(sums[c]);
    }
    cells.deliver(job.target + cell, results, job.adds);
  }
}

// Without `given_record`, a max pooling finds its maxima again.
static void find_gradient(Run &run, const twi_pooling &p, const twi_array &data,
                          const twi_array &output, const twi_array &head,
                          const twi_array &given_record, const twi_array &target, bool adds) {
  const bool is_max = p.type == TW_POOL_MAX;
  void *record = given_record.data;
  if (is_max && !twi_is_present(&given_record)) {
    record = run.take<char>(head.count * twi_dtype_size(twi_record_dtype(&p)));
    pool(run, p, data.data, nullptr, record, false);
  }
  with_float(target.dtype, [&](auto element) {
    using T = decltype(element);
    constexpr int N = kBundle<T>;
    const bool of_channels = bundles_channels<T>(p, head.data, target.data);
    const PoolingGradient<T> gradient = {
        p,
        Pixels(p, &twi_window_axis::size, of_channels ? N : 1, of_channels ? 1 : N),
        data_of<T>(data),
        data_of<T>(output),
        data_of<T>(head),
        data_of<T>(target),
        Record(p, record),
        adds,
        twi_plane_inputs(&p),
        twi_plane_outputs(&p)};
    const auto for_max =
        of_channels ? gather_gradients<T, true, true> : gather_gradients<T, false, true>;
    const auto for_sums =
        of_channels ? gather_gradients<T, true, false> : gather_gradients<T, false, false>;
    run.launch(is_max ? for_max : for_sums, run.threads_for(gradient.pixels.count), gradient);
  });
}

TWI_GPU_KERNEL(pooling_backward, TWI_ADDS | TWI_GPU_SCRATCH) {
  const twi_pooling &p = state_of<twi_pooling>(job);
  const twi_array &data = job.inputs[0], &output = job.inputs[1], &head = job.inputs[2],
                  &record = job.inputs[3], &target = job.outputs[0];
  if (head.count && !twi_is_dilated(&p))
    return find_gradient(run, p, data, output, head, record, target, job.req == TW_REQ_ADD);
  fill_array(run, target, 0, job.req);
  if (!head.count) return;
  const bool is_lp = p.type == TW_POOL_LP, is_max = p.type == TW_POOL_MAX;
  const twi_array absent = {};
  for_each_phase(run, p, [&](twi_phase &phase, int64_t recorded) {
    if (!phase.cells.count) return;
    const bool reads_data = is_lp || (is_max && !twi_is_present(&record));
    twi_array own_record = is_max ? record : absent;
    own_record.data = record_from(own_record, recorded);
    const twi_array cells = stage_part(run, reads_data ? data : absent, phase.cells, true);
    const twi_array pooled = stage_part(run, is_lp ? output : absent, phase.windows, true);
    const twi_array own_head = stage_part(run, head, phase.windows, true);
    const twi_array gradient = stage_part(run, target, phase.cells, false);
    find_gradient(run, phase.pooling, cells, pooled, own_head, own_record, gradient, false);
    copy_array(run, twi_part_of(&target, &phase.cells), gradient, job.req);
  });
}

}  // namespace twinops
