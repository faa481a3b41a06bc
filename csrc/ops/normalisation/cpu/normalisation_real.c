// batch_norm, layer_norm and their gradients. Each measures a tile of lines and then, while that is
// in the cache, writes it as a linear function of x - centre.
#include "call/step.h"
#include "ops/normalisation/cpu/moments.h"
#include "ops/normalisation/state.h"

// NULL for an array that is absent.
TWI_INLINE real *elements_from(const twi_array *array, int64_t first) {
  return twi_is_present(array) ? (real *)array->data + first : NULL;
}

// Zeros stand for an absent array, and what is stored to one is dropped.
TWI_INLINE vreal load_given(const twi_array *array, int64_t first, const twi_tile *tile,
                            int64_t i) {
  return twi_is_present(array) ? load_lines(elements_from(array, first), tile, i) : (vreal){0};
}
TWI_INLINE void store_wanted(const twi_array *array, int64_t first, const twi_tile *tile, int64_t i,
                             vreal v) {
  if (twi_is_present(array)) store_lines(elements_from(array, first), tile, i, v);
}

// The result's head, which prepare_gradient has made if it is absent.
TWI_INLINE const real *head_from(const twi_run *run, int32_t heads, int64_t first) {
  if (twi_is_present(&run->inputs[heads])) return elements_from(&run->inputs[heads], first);
  return (const real *)(run->scratch + TWI_STATE_OF(run, twi_norm)->zeros_offset) + first;
}

static void prepare_gradient(twi_run *run, int32_t heads) {
  if (twi_is_present(&run->inputs[heads])) return;
  memset(run->scratch + TWI_STATE_OF(run, twi_norm)->zeros_offset, 0,
         (size_t)run->inputs[X].count * REAL_BYTES);
}

// Sets every element of the outputs, for data that has none.
static tw_status fill_outputs(twi_run *run, real value) {
  for (const twi_array *output = run->outputs; output < run->outputs + run->step->output_count;
       output++) {
    for (int64_t i = 0; i < output->count; i++) ((real *)output->data)[i] = value;
  }
  return TW_OK;
}

// A line's gradient is factor * slope + tilt * normal + addend, where normal is
// (x - centre) * inverse + shift.
typedef struct coefficients {
  per_line factor, tilt, addend, inverse, shift;
} coefficients;

// ---- layer_norm

static void layer_tile(const void *params, const twi_tile *tile, int64_t first,
                       int64_t first_line) {
  const twi_run *run = params;
  const real *x = (const real *)run->inputs[X].data + first;
  const real *gamma = (const real *)run->inputs[GAMMA].data,
             *beta = (const real *)run->inputs[BETA].data;
  real *y = (real *)run->outputs[RESULT].data + first;
  const int64_t ahead = next_tile(tile);
  const span lines = {{tile->rows, tile->columns, tile->stride, tile->lines_are_rows}, 1, ahead};
  moments found;
  per_line factor, addend;
  find_centres(&found.centre, x, &lines);
  sum_offsets(&found, x, &lines);
  FOR_EACH_LINE_VECTOR(i, tile) {
    const statistics of = statistics_of(&found, i, x, &lines, TWI_STATE_OF(run, twi_norm)->eps);
    factor.vectors[i] = 1 / of.deviation;
    addend.vectors[i] = -of.offset * factor.vectors[i];
    if (run->step->output_count == 1) continue;
    store_wanted(&run->outputs[MEAN], first_line, tile, i, found.centre.vectors[i] + of.offset);
    store_wanted(&run->outputs[SPREAD], first_line, tile, i, of.deviation);
  }
  FOR_EACH_VECTOR(at, tile, {
    fetch_ahead(y, at, ahead);
    const vreal offset = load_at(x, at) - of_line(&found.centre, at);
    const vreal normal = v_fma(offset, of_line(&factor, at), of_line(&addend, at));
    store_at(y, at, v_fma(normal, of_position(gamma, at), of_position(beta, at)));
  });
}

