# What every vendor's plug-in links. The plug-in defines runtime/vendor.hpp, and calls `strop_add_gpu_code`.
file(GLOB runtime CONFIGURE_DEPENDS conversion/*.cpp runtime/*.cpp shared/*.cpp user/*.cpp)
add_library(strop_gpu_runtime OBJECT ${runtime})
target_include_directories(strop_gpu_runtime SYSTEM PRIVATE ${STROP_XXHASH_INCLUDE})
target_link_libraries(strop_gpu_runtime PUBLIC strop_plugin_common Boost::headers Threads::Threads)

file(GLOB families CONFIGURE_DEPENDS */family.cpp)
list(REMOVE_ITEM families ${runtime})
add_library(strop_gpu_families OBJECT families.cpp mma_families.cpp ${families})
target_link_libraries(strop_gpu_families PUBLIC strop_gpu_runtime)
set_target_properties(strop_gpu_runtime strop_gpu_families PROPERTIES STROP_UNITY_GROUP gpu)

# Gives a vendor's plug-in the portable families, and embeds their device code and that of its own folder.
function(strop_add_gpu_code target)
  set(plugins ${PROJECT_SOURCE_DIR}/plugins)
  set(include ${PROJECT_SOURCE_DIR}/include)
  file(GLOB_RECURSE kernels CONFIGURE_DEPENDS *.cuh *spec.hpp
    ${plugins}/gpu/*.cuh ${plugins}/gpu/*spec.hpp ${plugins}/gpu/device/*.hpp)
  list(APPEND kernels ${plugins}/common/arithmetic.hpp ${plugins}/common/definitions.hpp ${plugins}/common/exact.hpp
    ${plugins}/common/attention_definition.hpp ${plugins}/common/scaled_definitions.hpp
    ${include}/strop/plugin/band.hpp ${include}/strop/plugin/fp8.hpp ${include}/strop/plugin/groups.hpp
    ${include}/strop/types.hpp ${include}/strop/plugin/taps.hpp ${include}/strop/plugin/integers.hpp
    ${include}/strop/plugin/positions.hpp ${include}/strop/plugin/statistics.hpp
    ${include}/strop/plugin/order.hpp ${include}/strop/plugin/program.hpp ${include}/strop/plugin/tolerance.hpp)
  add_custom_command(OUTPUT embedded.cpp DEPENDS ${kernels} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake VERBATIM
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=embedded.cpp -DHEADER=gpu/runtime/sources.hpp -DNAMESPACE=strop::gpu
            "-DFILES=${kernels}" "-DROOTS=${include};${plugins};${CMAKE_CURRENT_SOURCE_DIR}/device"
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
  target_link_libraries(${target} PRIVATE strop_gpu_runtime strop_gpu_families)

  file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${plugins} */family.cpp ${plugins}/gpu/*/family.cpp)
  list(TRANSFORM folders REPLACE "/family.cpp" "")
  strop_host_digests(${target} ${folders})
endfunction()
