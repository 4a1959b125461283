add_executable(example_search launch.cpp)
target_link_libraries(example_search PRIVATE strop::strop)
add_dependencies(example_search strop_worker)
