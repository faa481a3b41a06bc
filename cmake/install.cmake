# Installs the C library for hosts without Python. Nothing in the result names the prefix, so the
# tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set_target_properties(twinops PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
set_target_properties(twinops_static PROPERTIES EXCLUDE_FROM_ALL OFF)
install(TARGETS twinops twinops_static EXPORT targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY csrc/include/ TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/twinops)
install(EXPORT targets NAMESPACE twinops:: FILE twinops-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(twinops-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/twinops-config.cmake ${PROJECT_BINARY_DIR}/twinops-config-version.cmake
  DESTINATION ${package_folder})

file(RELATIVE_PATH include_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/twinops.pc.in twinops.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/twinops.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
