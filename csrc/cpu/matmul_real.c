// A product's outer loops: over the batch and the threads, and along the inner axis.
#include "cpu/formulas.h"
#include "cpu/matmul_dots.h"
#include "cpu/matmul_tiles.h"

// ---- One part, on one thread

// Terms [start, stop), of which there is at least one. It spoils the part's addend.
TWI_INLINE void add_terms(const twi_product *p, part *s, int64_t start, int64_t stop) {
  if (p->right.form == TWI_DOTS) {
    multiply_by_dots(p, s, start, stop);
  } else {
    multiply_by_tiles(p, s, start, stop, false);
  }
}

static const int64_t span_inner = REAL_BITS == 32 ? TWI_LONG_INNER : INT64_MAX;

// Kahan's summation: adds `sums` to `total`, and leaves in `sums` what the rounding lost.
static void add_compensated(twi_matrix total, twi_matrix sums, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; row++) {
    for (int64_t i = 0; i < columns; i += LANES) {
      const vreal before = load_from(total, row, i, columns - i);
      const vreal sum = load_up_to(element(sums, row, i), columns - i);
      store_to(total, row, i, before + sum, columns - i);
      const vreal lost = sum - (before + sum - before);  // not finite if the total is not
      v_store(element(sums, row, i), v_where(twi_fabs(lost) < INFINITY, lost, v_constant(0)));
    }
  }
}

// For long sums, which go to the result a span at a time, and for results that tiles cannot store
// to. Each piece that fills the buffer packs both factors anew, so scratch holds a larger one.
static NOINLINE void add_terms_in_buffer(const twi_product *p, const part *s) {
  _Alignas(TWI_CACHE_LINE) real on_stack[(64 << 10) / REAL_BYTES];
  const int64_t inner = p->right.inner;
  const bool in_scratch = s->scratch && inner > TWI_LONG_INNER;
  real *buffer = in_scratch ? s->scratch + TWI_LEFT_BLOCK_BYTES / REAL_BYTES : on_stack;
  const int64_t capacity = in_scratch ? TWI_LONG_SUMS_BYTES / REAL_BYTES : TWI_COUNT(on_stack);
  const int64_t rows_each = twi_min(s->rows, in_scratch ? BLOCK_ROWS : BLOCK_ROWS / 3);
  const int64_t panels_each = twi_min(capacity / PANEL / rows_each, s->end - s->begin);
  const twi_matrix sums = twi_row_major(buffer, panels_each * PANEL);
  for (int64_t row = 0; row < s->rows; row += rows_each) {
    for (int64_t panel = s->begin; panel < s->end; panel += panels_each) {
      part piece = inside(s, row, twi_min(s->rows - row, rows_each), panel,
                          twi_min(s->end, panel + panels_each));
      const twi_matrix total = piece.result;
      const int64_t columns = columns_in(p, &piece);
      piece.result = sums;
      for (int64_t start = 0, stop; start < inner; start = stop) {
        stop = start + twi_min(inner - start, span_inner);
        add_terms(p, &piece, start, stop);
        if (start) {
          add_compensated(total, sums, piece.rows, columns);
        } else {
          copy_matrix(total, sums, piece.rows, columns);
        }
        piece.addend = start ? sums : (twi_matrix){0};
      }
    }
  }
}

static NOINLINE void activate(twi_activation activation, twi_matrix m, int64_t rows,
                              int64_t columns) {
  if (m.column_stride == 1 && m.row_stride == columns) {  // so that short rows fill vectors
    columns *= rows;
    rows = 1;
  }
  for (int64_t row = 0; row < rows; row++) {
    for (int64_t i = 0; i < columns; i += LANES) {
      const vreal x = load_from(m, row, i, columns - i);
      const vreal y = activation == TWI_RELU      ? twi_relu(x)
                      : activation == TWI_SIGMOID ? twi_sigmoid(x)
                                                  : twi_tanh(x);
      store_to(m, row, i, y, columns - i);
    }
  }
}

