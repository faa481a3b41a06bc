// The rectangle of a product that one thread computes at a time, and access to strided matrices.
#pragma once

#include "cpu/panel.h"

// Keeps a rare path, or a large buffer, out of its callers.
#ifdef __clang__
#define NOINLINE __attribute__((noinline))
#else
#define NOINLINE __attribute__((noinline, noclone))
#endif

// Rows [row, row + rows) of panels [begin, end). `addend` and `result` start at that corner.
typedef struct part {
  int64_t row, rows, begin, end;
  twi_matrix addend;  // what the sums start from; zeros if its data is NULL
  twi_matrix result;
  real *scratch;  // this thread's, or NULL
} part;

// Of the whole result.
TWI_INLINE int64_t count_columns(const twi_product *p) {
  return p->is_padded ? count_vectors(&p->right) * LANES : p->right.columns;
}

TWI_INLINE int64_t columns_in(const twi_product *p, const part *s) {
  return twi_min(count_columns(p), s->end * PANEL) - s->begin * PANEL;
}

TWI_INLINE real *element(twi_matrix m, int64_t row, int64_t column) {
  return (real *)m.data + (row * m.row_stride + column * m.column_stride);
}

// The matrix from (row, column) on. An absent one stays absent.
TWI_INLINE twi_matrix from_corner(twi_matrix m, int64_t row, int64_t column) {
  if (m.data) m.data = element(m, row, column);
  return m;
}

// A smaller part, whose `row` counts from the first of `s`.
TWI_INLINE part inside(const part *s, int64_t row, int64_t rows, int64_t begin, int64_t end) {
  const int64_t column = (begin - s->begin) * PANEL;
  return (part){.row = s->row + row,
                .rows = rows,
                .begin = begin,
                .end = end,
                .addend = from_corner(s->addend, row, column),
                .result = from_corner(s->result, row, column),
                .scratch = s->scratch};
}

static NOINLINE vreal load_apart(const real *source, int64_t stride, int64_t count) {
  if (count >= LANES) return v_load_strided(source, stride);
  vreal v = {0};
  for (int64_t i = 0; i < count; i++) v[i] = source[i * stride];
  return v;
}

// Up to `count` elements along a row, and at least one. An absent matrix gives zeros.
TWI_INLINE vreal load_from(twi_matrix m, int64_t row, int64_t column, int64_t count) {
  if (!m.data) return (vreal){0};
  const real *source = element(m, row, column);
  if (m.column_stride == 1) return load_up_to(source, count);
  return m.column_stride ? load_apart(source, m.column_stride, count) : v_splat(*source);
}

TWI_INLINE void store_to(twi_matrix m, int64_t row, int64_t column, vreal v, int64_t count) {
  real *target = element(m, row, column);
  if (m.column_stride == 1) {
    store_up_to(target, v, count);
  } else {
    for (int64_t i = 0; i < twi_min(count, LANES); i++) target[i * m.column_stride] = v[i];
  }
}

static NOINLINE void copy_matrix(twi_matrix target, twi_matrix source, int64_t rows,
                                 int64_t columns) {
  for (int64_t row = 0; row < rows; row++) {
    for (int64_t i = 0; i < columns; i += LANES) {
      store_to(target, row, i, load_from(source, row, i, columns - i), columns - i);
    }
  }
}

// Walks through the right factor's columns in the order of the result's vectors.
typedef struct column_cursor {
  int64_t group, column;
} column_cursor;

TWI_INLINE column_cursor cursor_at(const twi_factor *factor, int64_t panel) {
  const int64_t vector = panel * PANEL_VECTORS;
  if (!panel || factor->groups == 1) return (column_cursor){0, vector * LANES};
  return (column_cursor){vector % factor->groups, vector / factor->groups * LANES};
}

TWI_INLINE void advance_cursor(column_cursor *cursor, const twi_factor *factor) {
  if (++cursor->group == factor->groups) *cursor = (column_cursor){0, cursor->column + LANES};
}

TWI_INLINE int64_t column_under(const twi_factor *factor, column_cursor cursor) {
  return cursor.group * factor->columns + cursor.column;
}
