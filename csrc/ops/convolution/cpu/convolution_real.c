// Convolution, its transpose and their gradients.
#include "cpu/reduce.h"
#include "ops/convolution/cpu/depthwise.h"
#include "ops/convolution/cpu/direct.h"
#include "ops/convolution/cpu/patches.h"

twi_lane_count FOR_REAL(twi_convolution_lanes) = {LANES};

// An empty array may have no address, and is never read.
static const real *elements_of(const twi_array *array) {
  return array->count ? (const real *)array->data : no_bias;
}

static tw_status run_pass(twi_run *run, const twi_array *source, const twi_array *bias) {
  const twi_pass *pass = TWI_STATE_OF(run, twi_pass);
  const int64_t biases = bias ? bias->count : 0;
  real common_bias[TWI_DIRECT_ROWS];
  for (int i = 0; i < TWI_DIRECT_ROWS; i++) common_bias[i] = biases == 1 ? *(real *)bias->data : 0;
  twi_schedule scheduled;
  const twi_schedule *s = pass->phases == 1 ? &pass->only : &scheduled;
  for (int64_t phase = 0; phase < pass->phases; phase++) {
    if (phase) TWI_TRY(twi_check_interrupt(&run->team));
    if (pass->phases > 1) twi_schedule_phase(pass, phase, &scheduled);
    job j = {.pass = pass,
             .schedule = s,
             .source = elements_of(source) + s->part.source_offset,
             .weights = elements_of(&run->inputs[WEIGHT]) + s->part.weight_offset,
             .packed = run->step->packed,
             .bias = biases > 1 ? (const real *)bias->data : common_bias,
             .bias_step = biases > 1,
             .target = (real *)run->outputs[0].data + s->part.target_offset,
             .scratch = run->scratch,
             .activation = run->step->activation,
             .adds = run->req == TW_REQ_ADD};
    twi_task *task = s->method == TWI_DIRECT ? correlate_directly : correlate_depthwise;
    TWI_TRY(s->method >= TWI_TAP_BY_TAP
                ? correlate_by_products(&run->team, &j)
                : twi_parallel_for(&run->team, count_tasks(s), s->bands.tasks_each, task, &j));
  }
  return TW_OK;
}

tw_status FOR_REAL(twi_cpu_convolution)(twi_run *run) {
  return run_pass(run, &run->inputs[DATA], &run->inputs[BIAS]);
}

// ---- The weight's gradient: for each term and filter, the sum over pixels of source times target.
// It goes to a job's `weights`.

static __attribute__((noinline)) vreal load_apart(const real *source, int64_t step, int64_t count) {
  return load_run(source, step, count);
}

TWI_INLINE vreal load_along(view v, int64_t row, int64_t column, int64_t count) {
  const real *source = v.data + row * v.row + column * v.column;
  return v.column == 1 ? load_up_to(source, count) : load_apart(source, v.column, count);
}

// A product's vectors would be mostly padding for few filters. Each task is a filter and a channel.
static void sum_by_dots(void *argument, int64_t begin, int64_t end, int32_t worker) {
  enum { TAPS_AT_ONCE = 64, BOX_PIXELS = 128 * LANES };
  (void)worker;
  const job *j = argument;
  const twi_correlation *c = &j->schedule->part;
  const int64_t taps = twi_count_taps(c), pixels = c->samples * twi_count_pixels(c);
  const int64_t most = twi_min(BOX_PIXELS, 128 * c->axes[2].outputs);  // for short chains
  for (int64_t task = begin; task < end; task++) {
    const int64_t filter = task / c->channels, channel = task % c->channels;
    const real *source =
        j->source + (filter / c->filters * c->channels + channel) * c->source_channel;
    real *gradient = (real *)j->weights + filter * c->weight_filter + channel * c->weight_channel;
    for (int64_t first_tap = 0; first_tap < taps; first_tap += TAPS_AT_ONCE) {
      const int64_t count = twi_min(taps - first_tap, TAPS_AT_ONCE);
      double totals[TAPS_AT_ONCE][LANES];
      int64_t tap[TAPS_AT_ONCE][3];
      memset(totals, 0, (size_t)count * sizeof *totals);
      for (int64_t t = 0; t < count; t++) locate_tap(c, first_tap + t, tap[t]);
      for (int64_t pixel = 0; pixel < pixels;) {
        int64_t sample = pixel, first[3];
        const box outputs = find_box(c, &sample, twi_min(pixels - pixel, most), first);
        const view target = target_view(
            c, j->target + sample * c->target_sample + filter * c->target_filter, first);
        for (int64_t t = 0; t < count; t++) {
          view to = target, from = {.data = (real *)source + sample * c->source_sample};
          box n = outputs;
          if (!find_tap(c, first, tap[t], &to, &from, &n)) continue;
          vreal sum = {0};
          for (int64_t row = 0; row < n.rows; row++) {
            vreal in_row = {0};
            for (int64_t i = 0; i < n.columns; i += LANES) {
              in_row = v_fma(load_along(from, row, i, n.columns - i),
                             load_along(to, row, i, n.columns - i), in_row);
            }
            sum += in_row;
          }
          add_to_doubles(totals[t], sum);
        }
        pixel += outputs.rows * outputs.columns;
      }
      for (int64_t t = 0; t < count; t++) {
        double total = 0;
        for (int lane = 0; lane < LANES; lane++) total += totals[t][lane];
        real *to = gradient + weight_of_tap(c, tap[t]);
        *to = j->adds ? *to + (real)total : (real)total;
      }
    }
  }
}

