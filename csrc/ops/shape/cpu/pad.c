// Padding: each row of the result is a few runs of one row of the input.
#include <string.h>

#include "call/step.h"
#include "cpu/copy.h"
#include "cpu/fill.h"
#include "cpu/row.h"
#include "ops/shape/padding.h"

TWI_DECLARE_KERNEL(twi_kernel, twi_cpu_pad);

typedef struct pad_job {
  const twi_padding *padding;
  char *target, *source;
  tw_dtype dtype;
  int64_t unit_bytes;
} pad_job;

static void write_long_run(const pad_job *job, char *target, char *row, const twi_pad_run *run) {
  const int64_t size = twi_dtype_size(job->dtype), bytes = job->unit_bytes;
  if (run->source < 0) {
    TWI_ISA(twi_fill_row)(target, job->padding->value, size, run->count * job->padding->unit,
                          false);
    return;
  }
  char *source = row + run->source * bytes;
  if (run->step == 1) {
    memcpy(target, source, (size_t)(run->count * bytes));
  } else if (bytes == size) {
    TWI_ISA(twi_transfer_row)((twi_row){target, size, job->dtype},
                              (twi_row){source, run->step * size, job->dtype}, run->count,
                              TWI_STORE);
  } else {
    for (int64_t i = 0; i < run->count; i++)
      memcpy(target + i * bytes, source + i * run->step * bytes, (size_t)bytes);
  }
}

// Most pads are a few floats.
TWI_INLINE void write_run(const pad_job *job, char *target, char *row, const twi_pad_run *run) {
  enum { FEW = 4 };
  const twi_pad_run few = *run;
  if (few.count > FEW || few.source < 0 || job->unit_bytes != 4) {
    if (few.count) write_long_run(job, target, row, run);
    return;
  }
  for (int64_t i = 0; i < FEW; i++) {
    if (i < few.count) memcpy(target + 4 * i, row + 4 * (few.source + i * few.step), 4);
  }
}

// Whether each pad of a row is one run.
TWI_INLINE bool has_plain_rows(const twi_padding *padding) {
  return padding->ends[0].count + padding->axes[0].length + padding->ends[1].count ==
         padding->axes[0].padded;
}

TWI_INLINE void write_plain_row(const pad_job *job, char *target, char *row) {
  const twi_pad_run *ends = job->padding->ends;
  const int64_t before = ends[0].count * job->unit_bytes;
  const int64_t bytes = job->padding->axes[0].length * job->unit_bytes;
  write_run(job, target, row, &ends[0]);
  write_run(job, target + before + bytes, row, &ends[1]);
  memcpy(target + before, row, (size_t)bytes);
}

// The input's row that a row of the result repeats, or NULL if it is all a constant pad.
TWI_INLINE char *find_row(const pad_job *job, const int64_t *positions) {
  const twi_padding *padding = job->padding;
  int64_t row = 0;
  for (int32_t i = padding->rank - 1; i > 0; i--) {
    const int64_t source = twi_pad_run_at(padding->axes[i], padding->mode, positions[i]).source;
    if (source < 0) return NULL;
    row = row * padding->axes[i].length + source;
  }
  return job->source + row * padding->axes[0].length * job->unit_bytes;
}

static void pad_units(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const pad_job job = *(const pad_job *)argument;
  const twi_padding *padding = job.padding;
  const twi_padded_axis along = padding->axes[0];
  int64_t positions[TWI_MOST_PADDED_AXES], rest = begin;
  positions[0] = 0;
  for (int32_t i = 0; i < padding->rank; i++) {
    positions[i] = rest ? rest % padding->axes[i].padded : 0;
    if (rest) rest /= padding->axes[i].padded;
  }
  for (int64_t at = positions[0]; begin < end; at = 0) {
    char *row = find_row(&job, positions);
    const int64_t stop = twi_min(along.padded, at + end - begin);
    if (row && stop - at == along.padded && has_plain_rows(padding)) {
      write_plain_row(&job, job.target + begin * job.unit_bytes, row);
      at = stop;
      begin += stop;
    }
    while (at < stop) {
      twi_pad_run run = row ? twi_pad_run_at(along, padding->mode, at) : (twi_pad_run){-1, 0, stop};
      run.count = twi_min(run.count, stop - at);
      write_long_run(&job, job.target + begin * job.unit_bytes, row, &run);
      at += run.count;
      begin += run.count;
    }
    for (int32_t i = 1; i < padding->rank && ++positions[i] == padding->axes[i].padded; i++)
      positions[i] = 0;
  }
}

tw_status TWI_ISA(twi_cpu_pad)(twi_run *run) {
  const twi_padding *padding = TWI_STATE_OF(run, twi_padding);
  const twi_array *input = run->inputs, *output = run->outputs;
  if (!input->count) return TWI_ISA(twi_cpu_fill)(&run->team, output, padding->value, TW_REQ_WRITE);
  if (!padding->rank) return twi_copy_or_clear(run, output, input);
  pad_job job = {padding, output->data, input->data, input->dtype,
                 padding->unit * twi_dtype_size(input->dtype)};
  const int64_t units = padding->rows * padding->axes[0].padded;
  const bool is_small = twi_array_bytes(output) <= TWI_CHUNK_BYTES;
  if (is_small && padding->rank == 1 && has_plain_rows(padding)) {
    write_plain_row(&job, job.target, job.source);
    return TW_OK;
  }
  return twi_parallel_for(&run->team, units,
                          is_small ? units : TWI_CHUNK_BYTES / job.unit_bytes + 1, pad_units, &job);
}
