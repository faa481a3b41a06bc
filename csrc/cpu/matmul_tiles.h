// The micro-kernel, which keeps a tile of sums in registers, and the loops around it.
//
// Each element is summed in order within a block of the inner axis, and then block by block,
// whatever the tile that it falls in.
#pragma once

#include "cpu/formulas.h"
#include "cpu/matmul_pack.h"

// Few rows take several packed panels at once, so that enough sums are in flight to hide their
// latency.
enum { WIDE_ROWS = 3, WIDEST_PANELS = 8 / PANEL_VECTORS };

static const real zero;  // every row's addend, where there is none

// What the tiles of one panel share, over one block of the inner axis. Strides are between rows.
typedef struct tiling {
  const real *right;
  int64_t inner, left_stride, right_stride, addend_stride, result_stride;
  // Between the left factor's columns. In elements, GCC would copy each loop for a stride of 1.
  int64_t left_step_bytes;
  int64_t next_panel_bytes;  // from this one, in a packed factor; else 0
  int64_t last_lanes;   // of the last vector, in the addend and the result; the factor's is whole
  bool has_row_addend;  // one element for each row
  bool rectifies, prefetches;
} tiling;

// result = addend + left * right, for `count` tiles, each below the one before
#define TILE_PARAMETERS \
  const tiling *t, const real *left, const real *addend, real *result, int64_t count
#define TILE_ARGUMENTS t, left, addend, result, count
typedef void tile_kernel(TILE_PARAMETERS);

// The rows of a large result lie too far apart for the processor to fetch them ahead by itself.
TWI_INLINE void prefetch_tile(const real *result, int64_t stride) {
  for (int row = 0; row < TILE_ROWS; row++, result += stride) {
    UNROLLED for (int i = 0; i < PANEL; i += TWI_CACHE_LINE / REAL_BYTES) {
      __builtin_prefetch(result + i);
    }
    __builtin_prefetch(result + PANEL - 1);
  }
}

TWI_INLINE void sum_tile(vreal *sums, const tiling *t, const real *left, int64_t count,
                         const int rows, const int vectors) {
  const int64_t inner = t->inner, left_stride = t->left_stride;
  const int64_t right_stride = vectors > PANEL_VECTORS ? PANEL : t->right_stride;
  UNROLLED for (int row = 0; row < rows; row++) {
    UNROLLED for (int v = 0; v < vectors; v++) sums[row * vectors + v] = (vreal){0};
  }
  if (inner < 1) __builtin_unreachable();
#if V_REGISTERS == 16  // where the loop's own instructions count
#pragma GCC unroll 2
#endif
  for (int64_t k = 0; k < inner; k++) {
    const real *column = (const real *)((const char *)left + k * t->left_step_bytes);
    const real *right = t->right + k * right_stride;
    // Any four tiles in a row fetch all of the next panel, whose first tile would otherwise wait.
    if (V_BYTES == 64 && vectors == PANEL_VECTORS && rows >= TILE_ROWS - 1) {
      const uintptr_t ahead = (uintptr_t)(t->next_panel_bytes + (count & 3) * V_BYTES);
      __builtin_prefetch((const void *)((uintptr_t)right + ahead), 0, 2);
    }
    UNROLLED for (int row = 0; row < rows; row++) {
      const vreal factor = v_splat(column[row * left_stride]);
      UNROLLED for (int v = 0; v < vectors; v++) {
        const real *from = right + v / PANEL_VECTORS * inner * PANEL + v % PANEL_VECTORS * LANES;
        sums[row * vectors + v] = v_fma(factor, v_load(from), sums[row * vectors + v]);
      }
    }
  }
}

// The first `lanes` of a vector for each row. Without masked stores that takes too much code to be
// in every tile.
#ifdef TWI_SIMD_AVX512
TWI_INLINE
#else
static NOINLINE
#endif
void store_ends(real *result, int64_t stride, const vreal *ends, const int rows, int64_t lanes) {
  for (int row = 0; row < rows; row++) v_store_partial(result + row * stride, ends[row], lanes);
}