TWI_INLINE void multiply_part(const twi_product *p, part *s) {
  const int64_t inner = p->right.inner;
  if (TWI_UNLIKELY(!inner)) {
    copy_matrix(s->result, s->addend, s->rows, columns_in(p, s));
  } else if (TWI_UNLIKELY(inner > span_inner ||
                          (s->result.column_stride != 1 && p->right.form != TWI_DOTS))) {
    add_terms_in_buffer(p, s);
  } else if (p->right.form == TWI_DOTS) {
    multiply_by_dots(p, s, 0, inner);
  } else {
    multiply_by_tiles(p, s, 0, inner, p->activation == TWI_RELU);
    if (p->activation == TWI_RELU) return;
  }
  if (p->activation) activate(p->activation, s->result, s->rows, columns_in(p, s));
}

void FOR_REAL(twi_multiply_panels)(const twi_product *p, int64_t begin, int64_t end) {
  part s = {.rows = p->rows,
            .begin = begin,
            .end = twi_min(end, count_panels(&p->right)),
            .addend = p->adds ? p->result : from_corner(p->bias, 0, begin * PANEL),
            .result = p->result};
  if (s.rows && s.begin < s.end) multiply_part(p, &s);
}

// ---- Products of one block and one panel, whose time would otherwise go on finding that out

TWI_INLINE bool is_one_block(const twi_product *p) {
  return p->right.form != TWI_DOTS && (uint64_t)p->right.inner - 1 < BLOCK_INNER &&
         p->right.columns <= PANEL && p->result.column_stride == 1 && suits_tiles(p->bias) &&
         !p->left_packer && !p->is_padded && !p->flushes_subnormals &&
         (!p->scratch || p->left.column_stride == 1);
}

// `count` of them, which start `at` those distances along the matrices and are `steps` apart.
TWI_INLINE void multiply_blocks(const twi_product *p, twi_batch_offsets at, int64_t count,
                                twi_batch_offsets steps) {
  _Alignas(TWI_CACHE_LINE) real buffer[BLOCK_INNER * PANEL];
  const int64_t inner = p->right.inner, columns = p->right.columns;
  const twi_matrix addend = p->adds ? p->result : p->bias;
  tiling t;
  begin_tiling(&t, inner, p->left, addend, p->result);
  t.rectifies = p->activation == TWI_RELU;
  t.prefetches = false;
  const bool is_in_place =
      p->right.form != TWI_PACKED && reads_right_in_place(p, p->rows, columns, inner);
  const bool packs = p->right.form != TWI_PACKED && !is_in_place;
  t.right_stride = is_in_place ? p->right.matrix.row_stride : packed_stride(&p->right, 0);
  tile_kernel *const *tiles = tiles_for(&t, columns);
  const row_split split = split_rows(p->rows);
  for (int64_t i = 0; i < count; i++) {
    const real *right = (const real *)p->right.matrix.data + (at.right + i * steps.right);
    if (packs && (!i || steps.right)) fill_right_block(p, right, buffer, 0, 0, inner);
    t.right = packs ? buffer : right;
    real *result = (real *)p->result.data + (at.result + i * steps.result);
    const real *start = p->adds       ? result
                        : addend.data ? (const real *)addend.data + (at.bias + i * steps.bias)
                                      : &zero;
    multiply_panel(&t, (const real *)p->left.data + (at.left + i * steps.left), start, result,
                   split, tiles);
    if (p->activation && !t.rectifies)
      activate(p->activation, twi_row_major(result, t.result_stride), p->rows, columns);
  }
}

static NOINLINE void multiply_one_block(const twi_product *p) {
  multiply_blocks(p, (twi_batch_offsets){0}, 1, (twi_batch_offsets){0});
}

// ---- Sharing out

TWI_INLINE part whole_of(const twi_product *p) {
  return (part){.rows = p->rows,
                .end = count_panels(&p->right),
                .addend = p->adds ? p->result : p->bias,
                .result = p->result,
                .scratch = (real *)p->scratch};
}

