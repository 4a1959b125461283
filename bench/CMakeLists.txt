if(STROP_HAS_CUDA)
  add_executable(bench_overhead overhead.cpp)
  target_link_libraries(bench_overhead PRIVATE strop strop_cuda_driver)
endif()
