# The installed tree can be moved: each of its parts finds the others by a relative path.
include(CMakePackageConfigHelpers)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/strop)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set_target_properties(strop_cli PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
set_target_properties(strop_worker PROPERTIES INSTALL_RPATH $ORIGIN/..)

install(TARGETS strop strop_plugin EXPORT strop INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS strop_cli)
install(TARGETS strop_worker DESTINATION ${CMAKE_INSTALL_LIBDIR}/strop)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/strop TYPE INCLUDE)

install(EXPORT strop NAMESPACE strop:: FILE strop-targets.cmake DESTINATION ${package_directory})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/strop-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/strop-config.cmake ${PROJECT_BINARY_DIR}/strop-config-version.cmake
  DESTINATION ${package_directory})

configure_file(${CMAKE_CURRENT_LIST_DIR}/strop.pc.in ${PROJECT_BINARY_DIR}/strop.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/strop.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
