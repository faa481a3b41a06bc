// The public API as a host uses it, and as it misuses it.
#include <math.h>
#include <stddef.h>

#include "check.h"

static void typed_functions(void) {
  float data[6];
  const tw_tensor x = tw_cpu_tensor(data, TW_FLOAT32, SHAPE(2, 3));
  CHECK_OK(tw_ones(NULL, &x, NULL));
  CHECK(data[0] == 1 && data[5] == 1);
  CHECK_OK(tw_empty(NULL, &x, NULL));
  CHECK_OK(tw_empty_like(NULL, &x, &x, NULL));
  CHECK(data[5] == 1);
  CHECK_OK(tw_zeros_like(NULL, &x, &x, NULL));
  CHECK(data[5] == 0);
  CHECK_OK(tw_ones_like(NULL, &x, &x, NULL));
  CHECK(data[5] == 1);

  int16_t steps[3];
  const tw_tensor row = tw_cpu_tensor(steps, TW_INT16, SHAPE(3));
  tw_arange_params range;
  tw_arange_params_init(&range, sizeof range);
  range.start = tw_int(7), range.stop = tw_uint(1), range.step = tw_int(-2);
  CHECK_OK(tw_arange(&range, &row, NULL));
  CHECK_OK(tw_full_like(NULL, &x, &row, &x, NULL));
  CHECK(data[0] == 7 && data[4] == 5 && data[5] == 3);

  double back[6];
  const tw_tensor wide = tw_cpu_tensor(back, TW_FLOAT64, SHAPE(2, 3));
  CHECK_OK(tw_copy_backward(NULL, &wide, &x, &wide, NULL));
  CHECK(back[4] == 5);
}

static void splits(void) {
  int32_t data[8] = {0, 1, 2, 3, 4, 5, 6, 7}, first[4], second[4];
  const tw_tensor cube = tw_cpu_tensor(data, TW_INT32, SHAPE(2, 2, 2));
  tw_cut_params cut;
  tw_cut_params_init(&cut, sizeof cut);
  cut.indices_or_sections = tw_single(2);
  tw_tensor pieces[] = {tw_cpu_tensor(first, TW_INT32, SHAPE(1, 2, 2)),
                        tw_cpu_tensor(second, TW_INT32, SHAPE(1, 2, 2))};
  CHECK_OK(tw_vsplit(&cut, &cube, pieces, 2, NULL));
  CHECK(second[0] == 4);
  pieces[0].shape = pieces[1].shape = (const int64_t[]){2, 1, 2};
  CHECK_OK(tw_hsplit(&cut, &cube, pieces, 2, NULL));
  CHECK(second[0] == 2);
  pieces[0].shape = pieces[1].shape = (const int64_t[]){2, 2, 1};
  CHECK_OK(tw_dsplit(&cut, &cube, pieces, 2, NULL));
  CHECK(second[0] == 1 && second[3] == 7);

  tw_split_params split;
  tw_split_params_init(&split, sizeof split);
  CHECK_FAILS(tw_split(&split, &cube, pieces, 2, NULL), TW_MISSING_ERROR, "indices_or_sections");
  split.indices_or_sections = tw_list((const int64_t[]){-1}, 1);
  split.axis = -1;
  CHECK_OK(tw_array_split(&split, &cube, pieces, 2, NULL));
  CHECK_FAILS(tw_split(&split, &cube, pieces, 1, NULL), TW_VALUE_ERROR, "must be 2 arrays");

  int64_t bounds[6] = {0}, count;
  CHECK_OK(tw_bounds(tw_op_find("split"), &split, (const int64_t[]){3, 9}, 2, bounds, 5));
  CHECK(bounds[0] == 1 && bounds[1] == 2 && bounds[3] == 0);
  CHECK_OK(tw_bounds(tw_op_find("split"), &split, (const int64_t[]){3, 9}, 2, bounds, 6));
  CHECK(bounds[3] == 8 && bounds[4] == 8 && bounds[5] == 1);
  tw_spec spec;
  CHECK_OK(tw_infer(tw_op_find("split"), &split, &cube, 1, &spec, 1, &count, NULL));
  CHECK(count == 2 && spec.shape[2] == 1 && spec.bytes == 16);
}

