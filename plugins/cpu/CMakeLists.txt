set(families definition families/channelwise families/depthwise_gradient families/packed_gemm families/pointwise
  families/reduce families/resample families/skinny_gemm families/attention families/counting families/moving
  merge_reference reference scaled/decoding scaled/integers scaled/quantise)
list(TRANSFORM families APPEND .cpp OUTPUT_VARIABLE sources)
add_library(strop_cpu STATIC ${sources} merge/family.cpp merge/vector.cpp norm/channels.cpp norm/rows.cpp copy.cpp lines.cpp
  long_sums.cpp machine.cpp nest.cpp output.cpp patch.cpp platform.cpp plugin.cpp pool.cpp scaled/codes.cpp scaled/product.cpp simd/simd.cpp
  strips.cpp strips_with_integers.cpp sweep.cpp threads.cpp user_source.cpp)
target_link_libraries(strop_cpu PRIVATE strop_plugin_common hwy::hwy Threads::Threads)
set_source_files_properties(lines.cpp merge/vector.cpp scaled/codes.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Its plain loops need the vectoriser, and it reads words as their parts.
set_source_files_properties(scaled/codes.cpp PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O3>;-fno-strict-aliasing")
if(busy)
  set_source_files_properties(reference.cpp PROPERTIES COMPILE_OPTIONS ${busy})
endif()
# The compiler's own vectorising would only pack the kernels' counters into vector registers.
set_source_files_properties(simd/simd.cpp PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
if(STROP_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # The same checks as calls, which saves a third of the time that these unrolled loops take to compile.
  set_property(SOURCE simd/simd.cpp APPEND PROPERTY COMPILE_OPTIONS --param=asan-instrumentation-with-call-threshold=0)
endif()

list(TRANSFORM families PREPEND cpu/)
strop_host_digests(strop_cpu ${families} cpu/merge cpu/norm)
