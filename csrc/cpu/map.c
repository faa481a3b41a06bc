// Brings each tile of the operands into the form that a map's function takes.
#include "cpu/map.h"

#include <string.h>

#include "cpu/copy.h"

// One operand's part of a tile. Steps are in bytes: along a row, and from row to row.
typedef struct patch {
  char *data;
  int64_t steps[2];
  tw_dtype dtype;
} patch;

TWI_INLINE patch patch_of(const twi_map_tile *tile, const twi_array *arrays, int operand) {
  return (patch){tile->data[operand],
                 {tile->sides[0].axis.steps[operand], tile->sides[1].axis.steps[operand]},
                 arrays[operand].dtype};
}

TWI_INLINE patch packed_patch(void *data, tw_dtype dtype, const int64_t *extents) {
  return (patch){data, {twi_dtype_size(dtype), twi_dtype_size(dtype) * extents[0]}, dtype};
}

TWI_INLINE bool is_packed(patch p, tw_dtype dtype, const int64_t *extents) {
  const int64_t size = twi_dtype_size(dtype);
  return p.dtype == dtype && p.steps[0] == size && !((uintptr_t)p.data & (uintptr_t)(size - 1)) &&
         (extents[1] == 1 || p.steps[1] == size * extents[0]);
}

static void transfer_patch(patch to, patch from, const int64_t *extents, twi_write_mode mode) {
  const bool is_one_run =
      to.steps[1] == to.steps[0] * extents[0] && from.steps[1] == from.steps[0] * extents[0];
  const int along = !is_one_run && extents[0] < TWI_SHORT_ROW && extents[1] > extents[0];
  const int64_t runs = is_one_run ? 1 : extents[!along];
  const int64_t length = is_one_run ? extents[0] * extents[1] : extents[along];
  for (int64_t i = 0; i < runs; i++) {
    TWI_ISA(twi_transfer_row)(
        (twi_row){to.data + i * to.steps[!along], to.steps[along], to.dtype},
        (twi_row){from.data + i * from.steps[!along], from.steps[along], from.dtype}, length, mode);
  }
}

const void *TWI_ISA(twi_map_one_tile)(const twi_map *map, const twi_array *arrays,
                                      const twi_map_tile *tile, twi_map_buffers *buffers,
                                      void *results) {
  const int64_t *extents = tile->extents;
  void *rows[TWI_MAX_OPERANDS] = {results};
  for (int i = 1; i < map->operands; i++) {
    const patch input = patch_of(tile, arrays, i);
    rows[i] = is_packed(input, map->dtypes[i], extents) ? input.data : buffers->rows[i];
    int64_t *held = buffers->held[i].extents;
    const bool is_held =
        buffers->held[i].data == input.data && held[0] == extents[0] && held[1] == extents[1];
    if (rows[i] == input.data || is_held) continue;
    transfer_patch(packed_patch(rows[i], map->dtypes[i], extents), input, extents, TWI_STORE);
    buffers->held[i].data = input.data;
    held[0] = extents[0];
    held[1] = extents[1];
  }
  if (!map->function) return rows[1];
  map->function(rows, extents[0] * extents[1], map->params);
  return results;
}

typedef struct map_job {
  const twi_map *map;
  const twi_array *arrays;
  twi_write_mode mode;
  twi_side sides[2];
  twi_layout tiles;
} map_job;

static void map_tiles(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const map_job *job = argument;
  const twi_map *map = job->map;
  twi_map_buffers buffers;
  memset(buffers.held, 0, sizeof buffers.held);
  twi_cursor at;
  twi_cursor_start(&at, &job->tiles, map->operands, begin);
  twi_map_tile tile = {.sides = job->sides};
  for (; begin < end; begin++, twi_cursor_advance(&at, map->operands, 1)) {
    for (int i = 0; i < 2; i++) tile.extents[i] = twi_side_extent(&job->sides[i], at.index[i]);
    for (int i = 0; i < map->operands; i++) tile.data[i] = job->arrays[i].data + at.offsets[i];
    const patch target = patch_of(&tile, job->arrays, 0);
    const bool is_direct =
        job->mode == TWI_STORE && is_packed(target, map->dtypes[0], tile.extents);
    char *results = is_direct ? target.data : buffers.rows[0];
    TWI_ISA(twi_map_one_tile)(map, job->arrays, &tile, &buffers, results);
    if (is_direct) continue;
    transfer_patch(target, packed_patch(results, map->dtypes[0], tile.extents), tile.extents,
                   job->mode);
  }
}

