file(GLOB sources CONFIGURE_DEPENDS calls/*.c)
add_library(random_calls STATIC ${sources})
target_link_libraries(random_calls PUBLIC twinops_static twinops_internal m Threads::Threads)
include(calls/samples.cmake)
add_samples(random_calls 64)
# Their loops over elements would otherwise take longer than the kernels under test.
set_source_files_properties(calls/chance.c calls/samples.c calls/tensors.c
  PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")

# Each test_*.c is one program. They link the static library, so they can reach internal functions.
file(GLOB sources CONFIGURE_DEPENDS test_*.c)
if(APPLE) # whose linker has no --wrap
  list(FILTER sources EXCLUDE REGEX "test_(shortages|fast_paths)")
endif()
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE random_calls)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
if(NOT APPLE)
  target_link_options(test_shortages PRIVATE LINKER:--wrap=pthread_create)
  target_link_options(test_fast_paths PRIVATE
    LINKER:--wrap=twi_streaming_pays,--wrap=twi_transpose_tile_baseline)
endif()

add_executable(first_call ${PROJECT_SOURCE_DIR}/examples/c/first_call.c)
target_link_libraries(first_call PRIVATE twinops_static)
add_test(NAME first_call COMMAND first_call)
set_tests_properties(first_call PROPERTIES PASS_REGULAR_EXPRESSION "^last element: 3.5\n$")

# The probes are compiled as the library's own kernels are, for each ISA and width.
foreach(objects ${kernel_objects})
  if(objects MATCHES "twinops_.*_f(32|64)")
    add_library(${CMAKE_MATCH_0}_probes OBJECT cpu/probes_real.c)
    target_compile_options(${CMAKE_MATCH_0}_probes PRIVATE $<TARGET_PROPERTY:${CMAKE_MATCH_0},COMPILE_OPTIONS>)
    target_link_libraries(${CMAKE_MATCH_0}_probes PRIVATE twinops_internal)
    target_sources(random_calls PRIVATE $<TARGET_OBJECTS:${CMAKE_MATCH_0}_probes>)
  endif()
endforeach()
