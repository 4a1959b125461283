# Plug-ins for tests, in a folder where nothing looks for them unasked.
add_custom_target(strop_test_plugins)
function(strop_add_test_plugin name)
  add_library(test_plugin_${name} MODULE ${ARGN})
  target_include_directories(test_plugin_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  set_target_properties(test_plugin_${name} PROPERTIES
    OUTPUT_NAME ${name} PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/toys)
  add_dependencies(strop_test_plugins test_plugin_${name})
endfunction()

add_library(strop_naive STATIC naive.cpp)
target_include_directories(strop_naive PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(strop_naive PUBLIC strop_plugin_common)
# Its loops are most of the time of the tests that use these plug-ins.
target_compile_options(strop_naive PRIVATE -O2)
foreach(name IN ITEMS faulty sleepers toys)
  strop_add_test_plugin(${name} ${name}.cpp)
  target_link_libraries(test_plugin_${name} PRIVATE strop_naive)
  target_compile_options(test_plugin_${name} PRIVATE ${unoptimised})
endforeach()

strop_add_test_plugin(eager eager.c)
foreach(name IN ITEMS wrong_abi missing_symbol fails_to_open no_table short_table hollow_family)
  strop_add_test_plugin(${name} broken.c)
  string(TOUPPER ${name} macro)
  target_compile_definitions(test_plugin_${name} PRIVATE ${macro})
endforeach()