TWI_INLINE void finish_tile(vreal *sums, const tiling *t, const real *addend, real *result,
                            const int rows, const int vectors) {
  const int64_t addend_stride = t->addend_stride, result_stride = t->result_stride,
                lanes = vectors > PANEL_VECTORS ? LANES : t->last_lanes;
  const int last = vectors - 1;
#define FOR_EACH_ROW UNROLLED for (int64_t row = 0; row < rows; row++)
#define FOR_EACH_SUM(end) FOR_EACH_ROW UNROLLED for (int64_t v = 0; v < (end); v++)
  if (t->has_row_addend) {
    FOR_EACH_SUM(vectors) sums[row * vectors + v] += addend[row * addend_stride];
  } else {
    FOR_EACH_SUM(last) sums[row * vectors + v] += v_load(addend + row * addend_stride + v * LANES);
    addend += last * LANES;
    if (lanes == LANES) {
      FOR_EACH_ROW sums[row * vectors + last] += v_load(addend + row * addend_stride);
    } else {
      FOR_EACH_ROW sums[row * vectors + last] += load_some(addend + row * addend_stride, lanes);
    }
  }
  if (t->rectifies)
    FOR_EACH_SUM(vectors) sums[row * vectors + v] = twi_relu(sums[row * vectors + v]);
  FOR_EACH_SUM(last) v_store(result + row * result_stride + v * LANES, sums[row * vectors + v]);
  result += last * LANES;
  if (lanes == LANES) {
    FOR_EACH_ROW v_store(result + row * result_stride, sums[row * vectors + last]);
  } else {
    vreal ends[TILE_ROWS];
    FOR_EACH_ROW ends[row] = sums[row * vectors + last];
    store_ends(result, result_stride, ends, rows, lanes);
  }
}

TWI_INLINE void multiply_tiles(TILE_PARAMETERS, const int rows, const int vectors) {
  for (;;) {
    if (vectors == PANEL_VECTORS && rows >= TILE_ROWS - 1 && t->prefetches)
      prefetch_tile(result, t->result_stride);
    vreal sums[TILE_ROWS * PANEL_VECTORS];
    sum_tile(sums, t, left, count, rows, vectors);
    finish_tile(sums, t, addend, result, rows, vectors);
    if (rows < TILE_ROWS / 2 + 1 || !--count) return;  // split_rows makes one low tile at most
    left += rows * t->left_stride;
    addend += rows * t->addend_stride;
    result += rows * t->result_stride;
  }
}

// A function for each shape of tile, in a table by vectors and rows.
#define FOR_EACH_HEIGHT(f, vectors) \
  f(1, vectors) f(2, vectors) f(3, vectors) f(4, vectors) f(5, vectors) f(6, vectors)
#if V_REGISTERS == 32
#define FOR_EACH_TILE(f) \
  FOR_EACH_HEIGHT(f, 1) FOR_EACH_HEIGHT(f, 2) FOR_EACH_HEIGHT(f, 3) FOR_EACH_HEIGHT(f, 4)
#else
#define FOR_EACH_TILE(f) FOR_EACH_HEIGHT(f, 1) FOR_EACH_HEIGHT(f, 2)
#endif
#define DEFINE_TILE(rows, vectors)                          \
  static void tile_##rows##_by_##vectors(TILE_PARAMETERS) { \
    multiply_tiles(TILE_ARGUMENTS, rows, vectors);          \
  }
#define LIST_TILE(rows, vectors) [(vectors) - 1][(rows) - 1] = tile_##rows##_by_##vectors,

FOR_EACH_TILE(DEFINE_TILE)
static void widest_tile(TILE_PARAMETERS) { multiply_tiles(TILE_ARGUMENTS, 1, 8); }
static void wide_tile_of_1(TILE_PARAMETERS) { multiply_tiles(TILE_ARGUMENTS, 1, 4); }
static void wide_tile_of_2(TILE_PARAMETERS) { multiply_tiles(TILE_ARGUMENTS, 2, 4); }
static void wide_tile_of_3(TILE_PARAMETERS) { multiply_tiles(TILE_ARGUMENTS, 3, 4); }

