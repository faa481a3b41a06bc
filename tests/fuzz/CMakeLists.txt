# Built by clang, beside the sanitized build that `make test-sanitized` uses. The core and the operators are
# compiled again, with coverage. The kernels come from that build's archive, with ASan and UBSan but
# no coverage: clang takes over ten minutes on their unrolled loops.
cmake_minimum_required(VERSION 3.18)
project(twinops_fuzz LANGUAGES C)
set(SANITIZED "" CACHE PATH "The folder of the sanitized build")

set(root ${PROJECT_SOURCE_DIR}/../..)
include(${root}/cmake/sources.cmake)
file(GLOB calls CONFIGURE_DEPENDS ${root}/tests/c/calls/*.c)
add_library(library OBJECT ${calls} ${common_sources})
include(${root}/tests/c/calls/samples.cmake)
add_samples(library 1024)
target_include_directories(library PUBLIC ${root}/csrc ${root}/csrc/include ${root}/tests/c)
target_compile_definitions(library PUBLIC _GNU_SOURCE TWI_PORTABLE_AVX512)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_options(library PUBLIC ${sanitizers}
  -std=c11 -O1 -gline-tables-only -Wall -Wextra -Werror -ffp-contract=off -fno-strict-aliasing)
target_link_libraries(library PUBLIC ${sanitizers} ${SANITIZED}/libtwinops.a)

add_executable(fuzz_invoke invoke.c spoil.c)
add_executable(fuzz_program program.c)
target_link_libraries(fuzz_invoke PRIVATE library)
target_link_libraries(fuzz_program PRIVATE library)

# Their loops over elements would take most of the time, and tell the fuzzer nothing.
list(FILTER calls INCLUDE REGEX "/(chance|samples|tensors)\\.c$")
set_source_files_properties(${calls} PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
