# A plug-in as a project of its own, built against an installed Strop:
#
#   cmake -S examples/plugin -B plugin-build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build plugin-build
#   STROP_PLUGIN_PATH=$PWD/plugin-build strop tune gemm m=4 n=4 k=4 batch=4096 --device cpu --all
cmake_minimum_required(VERSION 3.25)
project(tiny_gemm LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
find_package(strop 0.1 REQUIRED)

add_library(tiny_gemm MODULE tiny_gemm.cpp)
target_link_libraries(tiny_gemm PRIVATE strop::plugin)
set_target_properties(tiny_gemm PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden)
