add_library(strop_cpu STATIC packed_gemm.cpp packing.cpp platform.cpp plugin.cpp reference.cpp simd.cpp threads.cpp
  user_source.cpp pointwise.cpp pointwise_reference.cpp)
target_link_libraries(strop_cpu PRIVATE strop_plugin_common hwy::hwy ${STROP_PTHREADPOOL})
target_compile_options(strop_cpu PRIVATE $<$<CONFIG:Release>:-O3>)
strop_source_digest(plugin.cpp activation.hpp packed_gemm.cpp packing.cpp simd.cpp simd.hpp threads.cpp
  ../common/contraction.cpp ../../include/strop/plugin/element.hpp pointwise.cpp)
set_source_files_properties(simd.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
