# What the library and the file formats both use.
set(text
  formats/cells.cpp formats/npy.cpp runtime/held_signals.cpp runtime/json.cpp runtime/output_file.cpp
  runtime/text_file.cpp search/expression.cpp search/syntax.cpp)
add_library(strop_text STATIC ${text})
target_include_directories(strop_text PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(strop_text PUBLIC strop_fmt nlohmann_json::nlohmann_json PRIVATE ${STROP_MAGIC})

file(GLOB_RECURSE layers CONFIGURE_DEPENDS
  check/*.cpp dispatch/*.cpp formats/onnx/*.cpp graph/*.cpp operations/*.cpp problem/*.cpp runtime/*.cpp search/*.cpp
  store/*.cpp tune/*.cpp)
list(TRANSFORM text PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
list(REMOVE_ITEM layers ${text} ${CMAKE_CURRENT_SOURCE_DIR}/tune/worker/main.cpp)
add_library(strop SHARED ${layers} formats/graph.cpp formats/graph_plan.cpp formats/mapped_file.cpp formats/model.cpp
  formats/safetensors.cpp formats/spec.cpp)
add_library(strop::strop ALIAS strop)
target_include_directories(strop PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  PRIVATE ${STROP_PROTOZERO_INCLUDE} ${STROP_XXHASH_INCLUDE})
target_compile_features(strop PUBLIC cxx_std_20)
target_link_libraries(strop PRIVATE strop_text strop_cpu Boost::headers Eigen3::Eigen nlohmann_json::nlohmann_json
  ${STROP_SQLITECPP} ${STROP_SQLITE} Threads::Threads)
target_link_options(strop PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(strop PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_property(SOURCE dispatch/context.cpp PROPERTY COMPILE_DEFINITIONS STROP_VERSION="${PROJECT_VERSION}")
set_property(SOURCE search/gaussian_process.cpp PROPERTY COMPILE_OPTIONS $<IF:$<CONFIG:Release>,-O3,${busy}>)

# The process in which isolated tuning runs. The library looks for it beside its plug-ins.
add_executable(strop_worker tune/worker/main.cpp)
target_link_libraries(strop_worker PRIVATE strop)
add_dependencies(strop_plugins strop_worker)
set_target_properties(strop_worker PROPERTIES
  OUTPUT_NAME strop-worker RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/strop)

set(report ${CMAKE_CURRENT_SOURCE_DIR}/formats/report)
file(GLOB page CONFIGURE_DEPENDS ${report}/*.html ${report}/*.css ${report}/*.js)
add_custom_command(OUTPUT report_sources.cpp DEPENDS ${page} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=report_sources.cpp -DHEADER=formats/report/sources.hpp -DNAMESPACE=strop::formats
          "-DFILES=${page}" -DROOTS=${report} -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
add_library(strop_report_sources STATIC ${CMAKE_CURRENT_BINARY_DIR}/report_sources.cpp)
target_include_directories(strop_report_sources PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})

add_library(strop_formats STATIC
  formats/attention_row.cpp formats/benchmark.cpp formats/gemm_row.cpp formats/problem_json.cpp formats/report.cpp
  formats/bucket.cpp formats/defaults.cpp formats/edge_cases.cpp formats/header.cpp formats/history.cpp
  formats/packed_file.cpp formats/recording.cpp
  formats/row.cpp formats/row_of.cpp formats/schema_row.cpp formats/shared_columns.cpp formats/workload.cpp
  formats/workload/blas.cpp formats/workload/row_sink.cpp formats/workload/json.cpp formats/workload/log.cpp
  formats/workload/miopen.cpp formats/workload/shell.cpp formats/workload/spelling.cpp formats/workload/table.cpp
  formats/workload/profile.cpp formats/workload/trace.cpp formats/workload/traced_call.cpp
  formats/workload/tunable_op.cpp formats/workload/words.cpp)
target_link_libraries(strop_formats PUBLIC strop_text strop PRIVATE strop_report_sources ZLIB::ZLIB ${STROP_YAML})
