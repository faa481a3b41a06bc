// Each feature of the matrix product, on every instruction set, against plain loops in double.
#include "cpu/matmul.h"
#include "reals.h"

static tw_dtype dtype;
static twi_team team = {.threads = 3};
static char *scratch;

#define KERNEL(name) TWI_REAL_KERNEL(team.isa, dtype, name)

static int64_t element_bytes(void) { return dtype == TW_FLOAT32 ? 4 : 8; }

static double read_at(twi_matrix m, int64_t row, int64_t column) {
  return get(&(tw_tensor){.data = (void *)m.data, .dtype = dtype},
             row * m.row_stride + column * m.column_stride);
}

static void write_at(twi_matrix m, int64_t row, int64_t column, double value) {
  set(&(tw_tensor){.data = (void *)m.data, .dtype = dtype},
      row * m.row_stride + column * m.column_stride, value);
}

static twi_matrix shifted(twi_matrix m, int64_t offset) {
  if (m.data) m.data = (const char *)m.data + offset * element_bytes();
  return m;
}

// ---- Matrices in blocks of exactly their size, which last until free_matrices

typedef enum layout { ROW_MAJOR, COLUMN_MAJOR, SLICED, SPACED, REVERSED, LAYOUTS } layout;

static tw_tensor blocks[16];
static int block_count;

// The values depend on `seed` and not on the layout. The gaps hold NaN.
static twi_matrix make_matrix(layout kind, int64_t rows, int64_t columns, uint32_t seed) {
  const int64_t strides[LAYOUTS][2] = {
      {columns, 1}, {1, rows}, {columns + 3, 1}, {2, 2 * rows + 1}, {-columns, -1}};
  twi_matrix m = {NULL, strides[kind][0], strides[kind][1]};
  if (!rows || !columns) return m;
  const int64_t last = (rows - 1) * m.row_stride + (columns - 1) * m.column_stride;
  const tw_tensor *block = &blocks[block_count];
  blocks[block_count++] = make_reals(dtype, SHAPE(twi_abs(last) + 1), NAN, 0);
  m.data = block->data;
  m = shifted(m, twi_max(-last, 0));
  for (int64_t i = 0; i < rows * columns; i++) {
    seed = seed * 1664525 + 1013904223;
    write_at(m, i / columns, i % columns, (seed >> 8) * 0x1p-23 - 1);
  }
  return m;
}

static int64_t count_numbers(const tw_tensor *block) {
  int64_t count = 0;
  for (int64_t i = 0; i < count_of(block); i++) count += !isnan(get(block, i));
  return count;
}

static void free_matrices(void) {
  free_reals(blocks, block_count);
  block_count = 0;
}

// ---- Checks

static double activated(twi_activation activation, double x) {
  switch (activation) {
    case TWI_RELU: return x > 0 ? x : 0;
    case TWI_SIGMOID: return 1 / (1 + exp(-x));
    case TWI_TANH: return tanh(x);
    default: return x;
  }
}

// `p` has plain strided factors, and its bias stands for whatever the sums started from.
static void check_result(const twi_product *p) {
  for (int64_t row = 0; row < p->rows; row++) {
    for (int64_t column = 0; column < p->right.columns; column++) {
      double sum = p->bias.data ? read_at(p->bias, row, column) : 0;
      for (int64_t k = 0; k < p->right.inner; k++) {
        sum += read_at(p->left, row, k) * read_at(p->right.matrix, k, column);
      }
      CHECK(is_close(dtype, read_at(p->result, row, column), activated(p->activation, sum)));
    }
  }
}

static void check_identical(const twi_product *p, twi_matrix expected) {
  for (int64_t row = 0; row < p->rows; row++) {
    for (int64_t column = 0; column < p->right.columns; column++) {
      CHECK(read_at(p->result, row, column) == read_at(expected, row, column));
    }
  }
}

static twi_factor packed_copy(twi_factor factor) {
  blocks[block_count] =
      make_reals(dtype, SHAPE(twi_packed_bytes(&factor, element_bytes()) / element_bytes()), 0, 0);
  factor.form = TWI_STRIDED;
  CHECK_OK(KERNEL(twi_pack_factor)(&team, &factor, blocks[block_count++].data));
  return factor;
}

