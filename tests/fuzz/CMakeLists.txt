strop_add_test(test_properties SOURCES property_test.cpp targets.cpp)

# libFuzzer comes with Clang. The parsers are built again here, with coverage and sanitizers.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  return()
endif()

file(GLOB parsers RELATIVE ${PROJECT_SOURCE_DIR}/src
  ${PROJECT_SOURCE_DIR}/src/formats/workload/*.cpp ${PROJECT_SOURCE_DIR}/src/problem/*.cpp
  ${PROJECT_SOURCE_DIR}/src/operations/*.cpp ${PROJECT_SOURCE_DIR}/src/operations/*/*.cpp
  ${PROJECT_SOURCE_DIR}/src/formats/onnx/*.cpp ${PROJECT_SOURCE_DIR}/src/graph/*.cpp
  ${PROJECT_SOURCE_DIR}/src/graph/rewrite/*.cpp)
list(APPEND parsers
  formats/benchmark.cpp formats/report.cpp formats/attention_row.cpp formats/schema_row.cpp formats/shared_columns.cpp
  check/elements.cpp formats/mapped_file.cpp formats/model.cpp formats/safetensors.cpp runtime/digest.cpp
  formats/cells.cpp runtime/json.cpp formats/npy.cpp formats/problem_json.cpp formats/recording.cpp formats/row.cpp
  formats/row_of.cpp formats/spec.cpp formats/workload.cpp formats/packed_file.cpp runtime/text_file.cpp
  search/expression.cpp tune/kernel_spec.cpp search/search.cpp search/space.cpp search/syntax.cpp)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/src/)
add_library(strop_fuzzed STATIC EXCLUDE_FROM_ALL targets.cpp ${parsers})
target_include_directories(strop_fuzzed PUBLIC
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(strop_fuzzed PUBLIC strop_fmt strop_report_sources nlohmann_json::nlohmann_json ZLIB::ZLIB ${STROP_YAML})
target_compile_options(strop_fuzzed PUBLIC -O1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
# Only what no target calls, such as the database, is left unresolved.
target_link_options(strop_fuzzed PUBLIC
  -fsanitize=fuzzer,address,undefined -no-pie LINKER:--unresolved-symbols=ignore-all)

foreach(target IN ITEMS expression recording spec npy model benchmark table words miopen rocblas hipblaslt tunable_op json_workload
    profile trace)
  add_executable(fuzz_${target} EXCLUDE_FROM_ALL entry.cpp)
  target_compile_definitions(fuzz_${target} PRIVATE STROP_FUZZ_TARGET=${target})
  target_link_libraries(fuzz_${target} PRIVATE strop_fuzzed)
endforeach()