static void strides_and_byte_offset(void) {
  const uint8_t data[] = {9, 1, 2, 3};
  tw_tensor reversed = tw_cpu_tensor((void *)data, TW_UINT8, SHAPE(3, 1));
  reversed.strides = (const int64_t[]){-1, INT64_MIN};
  reversed.byte_offset = 3;
  double result[3];
  const tw_tensor out = tw_cpu_tensor(result, TW_FLOAT64, SHAPE(3, 1));
  CHECK_OK(tw_copy(NULL, &reversed, &out, NULL));
  CHECK(result[0] == 3 && result[2] == 1);
}

static void bad_tensors_and_parameters(void) {
  float data[2] = {5, 5};
  const tw_tensor good = tw_cpu_tensor(data, TW_FLOAT32, SHAPE(2));
  tw_tensor bad[7] = {good, good, good, good, good, good, good};
  bad[0].data = NULL;
  bad[1].shape = NULL;
  bad[2].ndim = TW_MAX_NDIM + 1;
  bad[3].shape = (const int64_t[]){-2};
  bad[4].strides = (const int64_t[]){INT64_MAX};
  bad[5].device.type = 8;
  bad[6].dtype = 0x14005;  // complex64
  for (int i = 0; i < 7; i++) {
    CHECK_FAILS(tw_copy(NULL, &bad[i], &good, NULL), i == 6 ? TW_TYPE_ERROR : TW_VALUE_ERROR,
                "copy: ");
    CHECK(tw_zeros(NULL, &bad[i], NULL) != TW_OK);
  }
  CHECK_FAILS(tw_copy(NULL, NULL, &good, NULL), TW_MISSING_ERROR, "data is required");
  CHECK_FAILS(tw_copy(NULL, &good, NULL, NULL), TW_VALUE_ERROR, "out must be 1 array");
  CHECK_FAILS(tw_run(NULL, NULL, NULL, 0, NULL, 0, NULL), TW_VALUE_ERROR, "NULL");
  CHECK_FAILS(tw_invoke("zeros", NULL, NULL, 1, NULL, 0, &good, 1, NULL), TW_VALUE_ERROR, "keys");

  tw_dropout_params params = {0};
  CHECK_FAILS(tw_dropout(&params, &good, &good, NULL), TW_VALUE_ERROR, "not initialised");
  tw_dropout_params_init(&params, sizeof params);
  params.mode = 2;
  CHECK_FAILS(tw_dropout(&params, &good, &good, NULL), TW_VALUE_ERROR, "mode");
  params.mode = TW_DROPOUT_ALWAYS;
  CHECK_FAILS(tw_dropout_backward(&params, &good, &good, &good, NULL), TW_VALUE_ERROR, "seed");
  params.axes = tw_list(NULL, 1);
  CHECK_FAILS(tw_dropout(&params, &good, &good, NULL), TW_VALUE_ERROR, "axes");
  CHECK(data[0] == 5 && data[1] == 5);
}

// ASan sees any access past the end of a struct from an older header.
static void structs_of_other_releases(void) {
  float data[2];
  const tw_tensor out = tw_cpu_tensor(data, TW_FLOAT32, SHAPE(2));
  const size_t old_params = offsetof(tw_uniform_params, high),
               old_context = offsetof(tw_context, training);
  void *params = malloc(old_params), *context = malloc(old_context);
  tw_uniform_params_init(params, old_params);
  tw_context_init(context, old_context);
  memcpy((char *)params + offsetof(tw_uniform_params, low), &(double){1}, sizeof(double));
  CHECK_OK(tw_uniform(params, NULL, NULL, &out, context));
  CHECK(data[0] == 1 && data[1] == 1);
  free(params);
  free(context);

  struct {
    tw_context known;
    int64_t added_later;
  } newer;
  tw_context_init(&newer.known, sizeof newer);
  CHECK_FAILS(tw_zeros(NULL, &out, &newer.known), TW_VALUE_ERROR, "newer than the library");
}