static twi_product make_product(const int64_t *size, twi_factor_form form, layout left,
                                layout right, layout result) {
  const int64_t rows = size[0], inner = size[1], columns = size[2];
  twi_product p = {.rows = rows,
                   .left = make_matrix(left, rows, inner, 1),
                   .right = {make_matrix(right, inner, columns, 2), inner, columns, 1, form},
                   .bias = twi_repeated_row(make_matrix(ROW_MAJOR, 1, columns, 3).data)};
  if (form == TWI_PACKED) p.right = packed_copy(p.right);
  p.result = make_matrix(result, rows, columns, 4);
  return p;
}

// ---- Tests

// A Latin square pairs each layout of one matrix with each of another, in fewer products.
static void test_strides_change_no_bit(const int64_t *size, twi_factor_form form, int turn) {
  const twi_product plain =
      make_product(size, form == TWI_DOTS ? form : TWI_STRIDED, ROW_MAJOR, ROW_MAJOR, ROW_MAJOR);
  CHECK_OK(KERNEL(twi_multiply)(&team, &plain));
  check_result(&plain);
  const int kept = block_count;
  for (int i = 0; i < LAYOUTS; i++) {
    twi_product p = make_product(size, form, i, (i + turn) % LAYOUTS, (i + 2 * turn) % LAYOUTS);
    p.scratch = (i + turn) % 3 ? scratch : NULL;
    CHECK_OK(KERNEL(twi_multiply)(&team, &p));
    check_identical(&p, plain.result);
    if (p.result.data) CHECK(count_numbers(&blocks[block_count - 1]) == size[0] * size[2]);
    free_reals(blocks + kept, block_count - kept);
    block_count = kept;
  }
  free_matrices();
}

static void test_every_tile(void) {
  for (int64_t rows = 1; rows <= 6; rows++) {
    for (int64_t columns = 1 + rows % 2; columns <= 66; columns += 2) {
      const twi_product p =
          make_product((int64_t[]){rows, 3, columns}, TWI_STRIDED, ROW_MAJOR, ROW_MAJOR, ROW_MAJOR);
      CHECK_OK(KERNEL(twi_multiply)(&team, &p));
      check_result(&p);
      free_matrices();
    }
  }
}

enum { NO_BIAS, FOR_COLUMNS, FOR_ROWS, WHOLE_MATRIX, OLD_RESULT, ADDENDS };

static void test_epilogue(const int64_t *size, twi_factor_form form, int addend,
                          twi_activation activation, layout result) {
  twi_product expected = make_product(size, TWI_STRIDED, ROW_MAJOR, COLUMN_MAJOR, result);
  expected.activation = activation;
  if (addend == NO_BIAS) expected.bias.data = NULL;
  if (addend == FOR_ROWS)
    expected.bias = twi_transposed(twi_repeated_row(make_matrix(ROW_MAJOR, 1, size[0], 5).data));
  if (addend >= WHOLE_MATRIX) expected.bias = make_matrix(SPACED, size[0], size[2], 4);
  twi_product p = expected;
  p.right.form = form;
  if (form == TWI_PACKED) p.right = packed_copy(p.right);
  if ((p.adds = addend == OLD_RESULT)) p.bias.data = NULL;  // made from the same seed
  CHECK_OK(KERNEL(twi_multiply)(&team, &p));
  check_result(&expected);
  free_matrices();
}

// A batch of (3, 2), in which the left factor varies along the first axis only, and the right one
// and the bias along the second.
static void test_batch(const int64_t *size, twi_factor_form form, bool is_column_major) {
  const int64_t rows = size[0], inner = size[1], columns = size[2], each = rows * columns;
  twi_product p = {.rows = rows,
                   .left = make_matrix(ROW_MAJOR, 3 * rows, inner, 1),
                   .right = {make_matrix(REVERSED, 2 * inner, columns, 2), inner, columns, 1, form},
                   .bias = twi_repeated_row(make_matrix(ROW_MAJOR, 2, columns, 3).data),
                   .result = make_matrix(ROW_MAJOR, 6 * rows, columns, 4),
                   .scratch = scratch};
  if (is_column_major) p.result = twi_transposed(twi_row_major(p.result.data, rows));
  const twi_batch_axis batch[] = {{3, {rows * inner, 0, 0, 2 * each}},
                                  {2, {0, -inner * columns, columns, each}}};
  CHECK_OK(KERNEL(twi_multiply_batch)(&team, &p, batch, 2));
  for (int64_t item = 0; item < 6; item++) {
    twi_product one = p;
    one.left = shifted(p.left, item / 2 * rows * inner);
    one.right.matrix = shifted(p.right.matrix, item % 2 * -inner * columns);
    one.bias = shifted(p.bias, item % 2 * columns);
    one.result = shifted(p.result, item * each);
    check_result(&one);
  }
  free_matrices();
  CHECK_OK(KERNEL(twi_multiply_batch)(&team, &p, &(twi_batch_axis){0}, 1));  // touches nothing
}

