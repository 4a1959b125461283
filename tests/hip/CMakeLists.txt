file(GLOB layouts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} emulator/layouts/*.txt)
strop_add_emulator(strop_hip_emulator RTC hiprtc SOURCES emulator/compiler.cpp emulator/matrix_core.cpp emulator/runtime.cpp
  EMBEDDED emulator/builtins.cuh emulator/matrix_core.hpp ${layouts})
set_source_files_properties(emulator/matrix_core.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")
add_dependencies(strop_hip_emulator strop_cli)

# A command on an emulated card.
function(strop_add_emulated_test name architecture)
  add_test(NAME Amd.${name}/${architecture} COMMAND ${ARGN})
  set(emulator $<TARGET_FILE:strop_hip_emulator>)
  set(environment STROP_EMULATED_GPU=${architecture} STROP_HIP_RUNTIME=${emulator} STROP_HIPRTC=${emulator}
    STROP_TEST_GPU=hip:0 STROP_TEST_EFFORT=low STROP_TEST_REQUIRE_GPU=1
    STROP_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache STROP_DB=${CMAKE_CURRENT_BINARY_DIR}/unused.db)
  set_tests_properties(Amd.${name}/${architecture} PROPERTIES
    ENVIRONMENT "${environment}" LABELS emulated TIMEOUT 900 COST 100 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

# The portable families run under the sanitizers for NVIDIA, and AMD's compilers are not instrumented.
if(STROP_SANITIZE)
  strop_add_emulated_test(MatrixGemm gfx942 strop_cli check --device hip --kernel hip_matrix_gemm)
  strop_add_emulated_test(MatrixAttention gfx1100 strop_cli check --device hip --kernel hip_matrix_attention)
  return()
endif()

# All the conformance cases, with waves of 64 and of 32; and the matrix instructions of the other generations.
foreach(architecture IN ITEMS gfx942 gfx1100)
  strop_add_emulated_test(Kernels ${architecture} test_kernels --gtest_filter=*/hip:-*Slow*)
  strop_add_emulated_test(Merges ${architecture} test_merge --gtest_filter=Merges.*/hip)
endforeach()
strop_add_emulated_test(Graphs gfx942 test_graph --gtest_filter=*/hip)
foreach(architecture IN ITEMS gfx90a gfx950 gfx1201)
  strop_add_emulated_test(MatrixGemm ${architecture} strop_cli check --device hip --kernel hip_matrix_gemm)
  strop_add_emulated_test(MatrixAttention ${architecture} strop_cli check --device hip --kernel hip_matrix_attention)
endforeach()

add_library(strop_clang_rtc SHARED clang_rtc.cpp ../emulator/rtc.cpp)
target_include_directories(strop_clang_rtc PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(strop_clang_rtc PRIVATE strop_plugin_common)
target_compile_definitions(strop_clang_rtc PRIVATE STROP_RTC=hiprtc STROP_OWN_HIP="${STROP_OWN_HIP}")

strop_add_test(test_hip SOURCES rocm_test.cpp untried_test.cpp)
add_dependencies(test_hip strop_clang_rtc strop_hip_emulator)
add_test(NAME Amd.Clang/gfx950 COMMAND test_hip --gtest_filter=EachTarget.*/gfx950)
set_tests_properties(Amd.Clang/gfx950 PROPERTIES ENVIRONMENT STROP_HIPRTC=$<TARGET_FILE:strop_clang_rtc> COST 50 TIMEOUT 900
  SKIP_REGULAR_EXPRESSION "needs hipRTC")