tw_status FOR_REAL(twi_cpu_layer_norm)(twi_run *run) {
  if (!run->inputs[X].count) return fill_outputs(run, NAN);
  return FOR_REAL(twi_for_each_tile)(&run->team, &TWI_STATE_OF(run, twi_norm)->lines, layer_tile,
                                     run);
}

// One slice of the lines, and its sums of the gradients of gamma and then of beta.
typedef struct slice {
  const twi_run *run;
  double *totals;
} slice;

static void layer_backward_tile(const void *params, const twi_tile *tile, int64_t first,
                                int64_t first_line) {
  const slice *part = params;
  const twi_run *run = part->run;
  const twi_array *heads = &run->inputs[LAYER_NORM_HEADS];
  const real *x = (const real *)run->inputs[X].data + first,
             *gamma = (const real *)run->inputs[GAMMA].data;
  const real *head = head_from(run, LAYER_NORM_HEADS, first);
  real *grad = elements_from(&run->outputs[X], first);
  const int64_t ahead = next_tile(tile);
  const span lines = {{tile->rows, tile->columns, tile->stride, tile->lines_are_rows}, 1, ahead};
  const int64_t length = terms_in(&lines);
  moments found;
  coefficients of_grad;
  find_centres(&found.centre, x, &lines);
  sum_offsets_and_slopes(&found, x, head, gamma, &lines);
  FOR_EACH_LINE_VECTOR(i, tile) {
    const statistics of = statistics_of(&found, i, x, &lines, TWI_STATE_OF(run, twi_norm)->eps);
    const vreal factor = 1 / of.deviation;
    const vreal slope = found.sums[SLOPE].vectors[i];
    const vreal by_normal = (found.sums[SLOPE_BY_OFFSET].vectors[i] - of.offset * slope) * factor;
    of_grad.factor.vectors[i] = factor;  // which is also the inverse
    of_grad.tilt.vectors[i] =
        (load_given(&heads[SPREAD], first_line, tile, i) - by_normal * factor) / (real)length;
    of_grad.addend.vectors[i] =
        (load_given(&heads[MEAN], first_line, tile, i) - slope * factor) / (real)length;
    of_grad.shift.vectors[i] = -of.offset * factor;
  }
  // The parameters' gradients are sums across the lines: a reduction of the tile as if turned.
  const int64_t most = tile->lines_are_rows ? TWI_BLOCK : MOST_ROWS;
  for (int64_t start = 0; start < length; start += most) {
    const int64_t count = twi_min(most, length - start);
    const twi_tile turned = {tile->lines_are_rows ? tile->rows : count,
                             tile->lines_are_rows ? count : tile->columns, tile->stride,
                             !tile->lines_are_rows};
    const int64_t skipped = tile->lines_are_rows ? start : start * tile->stride;
    per_line sums[2];
    REDUCE_LINES(TWI_REDUCE_SUM, 2, sums, across, &turned, {
      place at = across;
      at.lines_are_rows = !at.lines_are_rows;
      at.offset += skipped;
      fetch_ahead(grad, at, ahead);
      const vreal offset = load_at(x, at) - of_line(&found.centre, at),
                  factor = of_line(&of_grad.factor, at);
      term[1] = load_at(head, at);
      const vreal normal = v_fma(offset, factor, of_line(&of_grad.shift, at));
      term[0] = term[1] * normal;
      const vreal level = v_fma(normal, of_line(&of_grad.tilt, at), of_line(&of_grad.addend, at));
      if (grad) store_at(grad, at, v_fma(term[1] * of_position(gamma + start, at), factor, level));
    });
    for (int t = 0; t < 2; t++) {
      double *totals = part->totals + t * length + start;
#pragma omp simd
      for (int64_t i = 0; i < count; i++) totals[i] += sums[t].of[i];
    }
  }
}

