# A file's place and name say how it is compiled:
#   common_sources  once
#   isa_sources     those in a folder named cpu/, once for each instruction set
#   real_sources    those of them named *_real.c, once more for each of float32 and float64
get_filename_component(csrc ${CMAKE_CURRENT_LIST_DIR}/../csrc ABSOLUTE)
file(GLOB op_sources CONFIGURE_DEPENDS ${csrc}/ops/*/*.c)
file(GLOB common_sources CONFIGURE_DEPENDS ${csrc}/base/*.c ${csrc}/runtime/*.c ${csrc}/math/*.c ${csrc}/call/*.c
  ${csrc}/program/*.c)
list(APPEND common_sources ${op_sources} ${PROJECT_BINARY_DIR}/operators.c)
file(GLOB isa_sources CONFIGURE_DEPENDS ${csrc}/cpu/*.c ${csrc}/ops/*/cpu/*.c ${csrc}/program/cpu/*.c)
set(real_sources ${isa_sources})
list(FILTER isa_sources EXCLUDE REGEX "_real\\.c$")
list(FILTER real_sources INCLUDE REGEX "_real\\.c$")

set(generator ${CMAKE_CURRENT_LIST_DIR}/generate_operators.cmake)
add_custom_command(
  OUTPUT ${PROJECT_BINARY_DIR}/operators.c
  COMMAND ${CMAKE_COMMAND} -Doutput=${PROJECT_BINARY_DIR}/operators.c -Dheader=${csrc}/include/twinops.h
    "-Dsources=${op_sources}" -P ${generator}
  DEPENDS ${generator} ${csrc}/include/twinops.h ${op_sources}
  VERBATIM)
# Targets that share a generated file must wait for one that makes it, or they race to write it.
add_custom_target(operator_table DEPENDS ${PROJECT_BINARY_DIR}/operators.c)
