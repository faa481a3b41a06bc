# Installs the C library for hosts without Python.
include(GNUInstallDirs)
set_target_properties(twinops PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
install(TARGETS twinops)
install(FILES csrc/include/twinops.h TYPE INCLUDE)
