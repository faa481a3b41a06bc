# The two compiled bindings, installed into the package beside one shared copy of the library.
option(TWINOPS_PYBIND11 "Build the pybind11 binding" ON)
option(TWINOPS_CFFI "Build the cffi binding" ON)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)

install(TARGETS twinops LIBRARY DESTINATION lib)
install(DIRECTORY ../include/ DESTINATION include)

function(install_binding target)
  target_link_libraries(${target} PRIVATE twinops)
  if(APPLE)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH "@loader_path/../lib")
  else()
    set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
  endif()
  install(TARGETS ${target} LIBRARY DESTINATION ffi)
endfunction()

if(TWINOPS_CFFI)
  set(header ${PROJECT_SOURCE_DIR}/csrc/include/twinops.h)
  add_custom_command(
    OUTPUT _cffi.c
    COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/emit_cffi.py ${header} _cffi.c
    DEPENDS emit_cffi.py ${header})
  python_add_library(_cffi MODULE WITH_SOABI ${CMAKE_CURRENT_BINARY_DIR}/_cffi.c)
  # The source is cffi's, so its warnings are not ours to mend.
  target_compile_options(_cffi PRIVATE -w -Os)
  # It may call nothing in libc, and auditwheel refuses a module that does not name one.
  target_link_options(_cffi PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--no-as-needed>)
  install_binding(_cffi)
endif()

if(TWINOPS_PYBIND11)
  enable_language(CXX)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
    OUTPUT_VARIABLE pybind11_folder OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(pybind11 CONFIG REQUIRED HINTS ${pybind11_folder})
  pybind11_add_module(_pybind11 NO_EXTRAS
    module.cpp vectorcall.cpp split.cpp ordinary.cpp numbers.cpp array.cpp torch_tensor.cpp
    with_numpy.cpp device_array.cpp result_memory.cpp program.cpp)
  target_include_directories(_pybind11 PRIVATE ${PROJECT_SOURCE_DIR}/csrc)
  target_compile_features(_pybind11 PRIVATE cxx_std_17)
  target_compile_options(_pybind11 PRIVATE -fno-strict-aliasing -fno-plt -fno-tree-vectorize)
  target_link_libraries(_pybind11 PRIVATE Python::NumPy)
  set_source_files_properties(module.cpp PROPERTIES COMPILE_OPTIONS -Os)
  install_binding(_pybind11)
endif()
