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
  set_target_properties(strop_${name} PROPERTIES
    OUTPUT_NAME ${name} PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/strop)
  add_dependencies(strop_plugins strop_${name})
  install(TARGETS strop_${name} DESTINATION ${CMAKE_INSTALL_LIBDIR}/strop)
endfunction()

# Defines STROP_SOURCE_DIGEST in `source`, from the files that follow and the compiler. Stored measurements carry it,
# so that they stop counting when the code that was measured changes.
function(strop_source_digest source)
  set(text "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
  foreach(file IN LISTS ARGN)
    file(SHA1 ${CMAKE_CURRENT_SOURCE_DIR}/${file} hash)
    string(APPEND text ${hash})
  endforeach()
  string(SHA1 digest "${text}")
  string(SUBSTRING ${digest} 0 16 digest)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set_property(SOURCE ${source} APPEND PROPERTY COMPILE_DEFINITIONS STROP_SOURCE_DIGEST="${digest}")
endfunction()
