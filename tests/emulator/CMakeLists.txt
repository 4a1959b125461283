# What the emulators of both vendors share.
add_library(strop_emulator_core OBJECT block.cpp host_compiler.cpp launch.cpp)
target_include_directories(strop_emulator_core PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(strop_emulator_core PUBLIC strop_plugin_common)
target_compile_options(strop_emulator_core PUBLIC -O2)
# The process has the C and C++ libraries already, and linking against them would take a quarter of the time.
set(command "${CMAKE_CXX_COMPILER} -std=c++20 -shared -nodefaultlibs -fPIC -fvisibility=hidden -fno-strict-aliasing -Og -w")
if(STROP_SANITIZE)
  string(APPEND command " -g1 -fsanitize=address,alignment,bounds -fno-sanitize-recover=all")
endif()
set_property(SOURCE host_compiler.cpp PROPERTY COMPILE_DEFINITIONS STROP_KERNEL_COMMAND="${command}")

# A vendor's driver and compiler in one library, which runs the kernels on the host. RTC is its compiler's prefix, and
# the EMBEDDED files are named by their paths below the current folder's `emulator`.
function(strop_add_emulator name)
  cmake_parse_arguments(PARSE_ARGV 1 own "" "RTC" "SOURCES;EMBEDDED")
  set(tests ${PROJECT_SOURCE_DIR}/tests)
  list(TRANSFORM own_EMBEDDED PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  list(APPEND own_EMBEDDED ${tests}/emulator/block.hpp ${tests}/emulator/keywords.cuh)
  add_custom_command(OUTPUT embedded.cpp DEPENDS ${own_EMBEDDED} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=embedded.cpp -DHEADER=emulator/rtc.hpp -DNAMESPACE=strop::emulator
            "-DFILES=${own_EMBEDDED}" "-DROOTS=${tests};${CMAKE_CURRENT_SOURCE_DIR}/emulator"
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  add_library(${name} SHARED ${own_SOURCES} ${tests}/emulator/rtc.cpp ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
  target_link_libraries(${name} PRIVATE strop_emulator_core)
  target_compile_definitions(${name} PRIVATE STROP_RTC=${own_RTC})
endfunction()
