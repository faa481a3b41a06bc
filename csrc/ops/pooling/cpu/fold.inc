// The forward methods' inner loop: folding several runs of elements into one, lane by lane.

// The rows to fold into one: `slices` groups of `rows`. Each step is in elements, and again as the
// real that it adds to the index of a maximum.
typedef struct row_set {
  int64_t slices, slice_step, rows, row_step;
  real slice_index, row_index;
} row_set;

// `count` folds of one shape. In the first, values[i] is the reduction of element at + i of each
// row, for i below `length`, which is positive. If that is less than a vector, the rest of the
// vector gets the identity. Each further fold reads `step` and writes `pitch` elements further on.
typedef struct fold {
  real *values, *indices;
  int64_t at, length, count, step, pitch;
  row_set set;
  real divisor;   // of a sum, unless it is 0
  int64_t ahead;  // how many bytes beyond the rows to prefetch
} fold;

TWI_INLINE vreal with_identity_after(reduction how, int64_t lanes, vreal v) {
  return v_select(first_lanes(lanes), v, v_splat(identity_of(how)));
}

// ---- Any number of rows

// Folds `count` vectors, a constant up to 4, from element `first` on. They are adjacent, but that
// the last is `last` after the first. With `few` there is one vector, which is not all data.
TWI_INLINE void fold_vectors(reduction how, bool plain, int count, bool few, reader in, fold f,
                             int64_t first, int64_t last) {
  vreal total[4], best_index[4], slice_index = {0}, index = {0};
  int64_t at = f.at + first;
  for (int i = 0; i < count; i++) {
    const int64_t from = at + (i == count - 1 ? last : i * LANES);
    total[i] = few ? read_clipped(plain, in, from) : read_vector(plain, in, from);
    best_index[i] = index;
  }
  for (int64_t slices = f.set.slices, rows = f.set.rows - 1, row = at;;) {
    if (rows) {
      rows--;
      row += f.set.row_step;
      index += f.set.row_index;
    } else if (--slices) {
      rows = f.set.rows - 1;
      row = at += f.set.slice_step;
      index = slice_index += f.set.slice_index;
    } else {
      break;
    }
    for (int i = 0; i < count; i++) {
      const int64_t from = row + (i == count - 1 ? last : i * LANES);
      const vreal term = few ? read_clipped(plain, in, from) : read_vector(plain, in, from);
      if (how == ARGMAX) {
        keep_first_maximum(&total[i], &best_index[i], term, index);
      } else {
        total[i] = combine(how, total[i], term);
      }
    }
  }
  if (few) {
    total[0] = with_identity_after(how, f.length, total[0]);
    best_index[0] = v_select(first_lanes(f.length), best_index[0], v_splat(NOWHERE));
  }
  for (int i = 0; how == SUM && f.divisor && i < count; i++) total[i] /= f.divisor;
  for (int i = 0; i < count; i++) {
    const int64_t to = first + (i == count - 1 ? last : i * LANES);
    v_store(f.values + to, total[i]);
    if (how == ARGMAX) v_store(f.indices + to, best_index[i]);
  }
}

// Where the rows of a slice adjoin: what a later fold reads of the last two slices.
TWI_INLINE void prefetch_slices(const real *data, const fold *f) {
  const int64_t bytes = twi_min(f->step, f->set.rows * f->length) * REAL_BYTES;
  for (int64_t slice = twi_max(f->set.slices - 2, 0); slice < f->set.slices; slice++) {
    for (int64_t i = 0; i < bytes; i += TWI_CACHE_LINE)
      prefetch_beyond(data + f->at + slice * f->set.slice_step, f->ahead + i);
  }
}

TWI_INLINE void fold_many(reduction how, bool plain, reader in, fold f) {
  const int most = plain ? 4 : 2;
  for (; f.count; f.count--, f.at += f.step, f.values += f.pitch) {
    if (plain && f.ahead && f.set.row_step == f.length) prefetch_slices((const real *)in.data, &f);
    if (f.length < LANES) {
      fold_vectors(how, plain, 1, true, in, f, 0, 0);
    } else {
      // A last vector that would overrun moves back, and folds some elements a second time.
      int64_t done = 0;
      for (; f.length - done > (most - 1) * LANES; done += most * LANES) {
        fold_vectors(how, plain, most, false, in, f, done,
                     twi_min(most * LANES, f.length - done) - LANES);
      }
      const int64_t last = f.length - done - LANES;
      if (most == 4 && last > LANES) {
        fold_vectors(how, plain, 3, false, in, f, done, last);
      } else if (most == 4 && last > 0) {
        fold_vectors(how, plain, 2, false, in, f, done, last);
      } else if (last > -LANES) {
        fold_vectors(how, plain, 1, false, in, f, done, last);
      }
    }
    if (how == ARGMAX) f.indices += f.pitch;
  }
}