typedef tile_kernel *const tile_table[PANEL_VECTORS][TILE_ROWS];
tile_table FOR_REAL(twi_tiles) = {FOR_EACH_TILE(LIST_TILE)};
static tile_kernel *const wide_tiles[WIDE_ROWS] = {wide_tile_of_1, wide_tile_of_2, wide_tile_of_3};

#define AVX2_TILES BY_WIDTH(twi_tiles_f32_avx2, twi_tiles_f64_avx2)

// The kernels for 1 to PANEL columns, by height. Sets t->last_lanes for them.
TWI_INLINE tile_kernel *const *tiles_for(tiling *t, int64_t columns) {
  t->last_lanes = (int64_t)((uint64_t)(columns - 1) % LANES) + 1;
#ifdef TWI_SIMD_AVX512
  // Some processors take twice as long over 64 bytes as over 32. AVX2's tiles give the same bits.
  extern tile_kernel *const AVX2_TILES[][TILE_ROWS];
  if (columns == LANES / 2 || (columns < LANES / 2 && t->inner > 16)) return AVX2_TILES[0];
#endif
  return FOR_REAL(twi_tiles)[(uint64_t)(columns - 1) / LANES];
}

// Rows go into tiles of two neighbouring heights, since a sliver of a tile is slow.
typedef struct row_split {
  int64_t height, tiles, taller;  // `taller` tiles of one more row come first
} row_split;

TWI_INLINE row_split split_rows(int64_t rows) {
  if (rows <= TILE_ROWS) return (row_split){rows, 1, 0};
  const int64_t count = (int64_t)((uint64_t)(rows + TILE_ROWS - 1) / TILE_ROWS);
  int64_t height = TILE_ROWS;
  while (height * count > rows) height--;
  return (row_split){height, count - (rows - height * count), rows - height * count};
}

// Runs down one panel.
TWI_INLINE void multiply_panel(const tiling *t, const real *left, const real *addend, real *result,
                               row_split split, tile_kernel *const *tiles) {
  if (split.taller) {
    tiles[split.height](t, left, addend, result, split.taller);
    const int64_t rows = split.taller * (split.height + 1);
    left += rows * t->left_stride;
    addend += rows * t->addend_stride;
    result += rows * t->result_stride;
  }
  tiles[split.height - 1](t, left, addend, result, split.tiles);
}

// The padding keeps the rows of a tile in different sets of the cache.
enum { LEFT_STRIDE = BLOCK_INNER + TWI_CACHE_LINE / REAL_BYTES };
_Static_assert(BLOCK_ROWS * LEFT_STRIDE * REAL_BYTES <= TWI_LEFT_BLOCK_BYTES, "too large");

// In these two, a factor is packed only if several tiles will read it, or if none can otherwise.
TWI_INLINE twi_matrix left_block(const twi_product *p, const part *s, int64_t start,
                                 int64_t inner) {
  if (s->scratch && (p->left_packer || (p->left.column_stride != 1 && s->rows > TILE_ROWS)))
    return pack_left(s->scratch, LEFT_STRIDE, p, s->row, s->rows, start, inner);
  return (twi_matrix){element(p->left, s->row, start), p->left.row_stride, p->left.column_stride};
}

// A block that stays in the first-level cache is worth packing only for many rows.
TWI_INLINE bool reads_right_in_place(const twi_product *p, int64_t rows, int64_t columns,
                                     int64_t inner) {
  const twi_matrix m = p->right.matrix;
  if (m.column_stride != 1 || columns % LANES || p->is_padded || p->right_packer) return false;
  return rows <= TILE_ROWS ||
         (rows <= 6 * TILE_ROWS && twi_abs(inner * m.row_stride) <= (16 << 10) / REAL_BYTES);
}

TWI_INLINE twi_matrix right_block(real *buffer, const twi_product *p, const part *s, int64_t panel,
                                  int64_t columns, int64_t start, int64_t inner) {
  const twi_matrix m = p->right.matrix;
  if (p->right.form == TWI_PACKED) return packed_block(&p->right, m.data, panel, start, inner);
  if (reads_right_in_place(p, s->rows, columns, inner))
    return twi_row_major(element(m, start, panel * PANEL), m.row_stride);
  return pack_right(buffer, p, m.data, panel, start, inner);
}

