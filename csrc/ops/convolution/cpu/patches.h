// Convolution as a matrix product. One factor is the patches, with a line for each pixel and one
// for each term, of which a callback packs a cache-sized block at a time.
#pragma once

#include "ops/convolution/cpu/boxes.h"

typedef struct patches {
  twi_packer packer;
  const twi_correlation *c;
  int64_t first_pixel, first_term;  // pixels count on through the samples
  bool pixels_are_rows;
  bool taps_are_outer;  // in the order of the terms; otherwise the channels are
} patches;

// Finds the largest box that starts at `pixel` and has at most `count` pixels, and its sample.
TWI_INLINE box find_box(const twi_correlation *c, int64_t *pixel, int64_t count, int64_t *first) {
  for (int i = 2; i >= 0; i--) first[i] = twi_take_digit(pixel, c->axes[i].outputs);
  const int64_t width = c->axes[2].outputs;
  if (first[2] || count < width) return (box){0, 1, twi_min(count, width - first[2])};
  return (box){0, twi_min(twi_quotient(count, width), c->axes[1].outputs - first[1]), width};
}

// Some terms of a block, `step` apart in it and `source_step` apart in the source: one tap of
// several channels or, in a wide kernel that has no padding, several taps of one.
typedef struct term_run {
  int64_t tap[3], channel, count, step, source_step;
} term_run;

// The run that starts `done` terms into a block of `terms`. Returns `done` for the next run.
TWI_INLINE int64_t find_run(const patches *p, int64_t first, int64_t done, int64_t terms,
                            term_run *run) {
  const int64_t taps = twi_count_taps(p->c);
  int64_t number = p->first_term + first + done;
  run->source_step = p->c->source_channel;
  if (p->taps_are_outer) {
    run->channel = twi_take_digit(&number, p->c->channels);
    run->count = twi_min(terms - done, p->c->channels - run->channel);
    run->step = 1;
    locate_tap(p->c, number, run->tap);
    return done + run->count;
  }
  locate_tap(p->c, twi_take_digit(&number, taps), run->tap);
  run->channel = number;
  const twi_tap_axis *across = &p->c->axes[2];
  if (across->taps > twi_min(p->c->channels, 7) && twi_stays_inside(across)) {
    run->count = twi_min(terms - done, across->taps - run->tap[2]);
    run->step = 1;
    run->source_step = across->dilation * across->source_stride;
    return done + run->count;
  }
  run->count = twi_parts(terms - done, taps);
  run->step = taps;
  return done + 1 < taps ? done + 1 : terms;
}

static void pack_patches(const twi_packer *self, const void *data, const twi_block *block) {
  const patches *p = (const patches *)self;
  const twi_correlation *c = p->c;
  const twi_range rows = {block->row, block->rows}, columns = {block->column, block->columns};
  const twi_range pixels = p->pixels_are_rows ? rows : columns;
  const twi_range terms = p->pixels_are_rows ? columns : rows;
  const int64_t pixel_stride = p->pixels_are_rows ? block->stride : 1;
  const int64_t term_stride = p->pixels_are_rows ? 1 : block->stride;
  if (!twi_has_no_padding(c)) {
    for (int64_t row = 0; row < block->rows; row++)
      memset((real *)block->target + row * block->stride, 0, (size_t)block->columns * REAL_BYTES);
  }
  for (int64_t pixel = 0; pixel < pixels.count;) {
    int64_t sample = p->first_pixel + pixels.first + pixel, first[3];
    const box outputs = find_box(c, &sample, pixels.count - pixel, first);
    for (int64_t term = 0, next; term < terms.count; term = next) {
      term_run run;
      next = find_run(p, terms.first, term, terms.count, &run);
      view to = {(real *)block->target + term * term_stride + pixel * pixel_stride,
                 run.step * term_stride, outputs.columns * pixel_stride, pixel_stride};
      view from = {.data =
                       (real *)data + sample * c->source_sample + run.channel * c->source_channel};
      box n = {run.count, outputs.rows, outputs.columns};
      if (!find_tap(c, first, run.tap, &to, &from, &n)) continue;
      from.channel = run.source_step;
      copy_box(to, from, n, false);
    }
    pixel += outputs.rows * outputs.columns;
  }
}

