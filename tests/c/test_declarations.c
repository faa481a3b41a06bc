// What a declaration can state: any number of inputs, an input that is updated, and views.
#include "call/infer.h"
#include "call/table.h"
#include "check.h"

typedef struct no_params {
  uint32_t size, reserved;
} no_params;

// ---- Concatenation of vectors

static tw_status infer_joined(twi_call *call) {
  int64_t length = 0;
  for (int64_t i = 0; i < call->variadic.count; i++)
    length += twi_array_at(call->variadic, i).count;
  twi_add_output(call, TW_FLOAT32, 1, &length);
  return TW_OK;
}

static tw_status join(twi_run *run) {
  twi_array target = run->outputs[0];
  for (int64_t i = 0; i < run->variadic.count; i++) {
    const twi_array source = twi_array_at(run->variadic, i);
    target.shape = source.shape;
    target.count = source.count;
    TWI_TRY(twi_copy_or_clear(run, &target, &source));
    target.data += twi_array_bytes(&target);
  }
  return TW_OK;
}

static const twi_arg join_args[] = {TWI_INPUT(vectors, TW_ARG_VARIADIC, ""), TWI_OUT_AND_REQ};
static tw_op join_op = {
    .name = "join", TWI_SIGNATURE(no_params, join_args), .infer = infer_joined, .cpu = join};

static void test_any_number_of_inputs(void) {
  enum { COUNT = 1000 };
  static float values[COUNT], result[COUNT];
  static tw_tensor inputs[COUNT];
  const int64_t one = 1;
  for (int i = 0; i < COUNT; i++) {
    values[i] = (float)i;
    inputs[i] = tw_cpu_tensor(&values[COUNT - 1 - i], TW_FLOAT32, 1, &one);
  }
  const tw_tensor out = tw_cpu_tensor(result, TW_FLOAT32, SHAPE(COUNT));
  CHECK_OK(tw_run(&join_op, NULL, inputs, COUNT, &out, 1, NULL));
  for (int i = 0; i < COUNT; i++) CHECK(result[i] == COUNT - 1 - i);

  // Into the inputs' own memory, as if they had been copied first.
  const tw_tensor over = tw_cpu_tensor(values + 1, TW_FLOAT32, SHAPE(COUNT - 1));
  inputs[0] = inputs[COUNT - 1];
  CHECK_OK(tw_run(&join_op, NULL, inputs, COUNT - 1, &over, 1, NULL));
  for (int i = 2; i < COUNT; i++) CHECK(values[i] == COUNT - i);

  inputs[COUNT - 1].data = NULL;
  CHECK_FAILS(tw_run(&join_op, NULL, inputs, COUNT, &out, 1, NULL), TW_VALUE_ERROR,
              "vectors has NULL");
  CHECK_FAILS(tw_run(&join_op, NULL, NULL, 0, &out, 1, NULL), TW_MISSING_ERROR, "vectors");
  tw_plan *plan;
  CHECK_FAILS(tw_plan_prepare(&join_op, NULL, inputs, 2, &plan), TW_VALUE_ERROR, "cannot be fixed");
}

// ---- A running total, which also gives its old value

enum { TERMS, TOTAL };

static tw_status infer_total(twi_call *call) {
  const twi_array *terms = &call->inputs[TERMS];
  TWI_TRY(twi_check_shape(call, TOTAL, terms->shape, terms->ndim));
  twi_take_as(call, TOTAL, TW_FLOAT32);
  twi_add_output(call, TW_FLOAT32, terms->ndim, terms->shape);
  return TW_OK;
}

static tw_status add_to_total(twi_run *run) {
  const float *terms = (const float *)run->inputs[TERMS].data;
  float *total = (float *)run->inputs[TOTAL].data, *old = (float *)run->outputs[0].data;
  for (int64_t i = 0; i < run->outputs[0].count; i++) {
    old[i] = total[i];
    total[i] += terms[i];
  }
  return TW_OK;
}

static const twi_arg total_args[] = {TWI_INPUT(terms, 0, ""), TWI_INPUT(total, TW_ARG_UPDATED, ""),
                                     TWI_OUT_AND_REQ};
