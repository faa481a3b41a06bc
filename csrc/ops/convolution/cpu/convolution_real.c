// Convolution, its transpose and their gradients.
#include "cpu/reduce.h"
#include "ops/convolution/cpu/direct.h"
#include "ops/convolution/cpu/patches.h"

twi_lane_count FOR_REAL(twi_convolution_lanes) = {LANES};

// An empty array may have no address, and is never read.
static const real *elements_of(const twi_array *array) {
  return array->count ? (const real *)array->data : no_bias;
}

static tw_status run_pass(twi_run *run, const twi_array *source, const twi_array *bias) {
  const twi_pass *pass = TWI_STATE_OF(run, twi_pass);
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
             .bias = bias ? (const real *)bias->data : NULL,
             .target = (real *)run->outputs[0].data + s->part.target_offset,
             .scratch = run->scratch,
             .activation = run->step->activation,
             .adds = run->req == TW_REQ_ADD};
    TWI_TRY((s->method == TWI_DIRECT ? correlate_directly : correlate_by_products)(&run->team, &j));
  }
  return TW_OK;
}

tw_status FOR_REAL(twi_cpu_convolution)(twi_run *run) {
  return run_pass(run, &run->inputs[DATA], &run->inputs[BIAS]);
}

// ---- The weight's gradient: for each term and filter, the sum over pixels of source times target

typedef struct gradient_job {
  twi_correlation c;
  const real *source, *target;
  real *gradient;
  bool adds;
} gradient_job;

TWI_INLINE vreal dot_rows(view a, view b, box n, const int64_t a_step, const int64_t b_step) {
  vreal sums[2] = {0};
  for (int64_t row = 0; row < n.rows; row++) {
    const real *x = a.data + row * a.row, *y = b.data + row * b.row;
    vreal sum = {0};
    int64_t i = 0;
    for (; i + LANES < n.columns; i += LANES) {
      sum = v_fma(load_run(x + i * a_step, a_step, LANES + 1),
                  load_run(y + i * b_step, b_step, LANES + 1), sum);
    }
    sums[0] += sum;
    sums[1] = v_fma(load_run(x + i * a_step, a_step, n.columns - i),
                    load_run(y + i * b_step, b_step, n.columns - i), sums[1]);
  }
  return sums[0] + sums[1];
}

// A product's vectors would be mostly padding for few filters. Each task is a filter and a channel.
static void sum_by_dots(void *argument, int64_t begin, int64_t end, int32_t worker) {
  enum { TAPS_AT_ONCE = 64, BOX_PIXELS = 128 * LANES };
  (void)worker;
  const gradient_job *j = argument;
  const twi_correlation *c = &j->c;
  const int64_t taps = twi_count_taps(c), pixels = c->samples * twi_count_pixels(c);
  const int64_t most = twi_min(BOX_PIXELS, 128 * c->axes[2].outputs);  // for short chains
  for (int64_t task = begin; task < end; task++) {
    const int64_t filter = task / c->channels, channel = task % c->channels;
    const real *source =
        j->source + (filter / c->filters * c->channels + channel) * c->source_channel;
    real *gradient = j->gradient + filter * c->weight_filter + channel * c->weight_channel;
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
            c, (real *)j->target + sample * c->target_sample + filter * c->target_filter, first);
        for (int64_t t = 0; t < count; t++) {
          view to = target, from = {.data = (real *)source + sample * c->source_sample};
          box n = outputs;
          if (!find_tap(c, first, tap[t], &to, &from, &n)) continue;
          const vreal sum = from.column == 1 && to.column == 1
                                ? dot_rows(from, to, n, 1, 1)
                                : dot_rows(from, to, n, from.column, to.column);
          for (int lane = 0; lane < LANES; lane++) totals[t][lane] += sum[lane];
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
  const twi_convolution *layer = &TWI_STATE_OF(run, twi_pass)->layer;
  gradient_job j = {layer->whole, .gradient = (real *)run->outputs[WEIGHT].data,
                    .adds = run->req == TW_REQ_ADD};
  twi_correlation *c = &j.c;
  twi_simplify_axes(c);
  j.source = (const real *)source->data + c->source_offset;
  j.target = (const real *)target->data;
  const int64_t taps = twi_count_taps(c), pixels = c->samples * twi_count_pixels(c);
  if (c->filters <= TWI_FEW) {
    const int64_t work = twi_mul_saturated(taps, pixels / 8 + 40);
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
  const twi_matrix result = twi_row_major(j.gradient, terms);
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
