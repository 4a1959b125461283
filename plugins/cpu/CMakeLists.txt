set(computing copy.cpp long_sums.cpp machine.cpp nest.cpp output.cpp patch.cpp pool.cpp threads.cpp simd/simd.cpp
  families/channelwise.cpp families/depthwise_gradient.cpp families/packed_gemm.cpp families/pointwise.cpp
  families/skinny_gemm.cpp merge/family.cpp merge/vector.cpp)
add_library(strop_cpu STATIC ${computing} merge_reference.cpp
  platform.cpp plugin.cpp pointwise_reference.cpp reference.cpp sweep.cpp user_source.cpp)
target_link_libraries(strop_cpu PRIVATE strop_plugin_common hwy::hwy Threads::Threads)
set_source_files_properties(merge/vector.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(busy)
  set_source_files_properties(reference.cpp PROPERTIES COMPILE_OPTIONS ${busy})
endif()
# The compiler's own vectorising would only pack the kernels' counters into vector registers.
set_source_files_properties(simd/simd.cpp PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
if(STROP_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # The same checks as calls, which saves a third of the time that these unrolled loops take to compile.
  set_property(SOURCE simd/simd.cpp APPEND PROPERTY COMPILE_OPTIONS --param=asan-instrumentation-with-call-threshold=0)
endif()

file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.hpp)
strop_source_digest(plugin.cpp ${computing} ${headers} ../common/contraction.cpp ../../include/strop/plugin/element.hpp
  ../../include/strop/plugin/order.hpp)
