add_library(strop_merge_samples STATIC sample.cpp)
target_link_libraries(strop_merge_samples PUBLIC strop_test_support)

strop_add_test(test_merge SOURCES commands_test.cpp kernels_test.cpp problem_test.cpp LIBRARIES strop_merge_samples)
target_compile_definitions(test_merge PRIVATE STROP_COMPILER="${CMAKE_CXX_COMPILER}")
add_dependencies(test_merge strop_cli)
