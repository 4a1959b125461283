# Each example checks its own result, and is a test.
function(strop_add_example name)
  add_executable(example_${name} ${name}.cpp)
  target_link_libraries(example_${name} PRIVATE strop::strop)
  add_dependencies(example_${name} strop_plugins)
  add_test(NAME example_${name} COMMAND example_${name})
  set_tests_properties(example_${name} PROPERTIES ENVIRONMENT STROP_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
endfunction()

foreach(name IN ITEMS bottleneck conv first_graph kernel_set profile)
  strop_add_example(${name})
endforeach()
add_subdirectory(search)

# It needs a model, so Python's tests run it.
add_executable(example_classify classify.cpp)
target_link_libraries(example_classify PRIVATE strop::strop)
