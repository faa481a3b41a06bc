// Products of a few rows, as dot products that read the right factor where it is.
//
// Within a block of the inner axis, term k goes to partial sum k % LANES, and those are then added
// as a tree. All kernels keep that order, so strides change no bit.
#pragma once

#include "cpu/dots.h"
#include "cpu/matmul_pack.h"

// Apart, so that whole vectors do not pay for finding where the spare lanes read.
static NOINLINE vreal dot_some_columns(const real *x, const real *right, int64_t stride,
                                       int64_t columns, int64_t inner) {
  return dot_columns(x, right, REAL_DTYPE, stride, columns, inner);
}

// For a right factor with contiguous columns. In all kernels, `left` has contiguous rows and
// begins at term `start`.
static NOINLINE void dots_down_columns(const twi_product *p, const part *s, const real *left,
                                       int64_t left_stride, int64_t start, int64_t inner) {
  const twi_factor factor = p->right;
  const twi_matrix result = s->result, addend = s->addend;  // or each store would reload them
  const int64_t rows = s->rows, columns = columns_in(p, s);
  column_cursor cursor = cursor_at(&factor, s->begin);
  for (int64_t i = 0; i < columns; i += LANES, advance_cursor(&cursor, &factor)) {
    const real *right = element(factor.matrix, start, column_under(&factor, cursor));
    const int64_t count = factor.columns - cursor.column;
    for (int64_t row = 0; row < rows; row++) {
      const real *x = left + row * left_stride;
      const vreal dots =
          count >= LANES
              ? dot_columns(x, right, REAL_DTYPE, factor.matrix.column_stride, LANES, inner)
              : dot_some_columns(x, right, factor.matrix.column_stride, count, inner);
      store_to(result, row, i, dots + load_from(addend, row, i, columns - i), columns - i);
    }
  }
}

// Among floats, sum_each pairs lanes 0 and 2 first, and 1 and 3. This is the partial sum that is
// leaf number `leaf` of the tree.
TWI_INLINE int lane_of_leaf(int leaf) {
  return REAL_BITS == 32 && (leaf % 4 == 1 || leaf % 4 == 2) ? leaf ^ 3 : leaf;
}

// The dot products of `x` with up to LANES columns, with every partial sum in a register.
TWI_INLINE vreal dot_strip(const real *x, twi_matrix right, int64_t columns, int64_t inner) {
  vreal sums[LANES];
  UNROLLED for (int i = 0; i < LANES; i++) sums[i] = (vreal){0};
  for (int64_t k = 0; k < inner; k += LANES) {
    UNROLLED for (int i = 0; i < LANES; i++) {
      if (i && k + i >= inner) break;
      const real *from = element(right, k + i, 0);
      const vreal row = right.column_stride == 1 ? load_up_to(from, columns)
                                                 : load_apart(from, right.column_stride, columns);
      sums[i] = v_fma(v_splat(x[k + i]), row, sums[i]);
    }
  }
  vreal tree[2 * LANES - 1];  // the leaves, then each level above them
  UNROLLED for (int i = 0; i < LANES; i++) tree[i] = sums[lane_of_leaf(i)];
  UNROLLED for (int i = 0; i < LANES - 1; i++) tree[LANES + i] = tree[2 * i] + tree[2 * i + 1];
  return tree[2 * LANES - 2];
}

// For a small right factor whose columns are not contiguous.
static NOINLINE void dots_in_strips(const twi_product *p, const part *s, const real *left,
                                    int64_t left_stride, int64_t start, int64_t inner) {
  const int64_t columns = columns_in(p, s);
  for (int64_t i = 0; i < columns; i += LANES) {
    const twi_matrix right = from_corner(p->right.matrix, start, s->begin * PANEL + i);
    for (int64_t row = 0; row < s->rows; row++) {
      const real *x = left + row * left_stride;
      const vreal dots =
          right.column_stride == 1 && columns - i >= LANES
              ? dot_strip(x, twi_row_major(right.data, right.row_stride), LANES, inner)
              : dot_strip(x, right, columns - i, inner);
      store_to(s->result, row, i, dots + load_from(s->addend, row, i, columns - i), columns - i);
    }
  }
}

enum { ROWS_AT_ONCE = 4 };

// Adds `count` rows of `right`, LANES apart from row k on, each times its element of `x`.
TWI_INLINE void add_scaled_rows(vreal *sums, const real *x, twi_matrix right, int64_t k,
                                int64_t vectors, const int count) {
  const int64_t ahead_bytes = count > 1 ? right.row_stride * count * LANES * REAL_BYTES : 0;
  vreal factors[ROWS_AT_ONCE];
  UNROLLED for (int64_t j = 0; j < count; j++) factors[j] = v_splat(x[k + j * LANES]);
  for (int64_t i = 0; i < vectors; i++) {
    vreal sum = sums[i];
    UNROLLED for (int64_t j = 0; j < count; j++) {
      const real *from = element(right, k + j * LANES, 0) + i * LANES;
      __builtin_prefetch((const char *)from + ahead_bytes, 0, 2);
      sum = v_fma(factors[j], v_load(from), sum);
    }
    sums[i] = sum;
  }
}