// Two images, correlated with 3 by 3 filters at a stride of 2, with a border of zeros.
enum { IMAGES = 2, CHANNELS = 30, FILTERS = 7, SIDE = 33, OUT_SIDE = 17, TAPS = 9 };
enum { PIXELS = OUT_SIDE * OUT_SIDE, PATCH = CHANNELS * TAPS };

typedef struct patches {
  twi_packer packer;
  twi_matrix image;  // (channels, pixels)
  bool is_left;
} patches;

static double tap_of(twi_matrix image, int64_t pixel, int64_t channel, int64_t tap) {
  const int64_t y = pixel / OUT_SIDE * 2 + tap / 3 - 1, x = pixel % OUT_SIDE * 2 + tap % 3 - 1;
  return y < 0 || y >= SIDE || x < 0 || x >= SIDE ? 0 : read_at(image, channel, y * SIDE + x);
}

static void pack_patches(const twi_packer *packer, const void *data, const twi_block *block) {
  const patches *self = (const patches *)packer;
  const twi_matrix image = {data, self->image.row_stride, self->image.column_stride};
  for (int64_t i = 0; i < block->rows; i++) {
    for (int64_t j = 0; j < block->columns; j++) {
      const int64_t row = block->row + i, column = block->column + j;
      const int64_t pixel = self->is_left ? row : column, k = self->is_left ? column : row;
      CHECK(pixel < PIXELS && k < PATCH);
      write_at(twi_row_major(block->target, block->stride), i, j,
               tap_of(image, pixel, k / TAPS, k % TAPS));
    }
  }
}

// Patches on the left meet packed filters, whichever way the channels lie.
static void test_convolution(bool is_channels_last, bool is_left) {
  const layout order = is_channels_last ? COLUMN_MAJOR : ROW_MAJOR;
  const twi_matrix images = make_matrix(order, IMAGES * CHANNELS, SIDE * SIDE, 1);
  const twi_matrix filters = make_matrix(ROW_MAJOR, FILTERS, PATCH, 2);
  const twi_matrix bias = twi_repeated_row(make_matrix(ROW_MAJOR, 1, FILTERS, 3).data);
  const twi_matrix out = make_matrix(order, IMAGES * FILTERS, PIXELS, 4);
  const patches source = {{pack_patches}, images, is_left};
  twi_product p = {.scratch = scratch, .activation = TWI_RELU};
  twi_batch_axis batch = {IMAGES, {.result = FILTERS * out.row_stride}};
  if (is_left) {
    p.rows = PIXELS;
    p.left.data = images.data;
    p.left_packer = &source.packer;
    p.right = packed_copy((twi_factor){twi_transposed(filters), PATCH, FILTERS, 1, TWI_STRIDED});
    p.bias = bias;
    p.result = twi_transposed(out);
    batch.strides.left = CHANNELS * images.row_stride;
  } else {
    p.rows = FILTERS;
    p.left = filters;
    p.right = (twi_factor){{.data = images.data}, PATCH, PIXELS, 1, TWI_STRIDED};
    p.right_packer = &source.packer;
    p.bias = twi_transposed(bias);
    p.result = out;
    batch.strides.right = CHANNELS * images.row_stride;
  }
  CHECK_OK(KERNEL(twi_multiply_batch)(&team, &p, &batch, 1));
  for (int64_t row = 0; row < IMAGES * FILTERS; row++) {
    const twi_matrix image = shifted(images, row / FILTERS * CHANNELS * images.row_stride);
    for (int64_t pixel = 0; pixel < PIXELS; pixel++) {
      double sum = read_at(bias, 0, row % FILTERS);
      for (int64_t k = 0; k < PATCH; k++) {
        sum += read_at(filters, row % FILTERS, k) * tap_of(image, pixel, k / TAPS, k % TAPS);
      }
      CHECK(is_close(dtype, read_at(out, row, pixel), activated(TWI_RELU, sum)));
    }
  }
  free_matrices();
}

