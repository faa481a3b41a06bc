# libtwinops. cmake/sources.cmake says which files are compiled once, and which many times.
find_package(Threads REQUIRED)
include(cmake/sources.cmake)

add_library(twinops_internal INTERFACE)
target_include_directories(twinops_internal INTERFACE csrc csrc/include)
target_compile_definitions(twinops_internal INTERFACE _GNU_SOURCE)
# Results must not depend on what a compiler chooses to fuse. Dropping errno and floating-point
# traps changes no value, and lets loops with square roots and comparisons vectorise.
target_compile_options(twinops_internal INTERFACE
  -ffp-contract=off -fno-math-errno -fno-trapping-math -fno-strict-aliasing -fopenmp-simd
  -fno-semantic-interposition $<$<C_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)

macro(add_kernels target sources)
  add_library(${target} OBJECT ${${sources}})
  target_link_libraries(${target} PRIVATE twinops_internal)
  target_compile_options(${target} PRIVATE ${ARGN})
  list(APPEND kernel_objects $<TARGET_OBJECTS:${target}>)
endmacro()

# The baseline and float64 kernels are seldom the ones that run, and -O2 makes them a fifth smaller.
set(smaller $<$<CONFIG:Release>:-O2>)

macro(add_isa name)
  add_kernels(twinops_${name} isa_sources -DTWI_ISA_SUFFIX=${name} ${ARGN})
  add_kernels(twinops_${name}_f32 real_sources -DTWI_ISA_SUFFIX=${name} -DREAL_BITS=32 ${ARGN})
  add_kernels(twinops_${name}_f64 real_sources -DTWI_ISA_SUFFIX=${name} -DREAL_BITS=64 ${ARGN} ${smaller})
endmacro()

add_isa(baseline ${smaller})
target_compile_options(twinops_baseline_f64 PRIVATE $<$<CONFIG:Release>:-Os>)  # the rarest of all
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_isa(neon -DTWI_USE_INTRINSICS)
else()
  # GCC's generic tuning splits unaligned 32-byte accesses, which no AVX2 processor gains from.
  set(avx2_flags -mavx2 -mfma -mf16c -mtune=skylake -DTWI_USE_INTRINSICS)
  add_isa(avx2 ${avx2_flags})
  if(TWINOPS_PORTABLE_AVX512)
    add_isa(avx512 ${avx2_flags} -DTWI_PORTABLE_64_BYTES -Wno-psabi)
    target_compile_definitions(twinops_internal INTERFACE TWI_PORTABLE_AVX512)
  else()
    add_isa(avx512 ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
  endif()
endif()

# Each compiles the common sources for itself: the shared library's objects hold link-time code,
# which would tie a host that links statically to our compiler's version.
add_library(twinops SHARED ${common_sources} ${kernel_objects})
add_library(twinops_static STATIC EXCLUDE_FROM_ALL ${common_sources} ${kernel_objects})
set_target_properties(twinops_static PROPERTIES OUTPUT_NAME twinops EXPORT_NAME static)
foreach(target twinops twinops_static)
  add_dependencies(${target} operator_table)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc/include>)
  target_link_libraries(${target} PRIVATE
    $<BUILD_INTERFACE:twinops_internal> Threads::Threads m ${CMAKE_DL_LIBS})
  # Vectorising these short loops and struct copies only adds stalls.
  target_compile_options(${target} PRIVATE -fno-tree-vectorize)
endforeach()

if(NOT APPLE)
  file(CONFIGURE OUTPUT exports.map CONTENT "{ global: tw_*; local: *; };\n")
  target_link_options(twinops PRIVATE
    LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map LINKER:-Bsymbolic-functions)
endif()

# A call passes through several small files, and inlining across them shortens it.
# The kernels gain nothing, and must not share inlined code between instruction sets.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND NOT TWINOPS_SANITIZE)
  target_compile_options(twinops PRIVATE -flto)
  target_link_options(twinops PRIVATE -flto=auto)
endif()
