// The activations and their gradients, each one map. A switch in the kernel chooses the function.
#include "ops/activation/state.h"
#include "primitives/copy.cuh"
#include "primitives/formulas.cuh"
#include "primitives/reduce.cuh"

namespace twinops {
namespace {

enum { DATA, GAMMA, OUTPUT = GAMMA };

// The formulas' operands, after the target. Going forward there is no head.
enum { VALUE = 1, HEAD, SLOPES };

template <typename real>
struct Activation {
  int32_t type;
  real one_slope;
  __device__ real operator()(const Element<4> &at) const {
    const real x = at.as<real>(VALUE), head = at.has(HEAD) ? at.as<real>(HEAD) : 0;
    const real slope = at.has(SLOPES) ? at.as<real>(SLOPES) : one_slope;
#define CASE(name, result, gradient) \
  case TWI_ACT_##name: return at.has(HEAD) ? gradient : result;
    switch (type) { TWI_ACTIVATIONS(CASE) }
    return 0;
  }
};

template <typename real>
struct SlopeGradient {
  __device__ real operator()(const Element<3> &at) const {
    return twi_slope_gradient(at.as<real>(VALUE), at.as<real>(HEAD));
  }
};

template <typename real>
void apply(Run &run, const Job &job, const twi_array &head) {
  const twi_activating &state = state_of<twi_activating>(job);
  const bool reads_output = twi_is_present(&head) && twi_gradient_reads_output(state.type);
  const twi_array &data = job.inputs[reads_output ? OUTPUT : DATA];
  const bool is_prelu = state.type == TWI_ACT_PRELU;
  map(run, Activation<real>{is_prelu ? TWI_ACT_LEAKY : state.type, static_cast<real>(state.slope)},
      {job.outputs[0], data, head,
       is_prelu ? twi_along_channels(&state, job.inputs[GAMMA], &data) : twi_array{}},
      job.req);
}

template <typename real>
void launch_backward(Run &run, const Job &job) {
  const twi_activating &state = state_of<twi_activating>(job);
  const twi_array &data = job.inputs[DATA], &head = job.inputs[job.input_count - 1];
  if (!twi_is_present(&head)) {
    for (int32_t i = 0; i < job.output_count; i++) {
      if (job.outputs[i].count) fill_array(run, job.outputs[i], 0, job.req);
    }
    return;
  }
  if (state.type == TWI_ACT_PRELU && twi_is_present(&job.outputs[GAMMA])) {
    reduce(run, TWI_REDUCE_SUM, SlopeGradient<real>{},
           {twi_along_channels(&state, job.outputs[GAMMA], &data), data, head}, job.req);
  }
  apply<real>(run, job, head);
}

bool is_double(const Job &job) { return state_of<twi_activating>(job).dtype == TW_FLOAT64; }

}  // namespace

TWI_GPU_KERNEL(activation, TWI_WRITES_ANY_STRIDES | TWI_ADDS | TWI_IN_PLACE) {
  (is_double(job) ? apply<double> : apply<float>)(run, job, twi_array{});
}

TWI_GPU_KERNEL(activation_backward, TWI_ADDS | TWI_GPU_SCRATCH) {
  (is_double(job) ? launch_backward<double> : launch_backward<float>)(run, job);
}

}  // namespace twinops