TWI_INLINE void multiply_in_fpu_mode(const twi_product *p, part *s) {
  const twi_fpu_mode mode = p->flushes_subnormals ? v_flush_subnormals() : 0;
  multiply_part(p, s);
  if (p->flushes_subnormals) twi_set_fpu_mode(mode);
}

// A batch of products, each cut into `parts` rectangles that are numbered down the rows first.
typedef struct product_job {
  const twi_product *product;
  const twi_batch_axis *batch;
  int32_t ndim;
  bool is_transposed;  // so the batch's left and right strides are exchanged
  int64_t parts, row_parts, rows_each, panels_each;
} product_job;

TWI_INLINE void shift(twi_matrix *m, int64_t offset) {
  if (m->data) m->data = (const real *)m->data + offset;
}

TWI_INLINE twi_batch_offsets for_job(const product_job *job, twi_batch_offsets at) {
  return job->is_transposed ? (twi_batch_offsets){at.right, at.left, at.bias, at.result} : at;
}

TWI_INLINE void take_item(twi_product *p, const product_job *job, int64_t item, int32_t worker) {
  *p = *job->product;
  const twi_batch_offsets at = for_job(job, twi_locate_in_batch(job->batch, job->ndim, item));
  shift(&p->left, at.left);
  shift(&p->right.matrix, at.right);
  shift(&p->bias, at.bias);
  shift(&p->result, at.result);
  if (p->scratch) p->scratch += worker * twi_product_scratch_bytes(1, p->right.inner);
}

static void multiply_parts(void *argument, int64_t begin, int64_t end, int32_t worker) {
  const product_job *job = argument;
  for (int64_t index = begin; index < end; index++) {
    twi_product p;
    take_item(&p, job, job->parts > 1 ? index / job->parts : index, worker);
    part s = whole_of(&p);
    if (job->parts > 1) {
      const int64_t row = index % job->row_parts * job->rows_each;
      const int64_t panel = index % job->parts / job->row_parts * job->panels_each;
      s = inside(&s, row, twi_min(p.rows - row, job->rows_each), panel,
                 twi_min(s.end, panel + job->panels_each));
    }
    multiply_in_fpu_mode(&p, &s);
  }
}

// Products [begin, end) that are each one block, in runs along the batch's last axis.
static void multiply_runs(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const product_job *job = argument;
  const twi_batch_axis *last = &job->batch[job->ndim - 1];
  for (int64_t count; begin < end; begin += count) {
    count = twi_min(end - begin, last->size - (begin ? begin % last->size : 0));
    const twi_batch_offsets at = twi_locate_in_batch(job->batch, begin ? job->ndim : 0, begin);
    multiply_blocks(job->product, for_job(job, at), count, for_job(job, last->strides));
  }
}

// Into at least `wanted` parts for each product, if it is large enough. Each part of the rows packs
// the right factor anew, and each part of the columns the left one.
static void cut_into_parts(product_job *job, int64_t wanted, int64_t threads) {
  enum { CACHED_PANELS = (256 << 10) / (PANEL * REAL_BYTES) };
  const twi_product *p = job->product;
  const int64_t panels = count_panels(&p->right);
  int64_t row_parts = twi_ceil_div(p->rows, BLOCK_ROWS);
  if (row_parts > 1) row_parts = twi_round_up(row_parts, twi_min(threads, row_parts));
  const int64_t column_parts = twi_min(twi_ceil_div(wanted, row_parts), panels);
  row_parts = twi_max(row_parts, wanted / column_parts);
  job->rows_each = twi_round_up(twi_ceil_div(p->rows, row_parts), TILE_ROWS);
  job->panels_each = twi_ceil_div(panels, column_parts);
  // After short sums, an activation would be much of the time unless its part is still cached.
  if (p->activation > TWI_RELU && p->right.inner <= 256)
    job->panels_each = twi_min(job->panels_each, CACHED_PANELS / job->rows_each);
  job->row_parts = twi_ceil_div(p->rows, job->rows_each);
  job->parts = job->row_parts * twi_ceil_div(panels, job->panels_each);
}

