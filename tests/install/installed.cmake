# Installs, moves the tree, and uses it as a program and as a plug-in's author would.
include(${CMAKE_CURRENT_LIST_DIR}/steps.cmake)

set(prefix ${SCRATCH}/moved)
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${SCRATCH}/first)
file(RENAME ${SCRATCH}/first ${prefix})

# Every plug-in of the build is found, in the moved tree.
run(${prefix}/bin/strop devices --json)
file(GLOB plugins RELATIVE ${BUILD}/lib ${BUILD}/lib/strop/*.so)
foreach(plugin IN LISTS plugins)
  expect("${output}" "/moved/${LIBDIR}/${plugin}")
endforeach()

# Headers include only each other and the standard library's.
file(GLOB_RECURSE headers ${prefix}/include/*)
foreach(header IN LISTS headers)
  file(STRINGS ${header} includes REGEX "^#include")
  foreach(line IN LISTS includes)
    expect("${line}" "^#include (\"strop/.*\"|<[a-z_]+>|<std[a-z]+\\.h>)$")
  endforeach()
endforeach()

# find_package. The program needs the library by its soname, and nothing of CUDA.
configure(tests/install/consumer consumer -DCMAKE_PREFIX_PATH=${prefix})
run(${CMAKE_COMMAND} --build consumer)
run(consumer/consumer)
run(ldd consumer/consumer)
expect("${output}" "libstrop\\.so\\.[0-9]+ => [^\n]*/moved/")
if(output MATCHES "lib(cu|nv)")
  message(FATAL_ERROR "the program links a library of CUDA:\n${output}")
endif()

# pkg-config
set(ENV{PKG_CONFIG_PATH} ${prefix}/${LIBDIR}/pkgconfig)
find_program(pkg_config NAMES pkg-config pkgconf REQUIRED)
run(${pkg_config} --cflags --libs strop)
separate_arguments(flags UNIX_COMMAND "${output}")
run(${CXX} -std=c++20 ${SOURCE}/examples/first_graph.cpp ${flags} -Wl,-rpath,${prefix}/${LIBDIR} -o by_pkg_config)
run(./by_pkg_config)

# The example plug-in is not looked for in the working directory. Once it is on the path, it is listed.
configure(examples/plugin plugin -DCMAKE_PREFIX_PATH=${prefix})
run(${CMAKE_COMMAND} --build plugin)
run(${CMAKE_COMMAND} -E chdir plugin ${prefix}/bin/strop kernels --kernel tiny_gemm --json)
expect("${output}" "\"families\": \\[\\]")
set(ENV{STROP_PLUGIN_PATH} ${SCRATCH}/plugin)
run(${prefix}/bin/strop kernels)
expect("${output}" "tiny_gemm")

# It is checked and timed by the installed worker, and whichever kernel was the fastest is then chosen.
set(problem gemm m=4 n=4 k=4 batch=4096 --device cpu --json)
run(${prefix}/bin/strop tune ${problem} --budget 2 --all)
string(JSON candidates GET "${output}" rows 0 candidates)
string(JSON fastest GET "${candidates}" 0 kernel)
string(REGEX REPLACE ":.*" "" winning_family ${fastest})
string(JSON least GET "${candidates}" 0 us)
string(JSON count LENGTH "${candidates}")
math(EXPR last "${count} - 1")
set(passed "")
foreach(index RANGE ${last})
  string(JSON kernel GET "${candidates}" ${index} kernel)
  string(JSON outcome GET "${candidates}" ${index} outcome)
  string(JSON us GET "${candidates}" ${index} us)
  message(STATUS "${kernel}: ${outcome}, ${us} us")
  if(outcome STREQUAL "ok")
    list(APPEND passed ${kernel})
    # A family's own configs may tie, and then the first keeps its place.
    if(us LESS least AND NOT kernel MATCHES "^${winning_family}:")
      message(FATAL_ERROR "${kernel} is faster than the winner, ${fastest}")
    endif()
  endif()
endforeach()
expect("${passed}" "tiny_gemm:prefetch=0")
expect("${passed}" "tiny_gemm:prefetch=16")
run(${prefix}/bin/strop run ${problem})
expect("${output}" "\"kernel\": \"${fastest}\".*\"source\": \"database\"")

run(${prefix}/bin/strop explain gemm m=5 n=4 k=4 batch=9 --device cpu --all)
expect("${output}" "tiny_gemm: needs a packed batch")
file(REMOVE_RECURSE ${SCRATCH})