// The weights as a right factor, (terms, filters).
static void pack_weights(const twi_packer *self, const void *data, const twi_block *block) {
  const patches *p = (const patches *)self;
  const twi_correlation *c = p->c;
  for (int64_t term = 0, next; term < block->rows; term = next) {
    term_run run;
    next = find_run(p, block->row, term, block->rows, &run);
    real *weights = (real *)data + block->column * c->weight_filter +
                    run.channel * c->weight_channel + weight_of_tap(c, run.tap);
    copy_box((view){(real *)block->target + term * block->stride, run.step * block->stride, 0, 1},
             (view){weights, c->weight_channel, 0, c->weight_filter},
             (box){run.count, 1, block->columns}, false);
  }
}

// Sets the left factor to the product's patches. Those that are a matrix as they lie in the source
// need no packing. A product that adds then leaves out the pixels that see only padding.
static void take_patches(twi_product *product, const patches *p, const real *source) {
  const twi_correlation *c = p->c;
  const int64_t terms = product->right.inner, rows = product->rows;
  int64_t sample = p->first_pixel, first[3];
  box n = find_box(c, &sample, rows, first);
  term_run run;
  const bool is_one_run = find_run(p, 0, 0, terms, &run) == terms && run.count == terms;
  view to = {(real *)product->result.data, 0, 0, product->result.row_stride};
  view from = {.data = (real *)source + sample * c->source_sample};
  if (is_one_run && (rows <= 12 || run.source_step == 1) && n.columns == rows &&
      find_tap(c, first, run.tap, &to, &from, &n) && (n.columns == rows || product->adds)) {
    product->left = (twi_matrix){from.data, from.column, run.source_step};
    product->rows = n.columns;
    product->result.data = to.data;
    if (terms <= TWI_LONG_INNER) product->scratch = NULL;
  } else {
    product->left = twi_row_major(source, 0);
    product->left_packer = &p->packer;
  }
}

