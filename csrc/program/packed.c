// Runs a program from two buffers, for hosts that pay dearly for each argument and struct field.
#include "call/packed.h"

#include "base/error.h"
#include "base/memory.h"

tw_status tw_packed_program_run(const void *call, const void *addresses) {
  const tw_program *program = call ? *(const tw_program *const *)call : NULL;
  if (!program || !addresses)
    return twi_error(TW_VALUE_ERROR, "program", "a packed call needs a program and addresses");
  const int64_t inputs = tw_program_number(program, TW_PROGRAM_INPUT_COUNT);
  const int64_t count = inputs + tw_program_number(program, TW_PROGRAM_OUTPUT_COUNT);
  tw_tensor few[64], *tensors = few;
  if (count > TWI_COUNT(few)) {
    tensors = twi_allocate(count * (int64_t)sizeof *tensors, "program", "its list of tensors");
    if (!tensors) return TW_MEMORY_ERROR;
  }
  const tw_packed_layout *layout = (const tw_packed_layout *)((const int64_t *)call + 1);
  for (int64_t i = 0; i < count; i++)
    layout = twi_unpack_tensor(&tensors[i], layout, ((char *const *)addresses)[i]);
  const tw_status status =
      tw_program_run(program, tensors, inputs, tensors + inputs, count - inputs, NULL);
  if (tensors != few) twi_free(tensors);
  return status;
}