// ---- Up to four rows, which need no inner loop

// Where each row is, from the first.
typedef struct few_rows {
  int64_t offsets[4];
  real indices[4];
} few_rows;

// Folds the vector at element `at`. With `few` it is not all data.
TWI_INLINE void fold_at(reduction how, int count, bool few, const real *source, few_rows rows,
                        fold f, int64_t at) {
  vreal total = v_load(source + at), index = {0};
  UNROLLED for (int i = 1; i < count; i++) {
    const vreal term = v_load(source + at + rows.offsets[i]);
    if (how == ARGMAX) {
      keep_first_maximum(&total, &index, term, v_splat(rows.indices[i]));
    } else {
      total = combine(how, total, term);
    }
  }
  if (how == SUM && f.divisor) total /= f.divisor;
  v_store(f.values + at, few ? with_identity_after(how, f.length, total) : total);
  if (how == ARGMAX)
    v_store(f.indices + at, few ? v_select(first_lanes(f.length), index, v_splat(NOWHERE)) : index);
}

TWI_INLINE void fold_few_as(reduction how, int count, const real *data, fold f) {
  const int64_t step = f.set.rows > 1 ? f.set.row_step : f.set.slice_step;
  const int64_t third = f.set.rows == 2 ? f.set.slice_step : 2 * step, last = f.length - LANES;
  const real index = f.set.rows > 1 ? f.set.row_index : f.set.slice_index;
  const real third_index = f.set.rows == 2 ? f.set.slice_index : 2 * index;
  const few_rows rows = {{0, step, third, third + step},
                         {0, index, third_index, third_index + index}};
  for (; f.count; f.count--, f.at += f.step, f.values += f.pitch) {
    const real *source = data + f.at;
    if (last < 0) {
      fold_at(how, count, true, source, rows, f, 0);
    } else {
      for (int64_t i = 0; i < last; i += LANES) {
        prefetch_beyond(source + i + rows.offsets[count - 1], f.ahead);
        fold_at(how, count, false, source, rows, f, i);
      }
      fold_at(how, count, false, source, rows, f, last);
    }
    if (how == ARGMAX) f.indices += f.pitch;
  }
}

TWI_INLINE void fold_few(reduction how, const real *data, const fold *f) {
  switch (f->set.slices * f->set.rows) {
    case 1: fold_few_as(how, 1, data, *f); break;
    case 2: fold_few_as(how, 2, data, *f); break;
    case 3: fold_few_as(how, 3, data, *f); break;
    default: fold_few_as(how, 4, data, *f);
  }
}

static TWI_COLD void fold_nothing(reduction how, const fold *f) {
  for (int64_t start = 0; start < f->count * f->pitch; start += f->pitch) {
    for (int64_t i = start; i < start + f->length; i++) {
      f->values[i] = identity_of(how);
      if (how == ARGMAX) f->indices[i] = NOWHERE;
    }
  }
}

// Where the last row of the last fold starts.
TWI_INLINE int64_t last_row_of(const fold *f) {
  return f->at + (f->count - 1) * f->step + (f->set.slices - 1) * f->set.slice_step +
         (f->set.rows - 1) * f->set.row_step;
}

static __attribute__((noinline)) void fold_in_general(reduction how, const reader *in,
                                                      const fold *f) {
  if (how == ARGMAX && !reads_halves(*in)) {
    fold_many(ARGMAX, true, *in, *f);
  } else if (how == ARGMAX) {
    fold_many(ARGMAX, false, *in, *f);
  } else if (how == MAX && !reads_halves(*in)) {
    fold_many(MAX, true, *in, *f);
  } else if (how == MAX) {
    fold_many(MAX, false, *in, *f);
  } else if (is_plain(*in)) {
    fold_many(SUM, true, *in, *f);
  } else {
    fold_many(SUM, false, *in, *f);
  }
}

static __attribute__((noinline)) void run_folds(reduction how, const reader *in, const fold *f) {
  const bool is_simple = is_plain(*in) && f->set.slices * f->set.rows <= 4 &&
                         (f->length >= LANES || last_row_of(f) + LANES <= in->count);
  if (!f->set.slices || !f->set.rows) {
    fold_nothing(how, f);
  } else if (!is_simple) {
    fold_in_general(how, in, f);
  } else if (how == SUM) {
    fold_few(SUM, (const real *)in->data, f);
  } else if (how == MAX) {
    fold_few(MAX, (const real *)in->data, f);
  } else {
    fold_few(ARGMAX, (const real *)in->data, f);
  }
}
