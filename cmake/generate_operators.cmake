# Writes the operator table, and the typed functions that twinops.h declares for its operators:
#   cmake -D output=operators.c -D header=twinops.h -D sources="a.c;b.c" -P generate_operators.cmake
set(ids)
set(definition "^(tw_op twi_op_|TWI_DEFINE_OP\\()([a-z0-9_]+)( =|,)")
foreach(source ${sources})
  file(STRINGS ${source} definitions REGEX ${definition})
  list(TRANSFORM definitions REPLACE "${definition}.*" "\\2")
  list(APPEND ids ${definitions})
endforeach()
list(SORT ids)

set(code "// Made by cmake/generate_operators.cmake.\n#include \"call/table.h\"\n\n")
foreach(id ${ids})
  string(APPEND code "extern tw_op twi_op_${id};\n")
  string(APPEND entries "    {&twi_op_${id}, \"${id}\"},\n")
endforeach()
string(APPEND code "
const twi_table_entry twi_table[] = {\n${entries}};
const int64_t twi_table_size = TWI_COUNT(twi_table);
_Static_assert(TWI_COUNT(twi_table) <= TWI_MAX_OPS, \"there are too many operators\");
")

file(READ ${header} declarations)
string(REGEX MATCHALL "tw_status tw_[a-z0-9_]+\\([^)]*\\)" prototypes "${declarations}")
set(initialised)
foreach(prototype ${prototypes})
  string(REGEX REPLACE "[ \n]+" " " prototype "${prototype}")
  if(NOT prototype MATCHES "^tw_status tw_([a-z0-9_]+)\\(const ([a-z0-9_]+) \\*params")
    continue()
  endif()
  set(id ${CMAKE_MATCH_1})
  set(params_type ${CMAKE_MATCH_2})
  list(FIND ids ${id} place)
  if(place EQUAL -1)
    continue()
  endif()

  # The first operator that takes a struct supplies its defaults.
  list(FIND initialised ${params_type} place)
  if(place EQUAL -1)
    list(APPEND initialised ${params_type})
    string(APPEND code "
void ${params_type}_init(${params_type} *params, size_t size) {
  tw_params_init(&twi_op_${id}, params, size);
}
")
  endif()

  string(REGEX MATCHALL "tw_tensor \\*[a-z0-9_]+" tensors "${prototype}")
  list(TRANSFORM tensors REPLACE ".*\\*" "")
  list(LENGTH tensors count)
  list(JOIN tensors ", " names)
  if(prototype MATCHES "\\*([a-z0-9_]+), int64_t count, const tw_tensor \\*([a-z0-9_]+)")
    # An array of inputs, and one output.
    set(call "tw_run(&twi_op_${id}, params, ${CMAKE_MATCH_1}, count, ${CMAKE_MATCH_2}, ${CMAKE_MATCH_2} != NULL")
  elseif(prototype MATCHES "\\*([a-z0-9_]+), const tw_tensor \\*([a-z0-9_]+), int64_t count")
    # One input, and an array of outputs.
    set(call "tw_run(&twi_op_${id}, params, ${CMAKE_MATCH_1}, ${CMAKE_MATCH_1} != NULL, ${CMAKE_MATCH_2}, count")
  elseif(count EQUAL 0)
    set(call "tw_run(&twi_op_${id}, params, NULL, 0, NULL, 0")
  else()
    set(call "twi_run_typed(&twi_op_${id}, params, (const tw_tensor *[]){${names}}, ${count}")
  endif()
  string(APPEND code "\n${prototype} {\n  return ${call}, context);\n}\n")
endforeach()
file(WRITE ${output} "${code}")
