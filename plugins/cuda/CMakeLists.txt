# Tests and benchmarks that call the driver themselves use this too.
add_library(strop_cuda_driver STATIC driver.cpp)
target_include_directories(strop_cuda_driver SYSTEM PUBLIC ${STROP_CUDA_INCLUDE})
target_link_libraries(strop_cuda_driver PUBLIC strop_plugin_common)

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ../*.cuh ../gpu/*spec.hpp ../gpu/device/*.hpp *spec.hpp)
list(APPEND kernels
  ${PROJECT_SOURCE_DIR}/include/strop/types.hpp
  ${PROJECT_SOURCE_DIR}/include/strop/plugin/order.hpp
  ${PROJECT_SOURCE_DIR}/include/strop/plugin/tolerance.hpp
  ${PROJECT_SOURCE_DIR}/plugins/common/arithmetic.hpp)
add_custom_command(OUTPUT embedded.cpp DEPENDS ${kernels} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=embedded.cpp -DHEADER=gpu/runtime/sources.hpp -DNAMESPACE=strop::cuda "-DFILES=${kernels}"
          "-DROOTS=${PROJECT_SOURCE_DIR}/include;${PROJECT_SOURCE_DIR}/plugins" -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)

file(GLOB_RECURSE families CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ../gpu/*.cpp hopper/*.cpp sm90_gemm/*.cpp)
strop_add_plugin(cuda
  nvrtc.cpp
  platform.cpp
  plugin.cpp
  targets.cpp
  user_compiler.cpp
  user_source.cpp
  visit.cpp
  ${families}
  ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
target_include_directories(strop_cuda SYSTEM PRIVATE ${STROP_XXHASH_INCLUDE})
target_link_libraries(strop_cuda PRIVATE strop_cuda_driver Threads::Threads)
strop_source_digest(../gpu/runtime/family.cpp ${families})
