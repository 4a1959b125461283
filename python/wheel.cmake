# A wheel is the installed tree inside the package: strop/bin, strop/lib and strop/lib/strop.
install(TARGETS strop_python DESTINATION .)
install(FILES ${package}/_core.pyi DESTINATION .)

# It cannot hold links, so each library has one name.
set_property(TARGET strop PROPERTY VERSION)
set_property(TARGET strop PROPERTY SOVERSION)

# Distributions ship Highway only as a shared library, so it comes along.
set_target_properties(strop PROPERTIES INSTALL_RPATH $ORIGIN)
get_target_property(highway_type hwy::hwy TYPE)
if(highway_type STREQUAL SHARED_LIBRARY)
  install(FILES $<TARGET_FILE:hwy::hwy> DESTINATION lib RENAME $<TARGET_SONAME_FILE_NAME:hwy::hwy>)
endif()

# The notices of the libraries that are compiled in or come along.
foreach(library IN ITEMS cli11 eigen3 fmt hwy magic protozero sqlite3 sqlitecpp xxhash yaml)
  install(FILES /usr/share/doc/lib${library}-dev/copyright DESTINATION notices RENAME ${library} OPTIONAL)
endforeach()
install(FILES /usr/share/doc/nlohmann-json3-dev/copyright DESTINATION notices RENAME nlohmann-json OPTIONAL)

# The plug-ins look for NVIDIA's libraries in its wheels too: CUDA 13 has one folder for all, and 12 has one for each.
set(nvidia_folders cu13 cuda_nvrtc cublas cudnn)
list(TRANSFORM nvidia_folders REPLACE ".+" "$ORIGIN/../../../nvidia/\\0/lib")
foreach(plugin IN ITEMS strop_cuda strop_cublas strop_cudnn)
  if(TARGET ${plugin})
    set_target_properties(${plugin} PROPERTIES INSTALL_RPATH "${nvidia_folders}")
  endif()
endforeach()
# And for AMD's in PyTorch's wheel for ROCm, which has them or depends on a wheel that does.
set_target_properties(strop_hip PROPERTIES INSTALL_RPATH "$ORIGIN/../../../torch/lib;$ORIGIN/../../../_rocm_sdk_core/lib")

if(TARGET strop_cuda)
  target_sources(strop_cuda PRIVATE ${CMAKE_CURRENT_LIST_DIR}/wheel_nvrtc.cpp)
endif()
