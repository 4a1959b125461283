add_library(strop_plugin_common STATIC common/contraction.cpp common/user_kernel.cpp)
target_include_directories(strop_plugin_common PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(strop_plugin_common PUBLIC strop_fmt ${CMAKE_DL_LIBS})

add_subdirectory(cpu)
if(STROP_HAS_CUDA)
  add_subdirectory(cuda)
  # Each family is a unit of its own. clang-tidy could not read GCC's precompiled header in the build that it checks.
  if(STROP_SANITIZE)
    target_precompile_headers(strop_cuda PRIVATE <fmt/format.h> gpu/runtime/family.hpp)
  endif()
endif()
add_subdirectory(vendor)