// Some pixels of one group: the product goes to scratch, a row for each, and from there to the
// target.
static tw_status multiply_pixels(twi_team *team, const job *j, int64_t task, char *scratch) {
  const twi_schedule *s = j->schedule;
  const twi_correlation *c = &s->part, *whole = &j->pass->layer.whole;
  const int64_t group = twi_take_digit(&task, c->groups), taps = twi_count_taps(c);
  const int64_t first_pixel = task * s->rows_each, pixels = twi_count_pixels(c);
  const int64_t rows = twi_min(s->rows_each, c->samples * pixels - first_pixel);
  const int64_t factors = s->method == TWI_TAP_BY_TAP ? taps : 1;
  const int64_t terms = s->method == TWI_TAP_BY_TAP ? c->channels : c->channels * taps;
  const int64_t stride = twi_padded_row_bytes(1, c->filters, REAL_BYTES) / REAL_BYTES;
  real *sums = (real *)scratch, *spare = sums + s->rows_each * stride;
  const real *source = j->source + group * c->channels * c->source_channel;
  patches left = {{pack_patches},
                  c,
                  first_pixel,
                  .pixels_are_rows = true,
                  .taps_are_outer = s->method != TWI_ALL_TAPS ||
                                    (j->pass->layer.channels_last && c->channels > 1)};
  const patches right = {{pack_weights}, c, .taps_are_outer = true};
  const real *bias = j->bias + group * c->filters * j->bias_step;
  real *target = j->target + group * c->filters * c->target_filter;
  int64_t sample = first_pixel, first[3];
  const bool writes_target = c->target_filter == 1 && factors == 1 && !j->adds &&
                             find_box(c, &sample, rows, first).columns == rows;
  const twi_product each = {
      .rows = rows,
      .right = {{NULL, taps == 1 ? c->weight_channel : 1, c->weight_filter},
                terms,
                c->filters,
                1,
                TWI_STRIDED},
      .bias = {j->bias_step || *bias ? bias : NULL, 0, j->bias_step},
      .result = writes_target
                    ? twi_row_major(target_view(c, target + sample * c->target_sample, first).data,
                                    c->axes[2].target_stride)
                    : twi_row_major(sums, stride),
      .right_packer = s->method == TWI_GATHERED_TAPS ? &right.packer : NULL,
      .scratch = (char *)spare,
      .activation = factors == 1 ? j->activation : TWI_IDENTITY,
      .adds = factors > 1};
  for (int64_t i = 0; each.adds && i < stride; i += LANES) {
    const vreal start =
        j->bias_step && i < c->filters ? load_up_to(bias + i, c->filters - i) : (vreal){0};
    for (int64_t row = 0; row < rows; row++) v_store(sums + row * stride + i, start);
  }
  for (int64_t i = 0; i < factors; i++, left.first_term += terms) {
    twi_product product = each;
    take_patches(&product, &left, source);
    if (j->packed && s->method != TWI_GATHERED_TAPS) {
      int64_t factor = group, tap[3];
      if (s->method == TWI_TAP_BY_TAP) {
        locate_tap(c, i, tap);
        factor =
            group * twi_count_taps(whole) +
            twi_quotient(c->weight_offset + weight_of_tap(c, tap), whole->axes[2].weight_stride);
      }
      product.right.matrix.data =
          (const char *)j->packed + factor * twi_packed_bytes(&product.right, REAL_BYTES);
      product.right.form = TWI_PACKED;
    } else {
      product.right.matrix.data = j->weights + group * c->weight_group;
      // Packing the weights would take longer than a few pixels do.
      if (pixels <= TWI_FEW && c->samples <= TWI_FEW && !product.right_packer &&
          rows * terms * REAL_BYTES <= TWI_LEFT_BLOCK_BYTES) {
        if (product.left_packer) {
          pack_patches(&left.packer, source, &(twi_block){0, rows, 0, terms, spare, terms});
          product.left = twi_row_major(spare, terms);
        }
        product.left_packer = NULL, product.scratch = NULL;
        product.right.form = TWI_DOTS;
      }
    }
    TWI_TRY(FOR_REAL(twi_multiply)(team, &product));
  }
  if (each.adds) activate(j->activation, (vreal *)sums, rows * stride / LANES);
  for (int64_t row = 0; row < rows && !writes_target;) {
    sample = first_pixel + row;
    box n = find_box(c, &sample, rows - row, first);
    n.channels = c->filters;
    copy_box(target_view(c, target + sample * c->target_sample, first),
             (view){sums + row * stride, 1, n.columns * stride, stride}, n, j->adds);
    row += n.rows * n.columns;
  }
  return TW_OK;
}

static void multiply_alone(void *argument, int64_t begin, int64_t end, int32_t worker) {
  const job *j = argument;
  twi_team alone = {.isa = j->pass->isa, .threads = 1};  // which nothing interrupts
  for (int64_t task = begin; task < end; task++)
    multiply_pixels(&alone, j, task, j->scratch + worker * j->pass->thread_bytes);
}

// Threads share the tasks or, if there is only one, its products.
static tw_status correlate_by_products(twi_team *team, job *j) {
  const twi_correlation *c = &j->schedule->part;
  const int64_t rows = c->samples * twi_count_pixels(c), rows_each = j->schedule->rows_each;
  const int64_t tasks = c->groups * twi_parts(rows, rows_each);
  if (tasks == 1) return multiply_pixels(team, j, 0, j->scratch);
  const int64_t weight_bytes = c->channels * twi_count_taps(c) * (c->filters + LANES) * REAL_BYTES;
  const int64_t work = twi_product_work(twi_min(rows, rows_each), weight_bytes) + 1000;
  return twi_parallel_for(team, tasks, TWI_LEAST_TASK_WORK / work + 1, multiply_alone, j);
}
