# Each test_*.c is one program. They link the static library, so they can reach internal functions.
file(GLOB sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE twinops_static twinops_internal m Threads::Threads)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

if(TWINOPS_SANITIZE MATCHES "fuzzer")
  add_subdirectory(../fuzz fuzz)
endif()

add_executable(first_call ${PROJECT_SOURCE_DIR}/examples/c/first_call.c)
target_link_libraries(first_call PRIVATE twinops_static)
add_test(NAME first_call COMMAND first_call)
set_tests_properties(first_call PROPERTIES PASS_REGULAR_EXPRESSION "^last element: 3.5\n$")
