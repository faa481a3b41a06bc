// The matrix product in float32 and float64: result = activation(bias + left * right), where left
// is (rows, inner) and right is (inner, columns).
//
// An element's bits depend on its own row and column of the factors, the instruction set, and
// whether the form is TWI_DOTS. They do not depend on strides, packing, other rows or threads.
// However long a sum is, its error stays below 1e-5 of the sum of its terms' magnitudes.
//
// The columns are cut into panels, a few vectors wide, and the panels into tiles of a few rows.
#pragma once

#include "math/matrix.h"
#include "runtime/team.h"

enum {
  // Upper bounds over the instruction sets, for sizing memory.
  TWI_VECTOR_BYTES = 64,
  TWI_PANEL_BYTES = 256,
  // Of each thread's scratch.
  TWI_LEFT_BLOCK_BYTES = 288 << 10,
  TWI_LONG_SUMS_BYTES = 528 << 10,
  // A chain of n additions of like terms may be off by 0.375 * n * 2^-24 in float32. Up to this
  // many terms, the chain in a block and the chain of blocks together stay within 1e-5.
  TWI_LONG_INNER = 16384,
  // With at most this many rows, packing costs more than it saves. With at most this many columns,
  // a vector of them would be mostly padding.
  TWI_FEW = 4,
};

typedef enum twi_factor_form {
  TWI_STRIDED,  // packed block by block as the product goes, where that pays
  TWI_DOTS,     // read where it is, by dot products along the inner axis: for few rows or columns
  TWI_PACKED,   // by twi_pack_factor, on the same instruction set; its strides no longer matter
} twi_factor_form;

// A right factor. With several groups (the gates of a recurrent cell) it has `columns` for each,
// one group after the other, and for TWI_DOTS a row stride of 1. The result's columns then take a
// vector from each group in turn, so that a unit's gates end up side by side.
typedef struct twi_factor {
  twi_matrix matrix;
  int64_t inner, columns;
  int32_t groups;
  twi_factor_form form;
} twi_factor;

// A rectangle of a factor, and where to write it: row-major, with rows `stride` elements apart.
typedef struct twi_block {
  int64_t row, rows, column, columns;
  void *target;
  int64_t stride;
} twi_block;

// Supplies a factor that strides cannot describe, such as a convolution's patches, a cache-sized
// block at a time. Make it the first member of a struct that holds what `pack` needs. `data` is the
// factor's, moved along the batch. Several threads may call it at once.
//
// Rows are contiguous in a block, so pack the right factor, (channels * taps, pixels), of a
// channels-first convolution, and the left one, (pixels, taps * channels), of a channels-last one.
typedef struct twi_packer {
  void (*pack)(const struct twi_packer *self, const void *data, const twi_block *block);
} twi_packer;

typedef struct twi_product {
  int64_t rows;
  twi_matrix left;
  twi_factor right;
  twi_matrix bias;    // optional: for each column, for each row, or a whole matrix
  twi_matrix result;  // overlaps no other
  // Optional, and not for TWI_DOTS. The right one needs TWI_STRIDED and one group.
  const twi_packer *left_packer, *right_packer;
  // twi_product_scratch_bytes. A left packer needs it. Otherwise it is optional, and speeds up long
  // sums and a left factor whose column stride is not 1.
  char *scratch;
  twi_activation activation;
  bool adds;       // to what the result holds, in place of a bias
  bool is_padded;  // the bias and the result's rows have twi_padded_row_bytes; needed for groups
  bool flushes_subnormals;
  bool runs_backwards;  // over the panels, to start with those that are still in the cache
} twi_product;

// For products of at most `inner` terms.
TWI_INLINE int64_t twi_product_scratch_bytes(int64_t threads, int64_t inner) {
  return threads * (TWI_LEFT_BLOCK_BYTES + (inner > TWI_LONG_INNER ? TWI_LONG_SUMS_BYTES : 0));
}

// Whether a product by tiles gains from scratch. A small left factor is read fast at any strides.
TWI_INLINE bool twi_product_wants_scratch(int64_t rows, int64_t inner, int64_t columns,
                                          bool is_left_strided) {
  return inner > TWI_LONG_INNER ||
         (is_left_strided && columns > 16 && twi_mul_saturated(rows, inner) > 8192);
}

TWI_INLINE int64_t twi_pad_saturated(int64_t bytes, int64_t power_of_two) {
  return twi_add_saturated(bytes, power_of_two - 1) & -power_of_two;
}

TWI_INLINE int64_t twi_padded_row_bytes(int64_t groups, int64_t columns, int64_t element_bytes) {
  const int64_t each =
      twi_pad_saturated(twi_mul_saturated(columns, element_bytes), TWI_VECTOR_BYTES);
  return twi_pad_saturated(twi_mul_saturated(groups, each), TWI_PANEL_BYTES);
}

TWI_INLINE int64_t twi_packed_bytes(const twi_factor *factor, int64_t element_bytes) {
  return twi_mul_saturated(factor->inner,
                           twi_padded_row_bytes(factor->groups, factor->columns, element_bytes));
}

// Whether a right factor has too few columns for tiles, and enough terms for dot products.
TWI_INLINE bool twi_is_narrow(int64_t inner, int64_t columns) {
  return columns <= TWI_FEW && inner > 4 * columns;
}

// The time of a product, in about quarter nanoseconds. Few rows wait for memory, and cost as four.
TWI_INLINE int64_t twi_product_work(int64_t rows, int64_t factor_bytes) {
  return twi_mul_saturated(twi_max(rows, 4), factor_bytes) / 64;
}

// The least work that is worth a thread, and the most between two checks for an interrupt.
enum { TWI_LEAST_TASK_WORK = 1 << 17, TWI_MOST_TASK_WORK = 1 << 25 };

// On as many threads as pay.
typedef tw_status twi_multiply_kernel(twi_team *team, const twi_product *product);
TWI_DECLARE_KERNEL(twi_multiply_kernel, twi_multiply_f32);
TWI_DECLARE_KERNEL(twi_multiply_kernel, twi_multiply_f64);

// The same for each index of the batch's `ndim` axes.
typedef tw_status twi_multiply_batch_kernel(twi_team *team, const twi_product *product,
                                            const twi_batch_axis *batch, int32_t ndim);
TWI_DECLARE_KERNEL(twi_multiply_batch_kernel, twi_multiply_batch_f32);
TWI_DECLARE_KERNEL(twi_multiply_batch_kernel, twi_multiply_batch_f64);

// Panels [begin, end) of a product with no scratch, on this thread and in its floating-point mode.
// The product's result starts at panel `begin`. `end` may be past the last panel.
typedef void twi_multiply_panels_kernel(const twi_product *product, int64_t begin, int64_t end);
TWI_DECLARE_KERNEL(twi_multiply_panels_kernel, twi_multiply_panels_f32);
TWI_DECLARE_KERNEL(twi_multiply_panels_kernel, twi_multiply_panels_f64);

// Fills twi_packed_bytes at `packed`, and makes `factor` refer to them.
typedef tw_status twi_pack_kernel(twi_team *team, twi_factor *factor, void *packed);
TWI_DECLARE_KERNEL(twi_pack_kernel, twi_pack_factor_f32);
TWI_DECLARE_KERNEL(twi_pack_kernel, twi_pack_factor_f64);