// A slice is a chunk of tiles.
typedef struct sliced_job {
  line_job tiles;
  int64_t chunk;
} sliced_job;

static void run_slice(void *argument, int64_t begin, int64_t end, int32_t worker) {
  const sliced_job *job = argument;
  line_job tiles = job->tiles;
  const twi_run *run = tiles.params;
  const int64_t count = 2 * tiles.lines.length;
  const slice part = {run, (double *)run->scratch + begin / job->chunk * count};
  memset(part.totals, 0, (size_t)count * sizeof *part.totals);
  tiles.params = &part;
  FOR_REAL(twi_run_tiles)(&tiles, begin, end, worker);
}

tw_status FOR_REAL(twi_cpu_layer_norm_backward)(twi_run *run) {
  if (!run->inputs[X].count) return fill_outputs(run, 0);
  prepare_gradient(run, LAYER_NORM_HEADS);
  const twi_norm *norm = TWI_STATE_OF(run, twi_norm);
  const twi_lines lines = norm->lines;
  // Several rows share each visit to the totals.
  const line_job tiles = {lines, twi_max(lines_per_tile(lines), 8), layer_backward_tile, run};
  const int64_t count = count_tiles(&tiles);
  sliced_job job = {tiles, twi_ceil_div(count, norm->slices)};
  TWI_TRY(twi_parallel_for(&run->team, count, job.chunk, run_slice, &job));
  double *totals = (double *)run->scratch;
  for (int64_t other = 1; other * job.chunk < count; other++) {
#pragma omp simd
    for (int64_t i = 0; i < 2 * lines.length; i++)
      totals[i] += totals[other * 2 * lines.length + i];
  }
  for (int32_t i = GAMMA; i <= BETA; i++, totals += lines.length) {
    if (twi_is_present(&run->outputs[i]))
      TWI_ISA(twi_convert_row)(run->outputs[i].data, REAL_DTYPE, totals, TW_FLOAT64, lines.length);
  }
  return TW_OK;
}

// ---- batch_norm

// A group of channels through a slab of the batch. With the batch's statistics there is one slab.
typedef struct channels {
  span lines;
  int64_t first, first_channel;
  bool is_first_slab;
} channels;

typedef struct batch_job {
  const twi_run *run;
  void (*task)(const twi_run *run, const channels *group);
  int64_t width, groups, slab;
} batch_job;

static void run_groups(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const batch_job *job = argument;
  const twi_lines lines = TWI_STATE_OF(job->run, twi_norm)->lines;
  const int64_t step = lines.length * lines.inner;
  for (int64_t i = begin; i < end; i++) {
    const int64_t sample = i / job->groups * job->slab, channel = i % job->groups * job->width;
    const int64_t samples = twi_min(job->slab, lines.outer - sample);
    const int64_t count = twi_min(job->width, lines.length - channel);
    const span in_columns = {{samples, count, step, false}, 1, count};
    const span in_rows = {{count, lines.inner, lines.inner, true}, samples, step};
    job->task(job->run, &(channels){lines.inner == 1 ? in_columns : in_rows,
                                    sample * step + channel * lines.inner, channel, !sample});
  }
}

// `is_summed` keeps the whole batch of each channel in one task.
static tw_status for_each_group(twi_run *run, bool is_summed,
                                void task(const twi_run *run, const channels *group)) {
  const twi_lines lines = TWI_STATE_OF(run, twi_norm)->lines;
  const int64_t outer = twi_max(lines.outer, 1), inner = twi_max(lines.inner, 1);
  batch_job job = {run, task, TWI_BLOCK, 0, outer};
  if (lines.inner != 1) {
    // Wide groups read memory in long runs, and narrow ones stay in the cache between passes.
    const int64_t elements = twi_max(LINES_CHUNK / (is_summed ? outer : 1), ROW_TILE);
    job.width = twi_min(twi_max(elements / inner, 1), MOST_ROWS);
  } else if (is_summed) {
    job.width = lines_per_tile((twi_lines){1, outer, lines.length});
  }
  job.width = twi_min(job.width, lines.length);
  if (!is_summed) job.slab = twi_min(twi_max(LINES_CHUNK / (job.width * inner), 1), outer);
  job.groups = twi_ceil_div(lines.length, job.width);
  return twi_parallel_for(&run->team, job.groups * twi_ceil_div(outer, job.slab),
                          twi_max(LINES_CHUNK / (job.width * inner * job.slab), 1), run_groups,
                          &job);
}

