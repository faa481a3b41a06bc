// Forward pooling of large strided data, such as PyTorch's channels-last tensors. A worker copies a
// block of planes and pools it while it is in the cache. The items are those of row-major data,
// so the results are too, to the bit.
#include "cpu/copy.h"
#include "ops/pooling/cpu/pooling.h"

// A block has all of an image's channels if they fit the larger size, since they share cache lines.
enum { LEAST_BYTES = 128 << 10, MOST_BYTES = 1 << 20, LEAST_PLANES = 16 };

static int64_t plane_bytes(const twi_pooling *p) {
  return twi_plane_inputs(p) * twi_dtype_size(p->dtype);
}

void twi_choose_blocks(twi_pooling_state *state, const twi_array *data, int32_t threads) {
  const twi_pooling *p = &state->pooling;
  const twi_pooling_schedule *schedule = &state->forward;
  const bool has_plain_planes = p->channels == 1 && p->planes == data->shape[0] * data->shape[1];
  if (!has_plain_planes || data->dtype != p->dtype || schedule->method == TWI_BY_SLIDING ||
      twi_array_bytes(data) < 2 * (int64_t)MOST_BYTES)
    return;
  const int64_t bytes = plane_bytes(p), fitting = twi_max(MOST_BYTES / bytes, LEAST_PLANES);
  const int64_t planes = twi_max(twi_min(data->shape[1], fitting), LEAST_BYTES / bytes);
  if (2 * planes > p->planes) return;
  const int64_t groups = twi_ceil_div(planes * schedule->reach.per_plane, schedule->reach.parts);
  state->block_items = twi_round_up(groups * schedule->reach.items, schedule->chunk);
  // A block may start and end inside a group of items, and inside a plane. Kernels read a little
  // past the planes, and throw that away.
  const int64_t parts = (state->block_items / schedule->reach.items + 2) * schedule->reach.parts;
  const int64_t copied = twi_mul_saturated(parts / schedule->reach.per_plane + 2, bytes);
  state->block_bytes =
      twi_pad_to_line(twi_add_saturated(copied, 2 * schedule->worker_bytes + 4096));
  state->scratch_bytes = twi_mul_saturated(state->block_bytes, threads);
}

typedef struct block_job {
  const twi_pooling_state *state;
  const twi_pooling_job *whole;
  const twi_array *data;
  twi_isa isa;
} block_job;

// Each step copies some channels of one image, or some whole images.
static void copy_planes(twi_team *team, char *target, const twi_array *data, twi_span planes) {
  const int64_t channels = data->shape[1], size = twi_dtype_size(data->dtype);
  int64_t shape[5], strides[5];
  if ((uint32_t)data->ndim > 5) __builtin_unreachable();  // tells the analyser
  twi_copy_sizes(shape, data->shape, data->ndim);
  twi_array_strides(data, strides);
  twi_array source = *data;
  for (int64_t plane = planes.begin; plane < planes.end; plane += shape[0] * shape[1]) {
    const int64_t image = plane / channels, channel = plane % channels;
    shape[1] = twi_min(channels - channel, planes.end - plane);
    shape[0] = shape[1] == channels ? (planes.end - plane) / channels : 1;
    source.data = data->data + (image * strides[0] + channel * strides[1]) * size;
    source.shape = shape;
    source.strides = strides;
    source.count = data->count / (data->shape[0] * channels) * shape[0] * shape[1];
    twi_array_simplify(&source);
    twi_array copy = source;
    copy.data = target;
    copy.strides = NULL;
    TWI_KERNEL(team->isa, twi_cpu_copy)(team, &copy, &source, TW_REQ_WRITE);
    target += twi_array_bytes(&copy);
  }
}

static void pool_block(void *argument, int64_t begin, int64_t end, int32_t worker) {
  const block_job *block = argument;
  twi_pooling_job job = *block->whole;
  const twi_pooling *p = job.pooling;
  const int64_t items = job.schedule->reach.items, parts = job.schedule->reach.parts;
  const int64_t per_plane = job.schedule->reach.per_plane;
  const twi_span planes = {
      begin / items * parts / per_plane,
      twi_min(twi_ceil_div(twi_ceil_div(end, items) * parts, per_plane), p->planes)};
  twi_team alone = {block->isa, 1, 0};  // which nothing interrupts
  job.scratch += worker * block->state->block_bytes;
  char *copy = job.scratch + job.schedule->worker_bytes;
  copy_planes(&alone, copy, block->data, planes);
  job.data = (const char *)((uintptr_t)copy - (uintptr_t)(planes.begin * plane_bytes(p)));
  job.items = (twi_span){begin, end};
  TWI_REAL_KERNEL(alone.isa, p->dtype, twi_cpu_pooling)(&alone, &job);
}

tw_status twi_pool_by_blocks(twi_team *team, const twi_pooling_state *state,
                             const twi_pooling_job *job, const twi_array *data) {
  block_job block = {state, job, data, team->isa};
  return twi_parallel_for(team, job->schedule->items, state->block_items, pool_block, &block);
}