static tw_op total_op = {.name = "total",
                         TWI_SIGNATURE(no_params, total_args),
                         .infer = infer_total,
                         .cpu = add_to_total};

static void test_an_updated_input(void) {
  float terms[] = {1, 2, 3, 4}, old[3];
  double wide[] = {10, -1, 20, -1, 30};
  const tw_tensor out = tw_cpu_tensor(old, TW_FLOAT32, SHAPE(3));
  tw_tensor inputs[] = {tw_cpu_tensor(terms, TW_FLOAT32, SHAPE(3)),
                        tw_cpu_tensor(wide, TW_FLOAT64, SHAPE(3))};
  const int64_t every_other = 2, repeated = 0;
  inputs[TOTAL].strides = &every_other;
  CHECK_OK(tw_run(&total_op, NULL, inputs, 2, &out, 1, NULL));
  CHECK(wide[0] == 11 && wide[1] == -1 && wide[2] == 22 && wide[4] == 33 && old[2] == 30);

  const tw_tensor too_short = tw_cpu_tensor(old, TW_FLOAT32, SHAPE(2));
  CHECK_FAILS(tw_run(&total_op, NULL, inputs, 2, &too_short, 1, NULL), TW_VALUE_ERROR, "out must");
  inputs[TOTAL].strides = &repeated;
  CHECK_FAILS(tw_run(&total_op, NULL, inputs, 2, &out, 1, NULL), TW_VALUE_ERROR, "total overlap");
  CHECK(wide[0] == 11);

  // Over another input, which is read as it was.
  inputs[TOTAL] = inputs[TERMS];
  inputs[TOTAL].data = terms + 1;
  CHECK_OK(tw_run(&total_op, NULL, inputs, 2, &out, 1, NULL));
  CHECK(terms[0] == 1 && terms[1] == 3 && terms[2] == 5 && terms[3] == 7);
  tw_plan *plan;
  CHECK_OK(tw_plan_prepare(&total_op, NULL, inputs, 2, &plan));
  CHECK_FAILS(tw_plan_run(plan, NULL, 0, &out, 1, NULL), TW_VALUE_ERROR, "total is fixed");
  tw_plan_free(plan);
}

// ---- Views

static void test_the_views_of_a_split(void) {
  int16_t values[] = {0, 1, 2, 3, 4, 5}, copied[4];
  const int64_t backwards[] = {-3, -1}, point = 1;
  tw_tensor whole = tw_cpu_tensor(values, TW_INT16, SHAPE(2, 3));
  whole.strides = backwards;
  whole.byte_offset = 5 * sizeof *values;
  tw_cut_params params;
  tw_cut_params_init(&params, sizeof params);
  params.indices_or_sections = tw_list(&point, 1);
  const tw_op *hsplit = tw_op_find("hsplit");
  CHECK(tw_op_number(hsplit, TW_OP_FLAGS) & TW_OP_VIEWS);

  tw_view views[2];
  int64_t count;
  CHECK_OK(tw_views(hsplit, &params, &whole, NULL, 0, &count));
  CHECK(count == 2);
  CHECK_OK(tw_views(hsplit, &params, &whole, views, 2, &count));
  CHECK(views[0].offset == 0 && views[0].shape[1] == 1 && views[1].offset == -1);
  const tw_tensor piece = tw_view_tensor(&views[1], &whole);
  const tw_tensor out = tw_cpu_tensor(copied, TW_INT16, SHAPE(2, 2));
  CHECK_OK(tw_copy(NULL, &piece, &out, NULL));
  CHECK(copied[0] == 4 && copied[1] == 3 && copied[2] == 1 && copied[3] == 0);
  CHECK_FAILS(tw_views(tw_op_find("copy"), NULL, &whole, views, 2, &count), TW_VALUE_ERROR,
              "views");
}

int main(void) {
  CHECK_OK(twi_complete_op(&join_op, "join"));
  CHECK_OK(twi_complete_op(&total_op, "total"));
  test_any_number_of_inputs();
  test_an_updated_input();
  test_the_views_of_a_split();
  CHECK(tw_limit("ndim") == TW_MAX_NDIM && tw_limit("axes") == -1 && tw_limit(NULL) == -1);
  return 0;
}