TWI_INLINE vreal gamma_of(const twi_run *run, const channels *group, int64_t i) {
  if (((const tw_batch_norm_params *)run->step->params)->fix_gamma) return v_constant(1);
  return load_given(&run->inputs[GAMMA], group->first_channel, &group->lines.tile, i);
}

static void centre_channels(const twi_run *run, const channels *group, per_line *centre) {
  if (TWI_STATE_OF(run, twi_norm)->measures) {
    find_centres(centre, (const real *)run->inputs[X].data + group->first, &group->lines);
    return;
  }
  FOR_EACH_LINE_VECTOR(i, &group->lines.tile)
  centre->vectors[i] =
      load_given(&run->inputs[RUNNING_MEAN], group->first_channel, &group->lines.tile, i);
}

TWI_INLINE statistics channel_statistics(const twi_run *run, const channels *group,
                                         const moments *found, int64_t i) {
  const twi_norm *norm = TWI_STATE_OF(run, twi_norm);
  if (norm->measures) {
    return statistics_of(found, i, (const real *)run->inputs[X].data + group->first, &group->lines,
                         norm->eps);
  }
  const vreal variance =
      load_given(&run->inputs[RUNNING_VAR], group->first_channel, &group->lines.tile, i);
  return (statistics){{0}, variance, v_sqrt(variance + (real)norm->eps)};
}

static void update_running(const twi_run *run, int32_t input, const channels *group, int64_t i,
                           vreal measured) {
  const double momentum = ((const tw_batch_norm_params *)run->step->params)->momentum;
  real *running = (real *)run->inputs[input].data + group->first_channel;
  const vreal old = load_lines(running, &group->lines.tile, i);
  store_lines(running, &group->lines.tile, i,
              old * (real)momentum + measured * (real)(1 - momentum));
}

static void normalise_channels(const twi_run *run, const channels *group) {
  const twi_norm *norm = TWI_STATE_OF(run, twi_norm);
  const twi_tile *tile = &group->lines.tile;
  const int64_t channel = group->first_channel;
  const int64_t ahead = norm->measures ? group->lines.step : 0;
  moments found;
  per_line factor, addend;
  centre_channels(run, group, &found.centre);
  if (norm->measures)
    sum_offsets(&found, (const real *)run->inputs[X].data + group->first, &group->lines);
  FOR_EACH_LINE_VECTOR(i, tile) {
    const statistics of = channel_statistics(run, group, &found, i);
    const vreal mean = found.centre.vectors[i] + of.offset;
    const vreal inverse = 1 / of.deviation;
    factor.vectors[i] = gamma_of(run, group, i) * inverse;
    addend.vectors[i] = load_given(&run->inputs[BETA], channel, tile, i);
    if (norm->measures) {
      addend.vectors[i] -= of.offset * factor.vectors[i];
      update_running(run, RUNNING_MEAN, group, i, mean);
      update_running(run, RUNNING_VAR, group, i, of.variance);
    }
    if (run->step->output_count == 1 || !group->is_first_slab) continue;
    store_wanted(&run->outputs[MEAN], channel, tile, i, mean);
    store_wanted(&run->outputs[SPREAD], channel, tile, i, inverse);
  }
  for (int64_t repeat = 0; run->inputs[X].count && repeat < group->lines.repeats; repeat++) {
    const int64_t first = group->first + repeat * group->lines.step;
    const real *x = (const real *)run->inputs[X].data + first;
    real *y = (real *)run->outputs[RESULT].data + first;
    FOR_EACH_VECTOR(at, tile, {
      fetch_ahead(y, at, ahead);
      const vreal offset = load_at(x, at) - of_line(&found.centre, at);
      store_at(y, at, v_fma(offset, of_line(&factor, at), of_line(&addend, at)));
    });
  }
}

