# What the library and the file formats both use.
add_library(strop_text STATIC runtime/text_file.cpp)
target_include_directories(strop_text PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(strop_text PUBLIC strop_fmt)

add_library(strop SHARED
  problem/conv.cpp
  problem/gemm.cpp
  problem/layout.cpp
  problem/problem.cpp
  problem/tensor.cpp
  runtime/buffer.cpp
  runtime/family.cpp
  runtime/plugin.cpp
  runtime/processor.cpp
  runtime/settings.cpp
  tune/database.cpp
  tune/guarded_array.cpp
  tune/kernel_evaluator.cpp
  tune/rule.cpp
  tune/search.cpp
  tune/sqlite.cpp
  tune/timing.cpp
  tune/tuner.cpp
  tune/workbench.cpp
  dispatch/arguments.cpp
  dispatch/context.cpp
  dispatch/device.cpp
  dispatch/dispatcher.cpp
  dispatch/kernel_set.cpp
  dispatch/plan.cpp
  dispatch/plan_cache.cpp
  dispatch/registry.cpp
  dispatch/selector.cpp)
add_library(strop::strop ALIAS strop)
target_include_directories(strop PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE ${STROP_XXHASH_INCLUDE})
target_compile_features(strop PUBLIC cxx_std_20)
target_link_libraries(strop PRIVATE strop_text strop_cpu nlohmann_json::nlohmann_json ${STROP_SQLITE} Threads::Threads)
target_link_options(strop PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(strop PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_property(SOURCE dispatch/context.cpp PROPERTY COMPILE_DEFINITIONS STROP_VERSION="${PROJECT_VERSION}")

add_library(strop_formats STATIC formats/cells.cpp formats/npy.cpp formats/row.cpp formats/workload.cpp)
target_link_libraries(strop_formats PUBLIC strop strop_text)