// With strides of zero, two numbers stand for factors of any size.
static void test_long_sums(int64_t rows, int64_t inner, int64_t columns, twi_factor_form form) {
  const float terms[] = {0.1f, INFINITY}, one = 1;
  for (int i = 0; i < 2; i++) {
    twi_product p = {.rows = rows,
                     .left = {&terms[i], 0, 0},
                     .right = {{&one, 0, 0}, i ? 20000 : inner, columns, 1, form},
                     .bias = {&one, 0, 0},
                     .result = make_matrix(ROW_MAJOR, rows, columns, 1),
                     .scratch = rows > 1 ? scratch : NULL};
    CHECK_OK(KERNEL(twi_multiply)(&team, &p));
    for (int64_t j = 0; j < rows * columns; j++) {
      const double sum = read_at(p.result, j / columns, j % columns);
      CHECK(i ? sum == INFINITY : fabs(sum / (1 + (double)terms[0] * (double)inner) - 1) < 1e-5);
    }
    free_matrices();
  }
}

static void test_features(void) {
  static const int64_t sizes[][3] = {{0, 3, 4},     {3, 4, 0},    {9, 0, 70},   {1, 1, 1},
                                     {1, 33, 200},  {3, 70, 64},  {2, 4200, 5}, {41, 67, 3},
                                     {13, 270, 69}, {290, 5, 18}, {2, 5, 4200}, {2, 150, 203},
                                     {33, 40, 8},   {20, 19, 5}};
  static const twi_factor_form forms[] = {TWI_STRIDED, TWI_DOTS, TWI_PACKED};
  static int turn;
  test_every_tile();
  for (int i = 0; i < TWI_COUNT(forms); i++) {
    for (int j = 0; j < TWI_COUNT(sizes); j++) {
      test_strides_change_no_bit(sizes[j], forms[i], ++turn);
    }
    for (int j = 0; j < ADDENDS * 4; j++) {
      test_epilogue((int64_t[]){3, 9, 140}, forms[i], j / 4, j % 4, ++turn % LAYOUTS);
      test_epilogue((int64_t[]){13, j % 2 ? 20 : 300, 4 + j}, forms[i], j / 4, j % 4, ROW_MAJOR);
      test_epilogue((int64_t[]){19, j % 3 ? 7 : 0, 3}, forms[i], j / 4, j % 4, turn / 3 % LAYOUTS);
    }
    if (forms[i] == TWI_PACKED) continue;
    test_batch((int64_t[]){9, 5, 2}, forms[i], false);
    test_batch((int64_t[]){7, 11, 21}, forms[i], true);
  }
  test_batch((int64_t[]){270, 3, 70}, TWI_STRIDED, false);
  test_epilogue((int64_t[]){140, 3, 600}, TWI_STRIDED, FOR_ROWS, TWI_RELU, SPACED);
  test_convolution(false, false);
  test_convolution(false, true);
  test_convolution(true, true);
}

int main(void) {
  tw_set_num_threads(team.threads);
  scratch = malloc((size_t)twi_product_scratch_bytes(team.threads, INT64_MAX));
  FOR_EACH_ISA {
    team.isa = twi_active_isa;
    dtype = TW_FLOAT64;
    test_features();
    dtype = TW_FLOAT32;
    test_features();
    test_epilogue((int64_t[]){2, 17000, 5}, TWI_PACKED, OLD_RESULT, TWI_IDENTITY, SLICED);
    test_long_sums(1, 1000000, 1, TWI_STRIDED);
    test_long_sums(2, 300000, 1, TWI_DOTS);
    test_long_sums(7, 40000, 17, TWI_STRIDED);
  }
  free(scratch);
  return 0;
}