// For a large one with contiguous rows, which the processor fetches ahead only if they are
// read from end to end. It takes one partial sum at a time, and whole vectors of columns only.
static NOINLINE void dots_along_rows(const twi_product *p, const part *s, const real *left,
                                     int64_t left_stride, int64_t start, int64_t inner) {
  enum { STRIP = (8 << 10) / V_BYTES, LEVELS = 5 };
  vreal subtrees[LEVELS][STRIP];
  const int64_t all_vectors = columns_in(p, s) / LANES;
  for (int64_t first = 0; first < all_vectors; first += STRIP) {
    const int64_t vectors = twi_min(all_vectors - first, STRIP);
    const twi_matrix right = from_corner(p->right.matrix, start, s->begin * PANEL + first * LANES);
    for (int64_t row = 0; row < s->rows; row++) {
      const real *x = left + row * left_stride;
      for (int leaf = 0, level = 0; leaf < LANES; leaf++, level++) {
        memset(subtrees[level], 0, (size_t)vectors * V_BYTES);
        int64_t k = lane_of_leaf(leaf);
        for (; k + (ROWS_AT_ONCE - 1) * LANES < inner; k += ROWS_AT_ONCE * LANES)
          add_scaled_rows(subtrees[level], x, right, k, vectors, ROWS_AT_ONCE);
        for (; k < inner; k += LANES) add_scaled_rows(subtrees[level], x, right, k, vectors, 1);
        for (int done = leaf; done & 1; done /= 2, level--) {
          for (int64_t i = 0; i < vectors; i++) subtrees[level - 1][i] += subtrees[level][i];
        }
      }
      for (int64_t i = 0; i < vectors; i++) {
        const int64_t column = (first + i) * LANES;
        store_to(s->result, row, column, subtrees[0][i] + load_from(s->addend, row, column, LANES),
                 LANES);
      }
    }
  }
}

// For a right factor whose columns are not contiguous.
static void dots_across_columns(const twi_product *p, const part *s, const real *left,
                                int64_t left_stride, int64_t start, int64_t inner) {
  const int64_t panels = columns_in(p, s) / PANEL;
  const bool is_large =
      p->right.matrix.column_stride == 1 && panels * PANEL * inner > (64 << 10) / REAL_BYTES;
  const int64_t middle = s->begin + (is_large ? panels : 0);
  if (is_large) {
    const part whole = inside(s, 0, s->rows, s->begin, middle);
    dots_along_rows(p, &whole, left, left_stride, start, inner);
  }
  if (middle == s->end) return;
  const part rest = inside(s, 0, s->rows, middle, s->end);
  dots_in_strips(p, &rest, left, left_stride, start, inner);
}

// For several blocks, or a factor that is not contiguous along the inner axis. A left one is
// copied.
static NOINLINE void dots_block_by_block(const twi_product *p, const part *s, int64_t first,
                                         int64_t stop) {
  real buffer[TWI_FEW * DOT_BLOCK_INNER];
  const bool has_columns = p->right.matrix.row_stride == 1, has_rows = p->left.column_stride == 1;
  // Finishing one panel before the next keeps the processor fetching its columns ahead.
  const int64_t panels_each = has_columns && has_rows ? 1 : s->end - s->begin;
  for (int64_t row = 0; row < s->rows; row += TWI_FEW) {
    for (int64_t panel = s->begin; panel < s->end; panel += panels_each) {
      part few = inside(s, row, twi_min(s->rows - row, TWI_FEW), panel, panel + panels_each);
      for (int64_t start = first; start < stop; start += DOT_BLOCK_INNER, few.addend = few.result) {
        const int64_t inner = twi_min(stop - start, DOT_BLOCK_INNER);
        const twi_matrix left =
            has_rows ? from_corner(p->left, few.row, start)
                     : pack_left(buffer, DOT_BLOCK_INNER, p, few.row, few.rows, start, inner);
        (has_columns ? dots_down_columns : dots_across_columns)(p, &few, left.data, left.row_stride,
                                                                start, inner);
      }
    }
  }
}

// Terms [start, stop) of a part.
TWI_INLINE void multiply_by_dots(const twi_product *p, const part *s, int64_t start, int64_t stop) {
  if (stop - start > DOT_BLOCK_INNER || p->left.column_stride != 1 ||
      p->right.matrix.row_stride != 1) {
    dots_block_by_block(p, s, start, stop);
  } else {
    dots_down_columns(p, s, element(p->left, s->row, start), p->left.row_stride, start,
                      stop - start);
  }
}