// Vectors run along the result's rows, so those should be long and contiguous.
TWI_INLINE bool is_faster_transposed(const twi_product *p) {
  if (p->right.form == TWI_PACKED || p->is_padded || p->left_packer || p->right_packer)
    return false;
  if (p->right.columns <= TWI_FEW && p->right.columns < p->rows)
    return p->right.form == TWI_DOTS || p->left.row_stride == 1;
  return p->rows > TWI_FEW && p->result.column_stride != 1 && p->result.row_stride == 1;
}

// The transposed result is the product of the transposed factors, in the other order.
TWI_INLINE const twi_product *transpose_product(twi_product *to, const twi_product *p) {
  *to = *p;
  to->rows = p->right.columns;
  to->right.columns = p->rows;
  to->left = twi_transposed(p->right.matrix);
  to->right.matrix = twi_transposed(p->left);
  to->bias = twi_transposed(p->bias);
  to->result = twi_transposed(p->result);
  return to;
}

TWI_INLINE int64_t work_of(const twi_product *p) {
  const int64_t row_bytes = count_panels(&p->right) * PANEL * REAL_BYTES;
  return twi_product_work(p->rows, twi_mul_saturated(row_bytes, p->right.inner + 1));
}

static NOINLINE tw_status share_out(twi_team *team, const twi_product *p,
                                    const twi_batch_axis *batch, int32_t ndim) {
  const int64_t items = twi_batch_size(batch, ndim), work = twi_mul_saturated(items, work_of(p));
  if (!p->rows || !work) return TW_OK;
  twi_product transposed;
  product_job job = {p, batch, ndim, .is_transposed = is_faster_transposed(p), .parts = 1};
  if (job.is_transposed) job.product = transpose_product(&transposed, p);
  twi_task *for_whole = ndim && is_one_block(job.product) ? multiply_runs : multiply_parts;
  if (work < TWI_LEAST_TASK_WORK && job.product->rows <= BLOCK_ROWS) {
    for_whole(&job, 0, items, 0);
    return TW_OK;
  }
  // Several tasks for each thread let a fast one help a slow one.
  const int64_t for_threads =
      team->threads > 1 ? twi_min(work / TWI_LEAST_TASK_WORK, 8 * team->threads) : 1;
  const int64_t tasks = twi_max(for_threads, work / TWI_MOST_TASK_WORK + 1);
  cut_into_parts(&job, twi_ceil_div(tasks, items), team->threads);
  twi_team few = *team;
  few.threads = (int32_t)twi_min(team->threads, tasks);
  const tw_status status = twi_parallel_for(&few, items * job.parts, twi_max(items / tasks, 1),
                                            job.parts > 1 ? multiply_parts : for_whole, &job);
  team->next_check_ns = few.next_check_ns;
  return status;
}

// A small product is spared the divisions of sharing out.
tw_status FOR_REAL(twi_multiply)(twi_team *team, const twi_product *p) {
  if (!p->rows || !p->right.columns) return TW_OK;
  if (work_of(p) >= TWI_LEAST_TASK_WORK) return share_out(team, p, NULL, 0);
  twi_product transposed;
  const twi_product *best = is_faster_transposed(p) ? transpose_product(&transposed, p) : p;
  if (is_one_block(best)) {
    multiply_one_block(best);
  } else if (best->rows <= BLOCK_ROWS) {
    part whole = whole_of(best);
    multiply_in_fpu_mode(best, &whole);
  } else {
    return share_out(team, p, NULL, 0);
  }
  return TW_OK;
}

tw_status FOR_REAL(twi_multiply_batch)(twi_team *team, const twi_product *p,
                                       const twi_batch_axis *batch, int32_t ndim) {
  return ndim ? share_out(team, p, batch, ndim) : FOR_REAL(twi_multiply)(team, p);
}
