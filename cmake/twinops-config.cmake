# Defines twinops::twinops, the shared library, and twinops::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/twinops-targets.cmake)
