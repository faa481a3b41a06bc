// Softmax and its gradient, each in a few passes over a tile of lines.
#include "call/step.h"
#include "cpu/lines.h"

enum { DATA, LENGTH, OUTPUT, OUTPUT_GRAD };

TWI_INLINE real scale_of(const twi_run *run) {
  return (real)(1 / twi_scalar_or(((const tw_softmax_params *)run->step->params)->temperature, 1));
}

TWI_INLINE const double *lengths_from(const twi_run *run, int64_t line) {
  const twi_array *lengths = &run->inputs[LENGTH];
  return twi_is_present(lengths) ? (const double *)lengths->data + line : NULL;
}

static void forward_tile(const void *params, twi_tile tile, int64_t first, int64_t first_line) {
  const twi_run *run = params;
  const real *data = (const real *)run->inputs[DATA].data + first, *x = data, scale = scale_of(run);
  real *y = (real *)run->outputs[0].data + first;
  per_line peaks, sums;
  const double *lengths = lengths_from(run, first_line);
  if (lengths) {
    fill_past_lengths(y, x, tile, lengths, -INFINITY * scale);
    x = y;
  }
  // Subtracting each line's peak keeps the exponentials in range.
  FOR_REAL(twi_reduce_lines)(scale > 0 ? TWI_REDUCE_MAX : TWI_REDUCE_MIN, &peaks, x, &tile);
  REDUCE_LINES(TWI_REDUCE_SUM, 1, &sums, at, tile, {
    fetch_next_tile(data, tile, at);
    fetch_next_tile(y, tile, at);
    term[0] = twi_exp_nonpositive((load_at(x, at) - of_line(&peaks, at)) * scale);
    store_at(y, at, term[0]);
  });
  FOR_EACH_LINE_VECTOR(i, tile) sums.vectors[i] = 1 / sums.vectors[i];
  FOR_EACH_VECTOR(at, tile, store_at(y, at, load_at(y, at) * of_line(&sums, at)));
  if (lengths) fill_past_lengths(y, y, tile, lengths, 0);
}

// The gradient is scale * (head * y - y * sum(head * y)).
static void backward_tile(const void *params, twi_tile tile, int64_t first, int64_t first_line) {
  const twi_run *run = params;
  const real *y = (const real *)run->inputs[OUTPUT].data + first, scale = scale_of(run);
  const real *head = (const real *)run->inputs[OUTPUT_GRAD].data + first;
  real *grad = (real *)run->outputs[0].data + first;
  per_line sums;
  const double *lengths = lengths_from(run, first_line);
  FOR_EACH_VECTOR(at, tile, store_at(grad, at, load_at(head, at) * load_at(y, at)));
  if (lengths) fill_past_lengths(grad, grad, tile, lengths, 0);
  FOR_REAL(twi_reduce_lines)(TWI_REDUCE_SUM, &sums, grad, &tile);
  FOR_EACH_VECTOR(at, tile, {
    fetch_next_tile(y, tile, at);
    fetch_next_tile(head, tile, at);
    fetch_next_tile(grad, tile, at);
    store_at(grad, at, v_fma(-load_at(y, at), of_line(&sums, at), load_at(grad, at)) * scale);
  });
  if (lengths) fill_past_lengths(grad, grad, tile, lengths, 0);
}

tw_status FOR_REAL(twi_cpu_softmax)(twi_run *run) {
  return for_each_tile(&run->team, *TWI_STATE_OF(run, twi_lines), forward_tile, run);
}

tw_status FOR_REAL(twi_cpu_softmax_backward)(twi_run *run) {
  if (!twi_is_present(&run->inputs[OUTPUT_GRAD])) return twi_copy_or_clear(run, run->outputs, NULL);
  return for_each_tile(&run->team, *TWI_STATE_OF(run, twi_lines), backward_tile, run);
}