// Tiles load their addend as vectors or as an element for each row.
TWI_INLINE bool suits_tiles(twi_matrix addend) {
  return !addend.data || (uint64_t)addend.column_stride <= 1;
}

// All but what depends on the panel. Set field by field: a struct that is built and then copied
// stalls the loads on the narrower stores.
TWI_INLINE void begin_tiling(tiling *t, int64_t inner, twi_matrix left, twi_matrix addend,
                             twi_matrix result) {
  t->inner = inner;
  t->next_panel_bytes = 0;
  t->left_stride = left.row_stride;
  t->left_step_bytes = left.column_stride * REAL_BYTES;
  t->addend_stride = addend.data ? addend.row_stride : 0;
  t->has_row_addend = !addend.data || !addend.column_stride;
  t->result_stride = result.row_stride;
}

TWI_INLINE void multiply_block(const twi_product *p, const part *s, int64_t start, int64_t inner,
                               bool rectifies) {
  _Alignas(TWI_CACHE_LINE) real buffer[BLOCK_INNER * PANEL];
  const int64_t begin = s->begin, end = s->end, columns = count_columns(p);
  const int64_t whole_end = twi_min(end, (int64_t)((uint64_t)columns / PANEL));
  const int64_t widest = p->right.form != TWI_PACKED || s->rows > WIDE_ROWS ? 1
                         : s->rows == 1                                     ? WIDEST_PANELS
                                                                            : WIDEST_PANELS / 2;
  const row_split split = split_rows(s->rows);
  const twi_matrix left = left_block(p, s, start, inner);
  tiling t;
  begin_tiling(&t, inner, left, s->addend, s->result);
  t.rectifies = rectifies;
  if (p->right.form == TWI_PACKED)
    t.next_panel_bytes = (p->runs_backwards ? -inner : inner) * PANEL * REAL_BYTES;
  t.prefetches = twi_abs(s->rows * t.result_stride) > (16 << 10) / REAL_BYTES;
  for (int64_t to_do = end - begin, taken; to_do > 0; to_do -= taken) {
    const int64_t room = !p->runs_backwards           ? whole_end - (end - to_do)
                         : begin + to_do <= whole_end ? to_do
                                                      : 1;
    taken = room >= widest ? widest : widest > 2 && room >= 2 ? 2 : 1;
    const int64_t panel = p->runs_backwards ? begin + to_do - taken : end - to_do;
    const int64_t column = (panel - begin) * PANEL;
    const int64_t width = twi_min(columns - panel * PANEL, PANEL);
    const twi_matrix right = right_block(buffer, p, s, panel, width, start, inner);
    t.right = right.data;
    t.right_stride = right.row_stride;
    real *result = (real *)s->result.data + column;
    const real *addend = s->addend.data ? element(s->addend, 0, column) : &zero;
    tile_kernel *const *tiles = tiles_for(&t, width);
    if (taken > 1) {
      (taken == WIDEST_PANELS ? widest_tile : wide_tiles[s->rows - 1])(&t, left.data, addend,
                                                                       result, 1);
    } else {
      multiply_panel(&t, left.data, addend, result, split, tiles);
    }
  }
}

// Terms [start, stop) of a part whose result has a column stride of 1.
static NOINLINE void multiply_by_tiles(const twi_product *p, part *s, int64_t start, int64_t stop,
                                       bool rectifies) {
  if (TWI_UNLIKELY(!suits_tiles(s->addend))) {
    copy_matrix(s->result, s->addend, s->rows, columns_in(p, s));
    s->addend = s->result;
  }
  for (;; s->addend = s->result) {
    const bool is_last = stop - start <= BLOCK_INNER;
    multiply_block(p, s, start, is_last ? stop - start : BLOCK_INNER, is_last && rectifies);
    if (is_last) return;
    start += BLOCK_INNER;
  }
}
