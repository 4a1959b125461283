strop_add_plugin(hip api.cpp hiprtc.cpp matrix_attention/family.cpp matrix_gemm/family.cpp platform.cpp plugin.cpp
  targets.cpp vendor.cpp)
set_target_properties(strop_hip PROPERTIES STROP_UNITY_GROUP hip)
set_property(TARGET strop_hip APPEND PROPERTY BUILD_RPATH ${STROP_OWN_HIP}/lib)
strop_add_gpu_code(strop_hip)
