// The kinds of softmax and their gradients: reductions into a value for each line, and then a map.
#include "ops/softmax/state.h"
#include "primitives/copy.cuh"
#include "primitives/formulas.cuh"
#include "primitives/lines.cuh"
#include "primitives/reduce.cuh"

namespace twinops {
namespace {

// The formulas' operands, after the target. Going backward VALUE is the forward result, and HEAD
// takes the place of PEAK. BOUND is a length or, if it is a bool, a mask.
enum { VALUE = 1, BOUND, POSITION, PEAK, HEAD = PEAK, SUM };

template <int N>
TWI_DEVICE bool takes_part(const Element<N> &x) {
  if (!x.has(BOUND)) return true;
  const int64_t bound = x.template as<int64_t>(BOUND);
  return x.dtype(BOUND) == TW_BOOL ? bound != 0 : x.index(POSITION) < bound;
}

// The data, negated if the temperature is negative.
template <typename real>
struct Score {
  real scale;
  template <int N>
  __device__ real operator()(const Element<N> &x) const {
    if (!takes_part(x)) return -INFINITY;
    return x.template as<real>(VALUE) * (scale > 0 ? 1 : -1);
  }
};

template <typename real, int N>
TWI_DEVICE real exponent(const Element<N> &x, real scale) {
  return (Score<real>{scale}(x)-x.template as<real>(PEAK)) * twi_fabs(scale);
}

// The logarithm needs the sum less 1. For that the peaks' ones are counted first, so that they do
// not round the other terms away.
enum class Terms { kAll, kPeaksLessOne, kOthers };

template <typename real>
struct Exponential {
  real scale;
  Terms terms;
  __device__ real operator()(const Element<5> &x) const {
    const real power = exponent(x, scale);
    if (terms == Terms::kPeaksLessOne) return (power == 0) - !x.index(POSITION);
    return terms == Terms::kOthers && power == 0 ? 0 : twi_exp_nonpositive(power);
  }
};

template <typename real>
struct Share {
  real scale;
  bool is_log;
  __device__ real operator()(const Element<6> &x) const {
    if (!takes_part(x)) return is_log ? -INFINITY : 0;
    const real power = exponent(x, scale), sum = x.as<real>(SUM);
    return is_log ? power - log1p(sum) : twi_exp_nonpositive(power) / sum;
  }
};

template <typename real>
struct WeightedHead {
  bool is_log;
  __device__ real operator()(const Element<5> &x) const {
    return takes_part(x) ? x.as<real>(HEAD) * (is_log ? 1 : x.as<real>(VALUE)) : 0;
  }
};

template <typename real>
struct Gradient {
  real scale;
  bool is_log;
  __device__ real operator()(const Element<6> &x) const {
    if (!takes_part(x)) return 0;
    const real result = x.as<real>(VALUE), head = x.as<real>(HEAD), sum = x.as<real>(SUM);
    return (is_log ? head - twi_exp_nonpositive(result) * sum : result * (head - sum)) * scale;
  }
};

// The lengths, checked; or the mask, at the data's size.
twi_array bounds_of(Run &run, const Job &job, const Lines &lines) {
  const twi_softmax &state = state_of<twi_softmax>(job);
  const twi_array &given = job.inputs[LIMIT];
  if (!state.has_mask) {
    check_lengths(run, given, "length", state.lines.length);
    return lines.per_line(given);
  }
  twi_array mask = job.outputs[0];
  if (given.count == mask.count) return lines.whole(given);
  mask.data = run.take<char>(mask.count);
  mask.dtype = TW_BOOL;
  copy_array(run, mask, given, TW_REQ_WRITE);
  return lines.whole(mask);
}

template <typename real>
void launch(Run &run, const Job &job, bool is_backward) {
  const twi_softmax &state = state_of<twi_softmax>(job);
  const Lines lines(state.lines);
  const real scale = static_cast<real>(state.scale);
  const twi_array target = lines.whole(job.outputs[0]), bounds = bounds_of(run, job, lines),
                  positions = lines.positions(), sums = lines.take_per_line<real>(run);
  if (!is_backward) {
    const twi_array x = lines.whole(job.inputs[DATA]), peaks = lines.take_per_line<real>(run);
    reduce(run, TWI_REDUCE_MAX, Score<real>{scale}, {peaks, x, bounds, positions}, TW_REQ_WRITE);
    const auto add_up = [&](Terms terms, int32_t req) {
      reduce(run, TWI_REDUCE_SUM, Exponential<real>{scale, terms},
             {sums, x, bounds, positions, peaks}, req);
    };
    add_up(state.is_log ? Terms::kPeaksLessOne : Terms::kAll, TW_REQ_WRITE);
    if (state.is_log) add_up(Terms::kOthers, TW_REQ_ADD);
    return map(run, Share<real>{scale, state.is_log}, {target, x, bounds, positions, peaks, sums},
               job.req);
  }
  const twi_array y = lines.whole(job.inputs[OUTPUT]), head = lines.whole(job.inputs[OUTPUT_GRAD]);
  if (!twi_is_present(&head)) return fill_array(run, target, 0, job.req);
  reduce(run, TWI_REDUCE_SUM, WeightedHead<real>{state.is_log}, {sums, y, bounds, positions, head},
         TW_REQ_WRITE);
  map(run, Gradient<real>{scale, state.is_log}, {target, y, bounds, positions, head, sums},
      job.req);
}

}  // namespace

TWI_GPU_KERNEL(softmax, TWI_ADDS | TWI_IN_PLACE | TWI_GPU_SCRATCH) {
  (job.outputs[0].dtype == TW_FLOAT64 ? launch<double> : launch<float>)(run, job, false);
}

TWI_GPU_KERNEL(softmax_backward, TWI_ADDS | TWI_IN_PLACE | TWI_GPU_SCRATCH) {
  (job.outputs[0].dtype == TW_FLOAT64 ? launch<double> : launch<float>)(run, job, true);
}

}  // namespace twinops