static tw_status find_weight_gradient(twi_run *run, const twi_array *source,
                                      const twi_array *target) {
  const twi_pass *pass = TWI_STATE_OF(run, twi_pass);
  const twi_convolution *layer = &pass->layer;
  twi_schedule s = {.part = layer->whole};
  twi_correlation *c = &s.part;
  twi_simplify_axes(c);
  job j = {.schedule = &s,
           .source = (const real *)source->data + c->source_offset,
           .weights = (const real *)run->outputs[WEIGHT].data,
           .target = (real *)target->data,
           .scratch = run->scratch,
           .adds = run->req == TW_REQ_ADD};
  const int64_t taps = twi_count_taps(c), pixels = c->samples * twi_count_pixels(c);
  const int64_t work = twi_mul_saturated(taps, pixels / 8 + 40);  // of a channel and a filter
  if (twi_schedule_depthwise(&s, pass)) {
    return twi_parallel_for(&run->team, s.bands.group_runs, TWI_LEAST_TASK_WORK / LANES / work + 1,
                            sum_depthwise, &j);
  }
  if (c->filters <= TWI_FEW) {
    return twi_parallel_for(&run->team, c->groups * c->filters * c->channels,
                            TWI_LEAST_TASK_WORK / work + 1, sum_by_dots, &j);
  }
  // The target is the patches of a kernel with one tap.
  twi_correlation plain = {.channels = c->filters,
                           .source_sample = c->target_sample,
                           .source_channel = c->target_filter};
  for (int i = 0; i < 3; i++) {
    const twi_tap_axis *a = &c->axes[i];
    plain.axes[i] =
        (twi_tap_axis){a->outputs, a->outputs, 1, 1, 1, .source_stride = a->target_stride};
  }
  // Patches are the quicker to pack with their contiguous axis along the rows. But with few pixels,
  // it matters more that the result's rows are contiguous.
  const bool filters_are_rows = layer->channels_last || pixels < c->filters;
  const patches of_source = {{pack_patches},
                             c,
                             .pixels_are_rows = filters_are_rows,
                             .taps_are_outer = layer->channels_last};
  const patches of_target = {{pack_patches}, &plain, .pixels_are_rows = !filters_are_rows};
  const int64_t terms = c->channels * taps;
  const int64_t source_group = c->channels * c->source_channel;
  const int64_t target_group = c->filters * c->target_filter;
  const twi_matrix result = twi_row_major(j.weights, terms);
  const twi_product product = {
      .rows = filters_are_rows ? c->filters : terms,
      .left = twi_row_major(filters_are_rows ? j.target : j.source, 0),
      .right = {twi_row_major(filters_are_rows ? j.source : j.target, 0), pixels,
                filters_are_rows ? terms : c->filters, 1, TWI_STRIDED},
      .result = filters_are_rows ? result : twi_transposed(result),
      .left_packer = filters_are_rows ? &of_target.packer : &of_source.packer,
      .right_packer = filters_are_rows ? &of_source.packer : &of_target.packer,
      .scratch = run->scratch,
      .adds = j.adds};
  const twi_batch_axis groups = {
      c->groups,
      {filters_are_rows ? target_group : source_group,
       filters_are_rows ? source_group : target_group, 0, c->weight_group}};
  return FOR_REAL(twi_multiply_batch)(&run->team, &product, &groups, 1);
}

// A gradient that is not wanted is absent, and so has no elements.
tw_status FOR_REAL(twi_cpu_convolution_backward)(twi_run *run) {
  const twi_convolution *layer = &TWI_STATE_OF(run, twi_pass)->layer;
  const twi_array *data = &run->inputs[DATA], *head = &run->inputs[OUTPUT_GRAD];
  const twi_array *grads = run->outputs;
  for (int i = DATA; i <= BIAS; i++) {
    const bool is_zero = !head->count || (i == WEIGHT && !data->count);
    if (grads[i].count && is_zero) TWI_TRY(twi_copy_or_clear(run, &grads[i], NULL));
  }
  if (!head->count) return TW_OK;
  if (grads[DATA].count) TWI_TRY(run_pass(run, head, NULL));
  if (grads[WEIGHT].count && data->count) {
    TWI_TRY(layer->is_transposed ? find_weight_gradient(run, data, head)
                                 : find_weight_gradient(run, head, data));
  }
  if (!grads[BIAS].count) return TW_OK;
  int64_t shape[4];
  const twi_array arrays[] = {twi_bias_against(grads[BIAS], head, layer->channels_last, shape),
                              *head};
  return TWI_ISA(twi_cpu_reduce)(&run->team, TWI_REDUCE_SUM, NULL, arrays, run->req);
}