tw_status FOR_REAL(twi_cpu_batch_norm)(twi_run *run) {
  const bool measures = TWI_STATE_OF(run, twi_norm)->measures;
  if (measures && !run->inputs[X].count) return fill_outputs(run, NAN);
  return for_each_group(run, measures || !run->inputs[X].count, normalise_channels);
}

static void channels_backward(const twi_run *run, const channels *group) {
  const twi_norm *norm = TWI_STATE_OF(run, twi_norm);
  const twi_array *heads = &run->inputs[BATCH_NORM_HEADS];
  const twi_tile *tile = &group->lines.tile;
  const int64_t channel = group->first_channel;
  const real *x = (const real *)run->inputs[X].data + group->first;
  const real *head = head_from(run, BATCH_NORM_HEADS, group->first);
  const real terms = (real)terms_in(&group->lines);
  const bool measures = norm->measures,
             fixes_gamma = ((const tw_batch_norm_params *)run->step->params)->fix_gamma;
  moments found;
  coefficients of_grad;
  centre_channels(run, group, &found.centre);
  sum_offsets_and_slopes(&found, x, head, NULL, &group->lines);
  FOR_EACH_LINE_VECTOR(i, tile) {
    const statistics of = channel_statistics(run, group, &found, i);
    const vreal inverse = 1 / of.deviation, factor = gamma_of(run, group, i) * inverse;
    const vreal slope = found.sums[SLOPE].vectors[i];
    const vreal by_normal = (found.sums[SLOPE_BY_OFFSET].vectors[i] - of.offset * slope) * inverse;
    const vreal by_spread = load_given(&heads[SPREAD], channel, tile, i) * inverse * inverse;
    of_grad.factor.vectors[i] = factor;
    of_grad.tilt.vectors[i] = -(by_normal * factor + by_spread) / terms;
    of_grad.addend.vectors[i] =
        (load_given(&heads[MEAN], channel, tile, i) - slope * factor) / terms;
    of_grad.inverse.vectors[i] = inverse;
    of_grad.shift.vectors[i] = -of.offset * inverse;
    store_wanted(&run->outputs[GAMMA], channel, tile, i, fixes_gamma ? (vreal){0} : by_normal);
    store_wanted(&run->outputs[BETA], channel, tile, i, slope);
  }
  real *grad = elements_from(&run->outputs[X], group->first);
  const vreal_bits has_level =
      (vreal_bits){0} - (measures ? 1 : 0);  // running statistics do not depend on x
  for (int64_t repeat = 0; grad && repeat < group->lines.repeats; repeat++) {
    const int64_t step = group->lines.step, first = repeat * step;
    FOR_EACH_VECTOR(at, tile, {
      fetch_ahead(grad + first, at, step);
      const vreal offset = load_at(x + first, at) - of_line(&found.centre, at);
      const vreal normal =
          v_fma(offset, of_line(&of_grad.inverse, at), of_line(&of_grad.shift, at));
      const vreal level = v_fma(normal, of_line(&of_grad.tilt, at), of_line(&of_grad.addend, at));
      store_at(grad + first, at,
               v_fma(load_at(head + first, at), of_line(&of_grad.factor, at),
                     v_from_bits(v_bits(level) & has_level)));
    });
  }
}

tw_status FOR_REAL(twi_cpu_batch_norm_backward)(twi_run *run) {
  if (!run->inputs[X].count) return fill_outputs(run, 0);
  prepare_gradient(run, BATCH_NORM_HEADS);
  return for_each_group(run, true, channels_backward);
}
