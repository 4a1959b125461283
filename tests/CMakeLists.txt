find_package(GTest REQUIRED)
include(GoogleTest)

# For code whose build takes longer than its run. UndefinedBehaviorSanitizer would add half to the time.
set(unoptimised -O0 $<$<BOOL:${STROP_SANITIZE}>:-fno-sanitize=undefined>)

add_library(strop_test_support STATIC support/command.cpp support/environment.cpp support/main.cpp support/sandbox.cpp)
target_include_directories(strop_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(strop_test_support PUBLIC strop_formats GTest::gmock nlohmann_json::nlohmann_json)
set_property(SOURCE support/environment.cpp PROPERTY COMPILE_DEFINITIONS STROP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# A GoogleTest executable in bin/, each of whose tests is one of ctest's. Suites with Slow in their name get the label
# `slow`. The sources are not optimised, which halves their build time: put long loops in one of the LIBRARIES.
function(strop_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES;LABELS")
  add_executable(${name} ${test_SOURCES})
  target_link_libraries(${name} PRIVATE ${test_LIBRARIES} strop_test_support)
  target_compile_options(${name} PRIVATE ${unoptimised})
  add_dependencies(${name} strop_plugins)
  # Test discovery cannot pass a list on, and `ctest -L` matches any part of a label.
  string(JOIN "," labels ${name} ${test_LABELS})
  set(common DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  gtest_discover_tests(${name} ${common} TEST_FILTER "-*Slow*.*" PROPERTIES LABELS ${labels} TIMEOUT 900)
  gtest_discover_tests(${name} ${common} TEST_FILTER "*Slow*.*" PROPERTIES LABELS ${labels},slow RUN_SERIAL ON)
endfunction()

add_subdirectory(emulator)
add_subdirectory(fuzz)
add_subdirectory(graph)
add_subdirectory(install)
add_subdirectory(kernels)
add_subdirectory(merge)
add_subdirectory(plugins/toys)

strop_add_test(test_core SOURCES
  cli/commands_test.cpp
  cli/files_test.cpp
  cli/graph_test.cpp
  cli/report_test.cpp
  dispatch/context_test.cpp
  dispatch/declarations_test.cpp
  dispatch/measured_choice_test.cpp
  dispatch/plan_test.cpp
  dispatch/recorder_test.cpp
  dispatch/registry_test.cpp
  dispatch/selection_test.cpp
  dispatch/verify_test.cpp
  docs/layers_test.cpp
  docs/samples_test.cpp
  formats/json_workload_test.cpp
  formats/logs_test.cpp
  formats/npy_test.cpp
  formats/workload_test.cpp
  plugins/cpu/cpu_test.cpp
  problem/problem_test.cpp)
target_compile_definitions(test_core PRIVATE STROP_COMPILER="${CMAKE_CXX_COMPILER}")
# GoogleTest's headers and templates cost each unit more than a small folder's tests do.
set_target_properties(test_core PROPERTIES STROP_UNITY_GROUP core)
add_dependencies(test_core strop_cli strop_test_plugins test_kernels)

add_subdirectory(cuda)
add_subdirectory(hip)
add_subdirectory(tune)
