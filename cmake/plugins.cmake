include(GNUInstallDirs)

add_custom_target(strop_plugins)

# What a plug-in of someone else's builds against: the headers alone.
add_library(strop_plugin INTERFACE)
add_library(strop::plugin ALIAS strop_plugin)
target_include_directories(strop_plugin INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(strop_plugin INTERFACE cxx_std_20)
set_target_properties(strop_plugin PROPERTIES EXPORT_NAME plugin)

# A plug-in, in the folder beside libstrop where it is looked for.
function(strop_add_plugin name)
  add_library(strop_${name} MODULE ${ARGN})
  target_link_libraries(strop_${name} PRIVATE strop_plugin_common)
  target_link_options(strop_${name} PRIVATE LINKER:--exclude-libs,ALL)
  if(NOT STROP_SANITIZE AND NOT STROP_SANITIZE_THREADS) # Their runtimes are the host's.
    target_link_options(strop_${name} PRIVATE LINKER:--no-undefined) # A host may have loaded the library privately.
  endif()
  set_target_properties(strop_${name} PROPERTIES
    OUTPUT_NAME ${name} PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/strop)
  add_dependencies(strop_plugins strop_${name})
  install(TARGETS strop_${name} DESTINATION ${CMAKE_INSTALL_LIBDIR}/strop)
endfunction()

# Defines `host_digest` in a target, for the families that follow. Each is named by its path below plugins/.
function(strop_host_digests target)
  set(plugins ${PROJECT_SOURCE_DIR}/plugins)
  set(script ${PROJECT_SOURCE_DIR}/cmake/host_digests.cmake)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${plugins}/*.cpp ${plugins}/*.hpp)
  add_custom_command(OUTPUT host_digests.cpp DEPENDS ${sources} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=new_digests.cpp -DPLUGINS=${plugins} "-DFAMILIES=${ARGN}"
            -DCOMPILER=${CMAKE_CXX_COMPILER_ID}${CMAKE_CXX_COMPILER_VERSION} -P ${script}
    COMMAND ${CMAKE_COMMAND} -E copy_if_different new_digests.cpp host_digests.cpp)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/host_digests.cpp)
endfunction()
