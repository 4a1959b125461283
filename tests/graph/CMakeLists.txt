strop_add_test(test_graph SOURCES
  allocations.cpp bench.cpp describe_test.cpp execute_test.cpp files_test.cpp layers_test.cpp model_test.cpp
  pointwise_test.cpp rewrites_test.cpp
  runner_test.cpp views_test.cpp)
add_dependencies(test_graph strop_test_plugins)
if(STROP_SANITIZE OR STROP_SANITIZE_THREADS)
  target_compile_definitions(test_graph PRIVATE STROP_SANITIZED)
endif()
set_source_files_properties(allocations.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
