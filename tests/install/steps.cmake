# What the scripts of this folder share. Each starts in an empty SCRATCH, and sees none of the user's settings.
cmake_minimum_required(VERSION 3.25)

file(REMOVE_RECURSE ${SCRATCH})
file(MAKE_DIRECTORY ${SCRATCH})
foreach(name IN ITEMS DESTDIR GIT_DIR GIT_INDEX_FILE STROP_DB STROP_NEVER_COMPILE STROP_PLUGIN_PATH STROP_READ_ONLY)
  unset(ENV{${name}})
endforeach()
set(ENV{STROP_CACHE_DIR} ${SCRATCH}/cache)

# Runs a command that must succeed, and leaves what it printed in `output`.
function(run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY ${SCRATCH}
    RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE errors)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${ARGN}: ${status}\n${output}${errors}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

function(expect text pattern)
  if(NOT text MATCHES "${pattern}")
    message(FATAL_ERROR "'${pattern}' is not in: ${text}")
  endif()
endfunction()

function(configure project name)
  run(${CMAKE_COMMAND} -S ${SOURCE}/${project} -B ${name} -G ${GENERATOR} -DCMAKE_CXX_COMPILER=${CXX} ${ARGN})
endfunction()