static void workspace(void) {
  enum { COUNT = 10000 };
  int32_t *data = malloc(COUNT * sizeof *data);
  for (int i = 0; i < COUNT; i++) data[i] = i;
  const tw_tensor from = tw_cpu_tensor(data, TW_INT32, SHAPE(COUNT - 1)),
                  to = tw_cpu_tensor(data + 1, TW_INT32, SHAPE(COUNT - 1));
  tw_context context;
  tw_context_init(&context, sizeof context);
  int64_t bytes;
  CHECK_OK(tw_workspace_size(tw_op_find("copy"), NULL, &from, 1, NULL, 0, &bytes, NULL));
  CHECK(bytes == 0);
  CHECK_OK(tw_workspace_size(tw_op_find("copy"), NULL, &from, 1, &to, 1, &bytes, NULL));
  char *memory = malloc((size_t)bytes + 1);
  context.workspace = memory + 1;
  context.workspace_bytes = bytes - 1;
  CHECK_FAILS(tw_copy(NULL, &from, &to, &context), TW_VALUE_ERROR, "workspace must have");
  context.workspace_bytes = bytes;
  CHECK_OK(tw_copy(NULL, &from, &to, &context));
  CHECK(data[1] == 0 && data[COUNT - 1] == COUNT - 2);
  free(memory);
  free(data);
}

static void plans(void) {
  int64_t *shape = malloc(sizeof *shape);
  double *values = malloc(2 * sizeof *values), result[2];
  *shape = 2, values[0] = 3, values[1] = 4;
  tw_full_params params;
  tw_full_params_init(&params, sizeof params);
  params.shape = tw_list(shape, 1);
  const tw_tensor fixed = tw_cpu_tensor(values, TW_FLOAT64, 1, shape),
                  out = tw_cpu_tensor(result, TW_FLOAT64, SHAPE(2));
  tw_plan *plan;
  CHECK_OK(tw_plan_prepare(tw_op_find("full"), &params, &fixed, 1, &plan));
  free(shape);
  free(values);
  tw_spec spec;
  int64_t count;
  CHECK_OK(tw_plan_infer(plan, NULL, 0, &spec, 1, &count, NULL));
  CHECK(count == 1 && spec.dtype == TW_FLOAT64 && spec.bytes == 16);
  CHECK_OK(tw_plan_run(plan, NULL, 0, &out, 1, NULL));
  CHECK(result[0] == 3 && result[1] == 4);
  CHECK_FAILS(tw_plan_run(plan, &out, 1, &out, 1, NULL), TW_TYPE_ERROR, "fixed in the plan");
  CHECK_FAILS(tw_run(tw_plan_op(plan), &params, NULL, 0, &out, 1, NULL), TW_VALUE_ERROR, "NULL");
  tw_plan_free(plan);
}

static void long_lists_in_text(void) {
  char text[4096] = "[";
  for (int i = 1; i <= 500; i++) sprintf(text + strlen(text), "%d, ", i);
  const char *keys[] = {"sections", "axis"}, *values[] = {text, "first"};
  int64_t bounds[2 + 2 * 501], length = 600;
  CHECK_FAILS(tw_invoke_bounds("split", keys, values, 1, &length, 1, bounds, 1004), TW_TYPE_ERROR,
              "[1, 2");
  strcat(text, "]");
  CHECK_FAILS(tw_invoke_bounds("split", keys, values, 2, &length, 1, bounds, 1004), TW_TYPE_ERROR,
              "axis");
  CHECK_OK(tw_invoke_bounds("split", keys, values, 1, &length, 1, bounds, 1004));
  CHECK(bounds[1] == 501 && bounds[1002] == 500 && bounds[1003] == 100);
}

static tw_status count_pieces(const char *text, int64_t *count) {
  const char *key = "sections";
  int64_t bounds[2] = {0};
  const tw_status status =
      tw_invoke_bounds("array_split", &key, &text, 1, (const int64_t[]){9}, 1, bounds, 2);
  *count = bounds[1];
  return status;
}

static void limit_on_pieces(void) {
  int64_t count, bounds[2];
  CHECK(count_pieces("16777216", &count) == TW_OK && count == TW_MAX_PIECES);
  CHECK_FAILS(count_pieces("16777217", &count), TW_VALUE_ERROR, "1 to 16777216 pieces");
  CHECK_FAILS(count_pieces("1000000000000", &count), TW_VALUE_ERROR, "1 to 16777216 pieces");

  char *commas = memset(malloc(TW_MAX_PIECES + 4), ',', TW_MAX_PIECES + 4);
  commas[0] = '[';
  strcpy(commas + TW_MAX_PIECES + 2, "]");
  CHECK_FAILS(count_pieces(commas, &count), TW_VALUE_ERROR, "more than 16777216 entries");
  free(commas);

  // A list that is too long is refused unread.
  tw_split_params params;
  tw_split_params_init(&params, sizeof params);
  params.indices_or_sections = tw_list(&count, TW_MAX_PIECES + 1);
  const tw_op *split = tw_op_find("split");
  CHECK_FAILS(tw_bounds(split, &params, (const int64_t[]){9}, 1, bounds, 2), TW_VALUE_ERROR,
              "entries");
  tw_plan *plan = (tw_plan *)&count;
  CHECK_FAILS(tw_plan_prepare(split, &params, NULL, 0, &plan), TW_VALUE_ERROR, "entries");
  CHECK(plan == NULL);
}

