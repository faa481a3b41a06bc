// Bringing a product's factors into the order that the micro-kernel reads.
#include "cpu/panel.h"

// Walks through the rows of a weight matrix in the order of the result's vectors.
typedef struct weight_cursor {
  int64_t group, unit;
} weight_cursor;

TWI_INLINE weight_cursor cursor_at(const twi_factor *factor, int64_t panel) {
  const int64_t vector = panel * PANEL_VECTORS;
  if (!panel || factor->groups == 1) return (weight_cursor){0, vector * LANES};
  return (weight_cursor){vector % factor->groups, vector / factor->groups * LANES};
}

TWI_INLINE void advance_cursor(weight_cursor *cursor, const twi_factor *factor) {
  if (++cursor->group == factor->groups) *cursor = (weight_cursor){0, cursor->unit + LANES};
}

TWI_INLINE const real *weights_at(const twi_factor *factor, weight_cursor cursor) {
  return (const real *)factor->data + (cursor.group * factor->width + cursor.unit) * factor->depth;
}

// Turns 1 to LANES rows of `length` elements into `length` vectors. Lanes past the last row repeat
// it.
static void transpose_strip(real *target, int64_t target_stride, const real *source,
                            int64_t source_stride, int64_t rows, int64_t length) {
  vreal square[LANES];
  int64_t done = 0;
  for (; rows == LANES && done + LANES <= length; done += LANES) {
    UNROLLED for (int i = 0; i < LANES; i++) square[i] = v_load(source + i * source_stride + done);
    transpose_square(square);
    UNROLLED for (int i = 0; i < LANES; i++)
        v_store(target + (done + i) * target_stride, square[i]);
  }
  for (; done < length; done++) {
    real *vector = target + done * target_stride;
    v_store(vector, v_splat(source[(rows - 1) * source_stride + done]));
    for (int64_t i = 0; i < rows - 1; i++) vector[i] = source[i * source_stride + done];
  }
}

// Steps [start, start + depth) of one panel.
static void pack_panel(real *target, const twi_factor *factor, int64_t panel, int64_t start,
                       int64_t depth) {
  if (factor->form == TWI_PLAIN) {
    const int64_t width = factor->width, left = width - panel * PANEL;
    const real *source = (const real *)factor->data + start * width + panel * PANEL;
    for (int64_t k = 0; k < depth; k++, source += width, target += PANEL) {
      UNROLLED for (int i = 0; i < PANEL; i += LANES) {
        v_store(target + i, i < left ? load_up_to(source + i, left - i) : (vreal){0});
      }
    }
    return;
  }
  weight_cursor cursor = cursor_at(factor, panel);
  for (int i = 0; i < PANEL; i += LANES, advance_cursor(&cursor, factor)) {
    const int64_t rows = twi_min(factor->width - cursor.unit, LANES);
    if (rows > 0) {
      transpose_strip(target + i, PANEL, weights_at(factor, cursor) + start, factor->depth, rows,
                      depth);
    } else {
      for (int64_t k = 0; k < depth; k++) v_store(target + k * PANEL + i, (vreal){0});
    }
  }
}

// A packed factor holds every panel for the first block of the depth, then for the next.
TWI_INLINE int64_t packed_offset(int64_t panels, int64_t panel, int64_t start, int64_t depth) {
  return (start * panels + panel * depth) * PANEL;
}

typedef struct pack_job {
  const twi_factor *factor;
  real *packed;
} pack_job;

static void pack_panels(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const pack_job *job = argument;
  const twi_factor *factor = job->factor;
  const int64_t panels = count_panels(factor);
  for (int64_t start = 0; start < factor->depth; start += BLOCK_DEPTH) {
    const int64_t depth = twi_min(factor->depth - start, BLOCK_DEPTH);
    for (int64_t panel = begin; panel < end; panel++) {
      pack_panel(job->packed + packed_offset(panels, panel, start, depth), factor, panel, start,
                 depth);
    }
  }
}

tw_status FOR_REAL(twi_pack_factor)(twi_team *team, twi_factor *factor, void *packed) {
  enum { CHUNK_STEPS = (256 << 10) / (PANEL * REAL_BYTES) };
  pack_job job = {factor, packed};
  const int64_t chunk = CHUNK_STEPS / twi_max(factor->depth, 1) + 1;
  TWI_TRY(twi_parallel_for(team, count_panels(factor), chunk, pack_panels, &job));
  factor->data = packed;
  factor->form = TWI_PACKED;
  return TW_OK;
}

// The padding keeps the rows of a tile in different sets of the cache.
enum { TRANSPOSED_STRIDE = BLOCK_DEPTH + TWI_CACHE_LINE / REAL_BYTES };
_Static_assert(BLOCK_ROWS * TRANSPOSED_STRIDE * REAL_BYTES <= TWI_TRANSPOSE_BYTES, "too large");

// Makes one block of a transposed left factor row-major.
static void transpose_left(real *target, const twi_product *product, int64_t start, int64_t depth) {
  const real *source = (const real *)product->left + start * product->left_stride;
  for (int64_t k = 0; k < depth; k += LANES) {
    transpose_strip(target + k, TRANSPOSED_STRIDE, source + k * product->left_stride,
                    product->left_stride, twi_min(depth - k, LANES), product->rows);
  }
}
