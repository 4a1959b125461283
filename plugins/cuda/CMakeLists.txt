# Tests and benchmarks that call the driver themselves use this too.
add_library(strop_cuda_driver STATIC driver.cpp)
target_include_directories(strop_cuda_driver SYSTEM PUBLIC ${STROP_CUDA_INCLUDE})
target_link_libraries(strop_cuda_driver PUBLIC strop_plugin_common)

file(GLOB sm90_gemm CONFIGURE_DEPENDS sm90_gemm/*.cpp)
strop_add_plugin(cuda bundle.cpp hopper/tensor_map.cpp nvrtc.cpp platform.cpp plugin.cpp targets.cpp
  sm90_attention/family.cpp sm90_stream/family.cpp vendor.cpp visit.cpp ${sm90_gemm})
target_link_libraries(strop_cuda PRIVATE strop_cuda_driver)
strop_add_gpu_code(strop_cuda)
