if(NOT STROP_HAS_CUDA)
  return()
endif()

strop_add_emulator(strop_emulator RTC nvrtc SOURCES emulator/compiler.cpp emulator/driver.cpp emulator/tensor_core.cpp
  EMBEDDED emulator/instructions.cuh emulator/tensor_core.hpp)
target_include_directories(strop_emulator SYSTEM PRIVATE ${STROP_CUDA_INCLUDE})
set_source_files_properties(emulator/driver.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(emulator/tensor_core.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)

strop_add_test(test_cuda SOURCES compile_test.cpp disk_cache_test.cpp stream_test.cpp tile_layer_test.cpp versions_test.cpp LIBRARIES strop_cuda_driver)
add_dependencies(test_cuda strop_cli strop_emulator)

# The tests for "cuda:0" again, on the emulator. There they must not skip.
set(emulated
  STROP_CUDA_DRIVER=$<TARGET_FILE:strop_emulator> STROP_NVRTC=$<TARGET_FILE:strop_emulator>
  STROP_CUDNN=absent STROP_CUBLASLT=absent STROP_TEST_EFFORT=low STROP_TEST_REQUIRE_GPU=1)
add_test(NAME Emulated.Problems COMMAND test_kernels --gtest_filter=Problems.*/cuda)
add_test(NAME Emulated.Directions COMMAND test_kernels --gtest_filter=Direct*/cuda)
add_test(NAME Emulated.Families COMMAND test_kernels --gtest_filter=Banded.*:Channelwise.*:Skinny.*:Streaming.*)
add_test(NAME Emulated.Layouts COMMAND test_kernels --gtest_filter=Layouts.*-*Depthwise*)
add_test(NAME Emulated.DepthwiseLayouts COMMAND test_kernels --gtest_filter=Layouts.Depthwise*)
add_test(NAME Emulated.Values COMMAND test_kernels --gtest_filter=Values.*/cuda)
add_test(NAME Emulated.Nonfinite COMMAND test_kernels --gtest_filter=Nonfinite.*/cuda)
add_test(NAME Emulated.Programs COMMAND test_kernels --gtest_filter=Programs.Random*/cuda:Programs.ThatStandAlone*/cuda)
add_test(NAME Emulated.Layers COMMAND test_kernels --gtest_filter=Norms.*/cuda:Reductions.*/cuda:Resampling.*/cuda)
add_test(NAME Emulated.Indexing COMMAND test_kernels --gtest_filter=Indexing.M*/cuda:Indexing.Programs*/cuda:Fusions.*Reference/cuda:Fusions.*Given/cuda)
add_test(NAME Emulated.Attention COMMAND test_kernels --gtest_filter=Attentions.*/cuda)
add_test(NAME Emulated.Scaled COMMAND test_kernels --gtest_filter=ScaledProducts.*/cuda:-*SeveralTiles*)
add_test(NAME Emulated.Streams COMMAND test_cuda --gtest_filter=Streams.*)
add_test(NAME Emulated.Lookahead COMMAND test_core --gtest_filter=CommandsOn.TuneCompilesAhead*/cuda)
add_test(NAME Emulated.Graphs COMMAND test_graph --gtest_filter=*/cuda)
add_test(NAME Emulated.Merges COMMAND test_merge --gtest_filter=Merges.*/cuda)
set_tests_properties(
  Emulated.Attention Emulated.Directions Emulated.Families Emulated.Graphs Emulated.Merges Emulated.Problems Emulated.Values Emulated.Streams
  Emulated.Indexing Emulated.DepthwiseLayouts Emulated.Layers Emulated.Layouts Emulated.Lookahead Emulated.Nonfinite Emulated.Programs Emulated.Scaled PROPERTIES
  ENVIRONMENT "${emulated}" LABELS emulated TIMEOUT 900 COST 100 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
# All families share the conversion, so one that takes each layer is enough.
set_property(TEST Emulated.Layouts APPEND PROPERTY ENVIRONMENT STROP_TEST_FAMILY=cuda_mma_gemm)
set_property(TEST Emulated.DepthwiseLayouts APPEND PROPERTY ENVIRONMENT STROP_TEST_FAMILY=cuda_grouped)
