// batch_norm, layer_norm and their gradients: reductions into statistics, and then maps. The
// statistics are doubles, so that an element's difference from the mean keeps its digits.
#include "ops/normalisation/state.h"
#include "primitives/copy.cuh"
#include "primitives/lines.cuh"
#include "primitives/reduce.cuh"

namespace twinops {
namespace {

// All that the formulas read of one line or channel.
struct Statistics {
  double mean, variance;
  double level, tilt;  // the gradient is gamma * head / deviation + level + tilt * normal
};

// The formula's operands, after the target. OTHER is beta going forward, and a head going backward.
enum { VALUE = 1, STATISTICS, SCALE, OTHER };

// There are many small formulas, so one kernel chooses among them as it runs.
struct Formula {
  enum Kind {
    kValue,
    kSquare,
    kSlope,
    kSlopeByNormal,
    kResult,
    kGradient,
    kSpread,
    kBlend,
    kLevel,
    kTilt
  } kind;
  bool is_batch;
  double eps;
  double number;  // kBlend's momentum; else a statistic's terms, or 0 if it is a running one

  __device__ double operator()(const Element<5> &x) const {
    const auto given = [&x](int i, double otherwise) {
      return x.has(i) ? x.as<double>(i) : otherwise;
    };
    const double value = given(VALUE, 0), scale = given(SCALE, 1), other = given(OTHER, 0);
    if (kind == kValue) return value;
    if (kind == kBlend) return number * value + (1 - number) * other;
    const auto &line =
        *reinterpret_cast<const Statistics *>(x.operands.data[STATISTICS] + x.at.of[STATISTICS]);
    if (kind == kSquare) return (value - line.mean) * (value - line.mean);
    if (kind == kSlope) return scale * other;
    const double inverse = 1 / sqrt(line.variance + eps), normal = (value - line.mean) * inverse;
    switch (kind) {
      case kSlopeByNormal: return scale * other * normal;
      case kResult: return normal * scale + other;
      case kSpread: return is_batch ? inverse : 1 / inverse;
      // These two start from the means of kSlope and of kSlopeByNormal.
      case kLevel: return value / number - line.level * inverse;
      case kTilt: return other * (is_batch ? -inverse * inverse : 1) / number - line.tilt * inverse;
      default: return scale * other * inverse + (number ? line.level + line.tilt * normal : 0);
    }
  }
};

class Normaliser {
 public:
  Normaliser(Run &run, const Job &job, bool is_batch)
      : run_(run),
        job_(job),
        norm_(state_of<twi_norm>(job)),
        is_batch_(is_batch),
        lines_(norm_.lines),
        measures_(!is_batch || norm_.measures),
        x_(lines_.whole(job.inputs[X])) {
    if (!is_batch || !params_of<tw_batch_norm_params>(job).fix_gamma)
      gamma_ = lines_.per_position(job.inputs[GAMMA]);
    const twi_lines lines = norm_.lines;
    count_ = is_batch ? lines.length : lines.outer * lines.inner;
    statistics_ = run.take<Statistics>(count_);
    const twi_array mean = field(offsetof(Statistics, mean)),
                    variance = field(offsetof(Statistics, variance));
    if (measures_) {
      total(TWI_REDUCE_MEAN, Formula::kValue, mean, {}, {});
      total(TWI_REDUCE_MEAN, Formula::kSquare, variance, {}, {});
    } else {
      copy_array(run, mean, as_statistic(job.inputs[RUNNING_MEAN]), TW_REQ_WRITE);
      copy_array(run, variance, as_statistic(job.inputs[RUNNING_VAR]), TW_REQ_WRITE);
    }
  }

  void forward() {
    const twi_array mean = field(offsetof(Statistics, mean)),
                    variance = field(offsetof(Statistics, variance));
    apply(Formula::kResult, 0, lines_.whole(job_.outputs[RESULT]), x_,
          lines_.per_position(job_.inputs[BETA]), gamma_, job_.req);
    if (job_.output_count > 1) {
      copy_array(run_, as_statistic(job_.outputs[MEAN]), mean, job_.req);
      apply(Formula::kSpread, 0, as_statistic(job_.outputs[SPREAD]), {}, {}, {}, job_.req);
    }
    for (int i = RUNNING_MEAN; is_batch_ && measures_ && x_.count && i <= RUNNING_VAR; i++) {
      const twi_array running = as_statistic(job_.inputs[i]);
      apply(Formula::kBlend, params_of<tw_batch_norm_params>(job_).momentum, running, running,
            i == RUNNING_MEAN ? mean : variance);
    }
  }