enum { CHUNK = 32 * TWI_BLOCK };

// For operands that the function can all take whole.
static void map_dense(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const map_job *job = argument;
  void *rows[TWI_MAX_OPERANDS];
  for (int i = 0; i < job->map->operands; i++)
    rows[i] = job->arrays[i].data + begin * twi_dtype_size(job->arrays[i].dtype);
  job->map->function(rows, end - begin, job->map->params);
}

// A large input whose rows would fetch a cache line for each element, if it can wait in the target
// until it is read; or 0. The copy primitive transposes it several times as fast.
static int input_to_transpose(const map_job *job) {
  const twi_array *target = job->arrays;
  int found = 0;
  if (job->mode != TWI_STORE || twi_array_bytes(target) < 64 << 10) return 0;
  for (int i = 1; i < job->map->operands; i++) {
    const twi_array *input = &job->arrays[i];
    if (twi_may_overlap(input, target)) return 0;
    if (input->dtype == target->dtype && input->count == target->count &&
        twi_abs(job->tiles.axes[0].steps[i]) >= TWI_CACHE_LINE)
      found = i;
  }
  return found;
}

tw_status TWI_ISA(twi_cpu_map)(twi_team *team, const twi_map *map, const twi_array *arrays,
                               int32_t req) {
  if (!arrays[0].count) return TW_OK;
  map_job job;
  job.map = map;
  job.arrays = arrays;
  job.mode = req == TW_REQ_ADD ? TWI_ACCUMULATE : TWI_STORE;
  bool is_dense = job.mode == TWI_STORE;
  for (int i = 0; i < map->operands; i++) {
    is_dense &= twi_is_dense(&arrays[i]) && arrays[i].dtype == map->dtypes[i] &&
                arrays[i].count == arrays[0].count;
  }
  if (is_dense) return twi_parallel_for(team, arrays[0].count, CHUNK, map_dense, &job);
  twi_layout *tiles = &job.tiles;
  twi_layout_init(tiles, &arrays[0], arrays, map->operands);
  twi_layout_sort(tiles, 0);
  twi_layout_merge(tiles, map->operands);
  twi_layout_pad(tiles, 2);
  const int transposed = input_to_transpose(&job);
  if (transposed) {
    twi_array others[TWI_MAX_OPERANDS] = {arrays[0]};
    for (int i = 1; i < map->operands; i++) others[i] = arrays[i == transposed ? 0 : i];
    TWI_TRY(TWI_ISA(twi_cpu_copy)(team, arrays, &arrays[transposed], req));
    return TWI_ISA(twi_cpu_map)(team, map, others, req);
  }
  // Rows that need no buffer may be longer than one, and then make a tile each.
  bool needs_buffer = job.mode != TWI_STORE;
  for (int i = 0; i < map->operands; i++) {
    needs_buffer |= arrays[i].dtype != map->dtypes[i] || !twi_is_aligned(&arrays[i]) ||
                    tiles->axes[0].steps[i] != twi_dtype_size(map->dtypes[i]);
  }
  twi_axis_tile(&tiles->axes[0], map->operands, needs_buffer ? TWI_BLOCK : CHUNK, &job.sides[0]);
  twi_axis_tile(&tiles->axes[1], map->operands, TWI_BLOCK / job.sides[0].size, &job.sides[1]);
  const int64_t chunk = CHUNK / (job.sides[0].size * job.sides[1].size);
  return twi_parallel_for(team, twi_layout_count(tiles), chunk, map_tiles, &job);
}
