// Every operator of the table gives results, and the same ones in any layout. Those whose Case is
// exact also give the same on every instruction set.
#include "calls/call.h"
#include "check.h"

enum { CALLS = 24 };

static bool gives_a_result(const tw_op *op, chance *from) {
  random_call call = draw_call(from, op);
  if (!draw_outputs(&call)) return false;
  scatter_tensors(&call);
  const random_call before = dense_twin(&call), expected = dense_twin(&call);
  if (run_by_text(&expected) != TW_OK) return false;
  FOR_EACH_ISA {
    if (!call.is_exact) {
      assign_outputs(&expected, &before);
      CHECK_OK(run_by_text(&expected));
    }
    assign_outputs(&call, &before);
    CHECK_OK(run_by_text(&call));
    const bool is_same = have_same_outputs(&call, &expected);
    if (!is_same) print_call(&call);
    CHECK(is_same);
  }
  return true;
}

int main(void) {
  for (int64_t i = 0; i < tw_op_count(); i++) {
    int results = 0;
    for (uint64_t seed = 0; seed < CALLS; seed++) {
      chance from = {.state = seed, .room = small_rooms[seed % TWI_COUNT(small_rooms)]};
      results += gives_a_result(tw_op_at(i), &from);
      release_all(&from);
    }
    fprintf(stderr, "%s: %d results from %d calls\n", name_of(tw_op_at(i)), results, CALLS);
    CHECK(results >= CALLS / 2);
  }
  return 0;
}