  void backward(const twi_array *heads) {
    const twi_array head = lines_.whole(heads[RESULT]), *grads = job_.outputs;
    const twi_array of_gamma = lines_.per_position(grads[GAMMA]),
                    of_beta = lines_.per_position(grads[BETA]);
    total(TWI_REDUCE_SUM, Formula::kSlope, of_beta, {}, head, job_.req);
    if (twi_is_present(&gamma_)) {
      total(TWI_REDUCE_SUM, Formula::kSlopeByNormal, of_gamma, {}, head, job_.req);
    } else {
      fill_array(run_, of_gamma, 0, job_.req);
    }
    if (!grads[X].count) return;
    const double terms = measures_ ? static_cast<double>(x_.count / count_) : 0;
    if (measures_) {
      const twi_array level = field(offsetof(Statistics, level)),
                      tilt = field(offsetof(Statistics, tilt));
      total(TWI_REDUCE_MEAN, Formula::kSlope, level, gamma_, head);
      total(TWI_REDUCE_MEAN, Formula::kSlopeByNormal, tilt, gamma_, head);
      apply(Formula::kLevel, terms, level, as_statistic(heads[MEAN]), {});
      apply(Formula::kTilt, terms, tilt, {}, as_statistic(heads[SPREAD]));
    }
    apply(Formula::kGradient, terms, lines_.whole(grads[X]), x_, head, gamma_, job_.req);
  }

 private:
  twi_array as_statistic(const twi_array &array) const {
    return is_batch_ ? lines_.per_position(array) : lines_.per_line(array);
  }

  // One field of all the statistics.
  twi_array field(size_t offset) {
    constexpr int64_t kStep = sizeof(Statistics) / sizeof(double);
    strides_[0] = norm_.lines.inner * kStep, strides_[1] = strides_[2] = kStep;
    char *data = reinterpret_cast<char *>(reinterpret_cast<uintptr_t>(statistics_) + offset);
    twi_array array = as_statistic({data, nullptr, nullptr, count_, TW_FLOAT64, 0, {}});
    array.strides = strides_;
    return array;
  }

  void total(twi_reduction how, Formula::Kind kind, const twi_array &target, const twi_array &scale,
             const twi_array &head, int32_t req = TW_REQ_WRITE) {
    reduce(run_, how, Formula{kind, is_batch_, norm_.eps, 0}, {target, x_, field(0), scale, head},
           req);
  }

  void apply(Formula::Kind kind, double number, const twi_array &target, const twi_array &value,
             const twi_array &other, const twi_array &scale = {}, int32_t req = TW_REQ_WRITE) {
    map(run_, Formula{kind, is_batch_, norm_.eps, number}, {target, value, field(0), scale, other},
        req);
  }

  Run &run_;
  const Job &job_;
  const twi_norm &norm_;
  const bool is_batch_;
  const Lines lines_;
  const bool measures_;
  const twi_array x_;
  twi_array gamma_ = {};
  Statistics *statistics_;
  int64_t count_, strides_[3];
};

constexpr uint32_t kAbilities = TWI_ADDS | TWI_GPU_SCRATCH | TWI_HALVES_AS_FLOAT32;

}  // namespace

TWI_GPU_KERNEL(batch_norm, kAbilities) { Normaliser(run, job, true).forward(); }
TWI_GPU_KERNEL(layer_norm, kAbilities) { Normaliser(run, job, false).forward(); }
TWI_GPU_KERNEL(batch_norm_backward, kAbilities) {
  Normaliser(run, job, true).backward(job.inputs + BATCH_NORM_HEADS);
}
TWI_GPU_KERNEL(layer_norm_backward, kAbilities) {
  Normaliser(run, job, false).backward(job.inputs + LAYER_NORM_HEADS);
}

}  // namespace twinops
