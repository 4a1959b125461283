# A program that gets Strop in one of three ways.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(STROP_DIRECTORY)
  add_subdirectory(${STROP_DIRECTORY} strop)
elseif(STROP_REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(strop GIT_REPOSITORY ${STROP_REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(strop)
else()
  find_package(strop 0.1 REQUIRED)
endif()

add_executable(consumer ../../../examples/first_graph.cpp)
target_link_libraries(consumer PRIVATE strop::strop)

if(NOT TARGET strop::plugin OR TARGET strop_test_support OR CMAKE_CXX_STANDARD OR CMAKE_RUNTIME_OUTPUT_DIRECTORY)
  message(FATAL_ERROR "Strop must give its two targets, and leave its tests and its settings out")
endif()
