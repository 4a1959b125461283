# scripts/setup.sh installs all of these but CUDA.
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(hwy REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Boost 1.75 REQUIRED CONFIG) # For PFR alone.
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_library(STROP_SQLITECPP SQLiteCpp REQUIRED)
find_library(STROP_YAML NAMES libyaml.a yaml REQUIRED)
find_path(STROP_PROTOZERO_INCLUDE protozero/pbf_reader.hpp REQUIRED) # Headers alone, so it meets no other protobuf.
find_path(STROP_XXHASH_INCLUDE xxhash.h REQUIRED)

if(fmt_VERSION VERSION_GREATER_EQUAL 9 AND fmt_VERSION VERSION_LESS 11)
  add_library(strop_fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt.cpp)
  target_include_directories(strop_fmt SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
else()
  add_library(strop_fmt INTERFACE)
  target_link_libraries(strop_fmt INTERFACE fmt::fmt-header-only)
endif()

# Sets `result` to a library's archive and the libraries that follow, if that is position-independent and needs no
# others; else to the shared library. The `call` of a function in `header` tests it.
include(CheckCSourceCompiles)
function(strop_prefer_archive result name header call)
  find_library(${result}_ARCHIVE lib${name}.a)
  if(${result}_ARCHIVE)
    set(CMAKE_REQUIRED_LINK_OPTIONS -shared -Wl,--no-undefined -Wl,--exclude-libs,ALL -Wl,-z,text)
    set(CMAKE_REQUIRED_LIBRARIES ${${result}_ARCHIVE} ${ARGN})
    check_c_source_compiles("#include <${header}>
int main(void) { return ${call} != 0; }" ${result}_LINKS)
  endif()
  if(${result}_LINKS)
    set(${result} ${${result}_ARCHIVE} ${ARGN} PARENT_SCOPE)
  else()
    find_library(${result}_SHARED ${name} REQUIRED)
    set(${result} ${${result}_SHARED} PARENT_SCOPE)
  endif()
endfunction()
strop_prefer_archive(STROP_SQLITE sqlite3 sqlite3.h "sqlite3_open(0, 0)" Threads::Threads m ${CMAKE_DL_LIBS})
strop_prefer_archive(STROP_MAGIC magic magic.h "magic_buffer(0, 0, 0)" ZLIB::ZLIB lzma bz2)

# Only CUDA's headers are needed to build: every one of its libraries is opened at run time.
if(STROP_CUDA)
  find_path(STROP_CUDA_INCLUDE nvrtc.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include NO_CMAKE_SYSTEM_PATH)
  find_path(STROP_CUDA_INCLUDE nvrtc.h)
  find_path(STROP_CUBLAS_INCLUDE cublasLt.h HINTS ${STROP_CUDA_INCLUDE})
  find_path(STROP_CUDNN_INCLUDE cudnn_graph.h HINTS ${STROP_CUDA_INCLUDE})
endif()
set(STROP_HAS_CUDA OFF)
if(STROP_CUDA AND STROP_CUDA_INCLUDE)
  file(STRINGS ${STROP_CUDA_INCLUDE}/cuda.h cuda_version REGEX "^#define CUDA_VERSION ")
  string(REGEX MATCH "[0-9]+" cuda_version "${cuda_version}")
  if(cuda_version GREATER_EQUAL 12000)
    set(STROP_HAS_CUDA ON)
  endif()
endif()
if(NOT STROP_HAS_CUDA)
  message(STATUS "Building without the CUDA plug-ins, which need the headers of CUDA 12 or later")
endif()

# oneDNN too is opened at run time. The copy that scripts/setup.sh may install needs the newer C++ library that comes
# with it, so the build tree's programs look there first; installed ones do not.
set(onednn ${PROJECT_SOURCE_DIR}/.deps/onednn)
find_path(STROP_ONEDNN_INCLUDE oneapi/dnnl/dnnl_common.h HINTS ${onednn}/include) # Version 3 brought this header.
set(STROP_HAS_ONEDNN OFF)
if(STROP_ONEDNN AND STROP_ONEDNN_INCLUDE)
  set(STROP_HAS_ONEDNN ON)
  if(STROP_ONEDNN_INCLUDE STREQUAL ${onednn}/include)
    list(APPEND CMAKE_BUILD_RPATH ${onednn}/lib)
  endif()
endif()

# The same goes for the copy of HIP that the tests install, but its other libraries are for its plug-in alone.
set(STROP_OWN_HIP ${PROJECT_SOURCE_DIR}/.deps/hip)
list(APPEND CMAKE_BUILD_RPATH ${STROP_OWN_HIP}/c++)