static void limit_on_text(void) {
  // It has no end, so ASan would see a read past the limit.
  char *text = memset(malloc(TW_MAX_TEXT + 1), '1', TW_MAX_TEXT + 1);
  int64_t count;
  CHECK_FAILS(count_pieces(text, &count), TW_VALUE_ERROR, "longer than 268435456 bytes");
  text[100000] = 0;
  CHECK_FAILS(count_pieces(text, &count), TW_OVERFLOW_ERROR, "too large");
  const char *name = text;
  CHECK_FAILS(tw_invoke("_noop", &name, &name, 1, NULL, 0, NULL, 0, NULL), TW_TYPE_ERROR,
              "keyword");
  CHECK(!tw_op_find(name) && strlen(tw_error_message()) < 200);
  free(text);
}

static void limit_on_rank(void) {
  int64_t ones[TW_MAX_NDIM + 1], bounds[4], count;
  for (int i = 0; i <= TW_MAX_NDIM; i++) ones[i] = 1;
  tw_split_params cut;
  tw_split_params_init(&cut, sizeof cut);
  cut.indices_or_sections = tw_single(1);
  const tw_op *split = tw_op_find("split"), *zeros = tw_op_find("zeros");
  CHECK_OK(tw_bounds(split, &cut, ones, TW_MAX_NDIM, bounds, 4));
  CHECK_FAILS(tw_bounds(split, &cut, ones, TW_MAX_NDIM + 1, bounds, 4), TW_VALUE_ERROR, "0 to 64");
  CHECK_FAILS(tw_bounds(split, &cut, (const int64_t[]){1, -1}, 2, bounds, 4), TW_VALUE_ERROR,
              "impossible shape");
  tw_create_params create;
  tw_create_params_init(&create, sizeof create);
  tw_spec spec;
  create.shape = tw_list(ones, TW_MAX_NDIM);
  CHECK(tw_infer(zeros, &create, NULL, 0, &spec, 1, &count, NULL) == TW_OK && spec.ndim == 64);
  create.shape.count++;
  CHECK_FAILS(tw_infer(zeros, &create, NULL, 0, &spec, 1, &count, NULL), TW_VALUE_ERROR, "is 64");
}

static void the_global_stream_has_no_negative_offset(void) {
  uint64_t seed;
  int64_t offset;
  CHECK_OK(tw_random_seed(5, 6));
  CHECK_FAILS(tw_random_seed(7, -1), TW_VALUE_ERROR, "offset must not be negative");
  tw_random_reserve(1, &seed, &offset);
  CHECK(seed == 5 && offset == 6);
}

static void profiler_memory_is_bounded(void) {
  CHECK_OK(tw_profiler_set(TW_PROFILE_TOTALS | TW_PROFILE_EVENTS));
  for (int i = 0; i < TW_MAX_PROFILE_EVENTS + 5; i++) CHECK_OK(tw_noop(NULL, NULL));
  CHECK_OK(tw_profiler_set(0));
  CHECK(tw_profiler_totals(tw_op_find("_noop"), 1).count == TW_MAX_PROFILE_EVENTS + 5);
  static tw_profile_event events[1000];
  int64_t dropped, total = tw_profiler_take_events(events, 1000, &dropped);
  CHECK(dropped == 5 && events[0].op == tw_op_find("_noop") &&
        events[1].start_ns >= events[0].start_ns);
  for (int64_t taken; (taken = tw_profiler_take_events(events, 1000, NULL));) total += taken;
  CHECK(total == TW_MAX_PROFILE_EVENTS);
}

int main(void) {
  typed_functions();
  splits();
  strides_and_byte_offset();
  bad_tensors_and_parameters();
  structs_of_other_releases();
  workspace();
  plans();
  long_lists_in_text();
  limit_on_pieces();
  limit_on_text();
  limit_on_rank();
  the_global_stream_has_no_negative_offset();
  profiler_memory_is_bounded();
  return 0;
}
