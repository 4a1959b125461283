add_executable(bench_graph graph.cpp)
target_link_libraries(bench_graph PRIVATE strop strop_fmt)

add_executable(bench_merge merge.cpp)
target_link_libraries(bench_merge PRIVATE strop strop_fmt)

add_executable(bench_model model.cpp)
target_link_libraries(bench_model PRIVATE strop strop_fmt)

add_executable(bench_tuner tuner.cpp)
target_link_libraries(bench_tuner PRIVATE strop strop_fmt)

if(STROP_HAS_CUDA)
  add_executable(bench_fit fit.cpp)
  target_link_libraries(bench_fit PRIVATE strop strop_text Eigen3::Eigen ${CMAKE_DL_LIBS})
  target_compile_definitions(bench_fit PRIVATE STROP_CUDA_PLUGIN="$<TARGET_FILE:strop_cuda>")

  add_executable(bench_overhead overhead.cpp)
  target_link_libraries(bench_overhead PRIVATE strop strop_cuda_driver)
endif()
