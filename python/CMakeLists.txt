# The extension, in one of two trees: a wheel's, or build/python, which PYTHONPATH can name.
if(NOT SKBUILD)
  set(Python_EXECUTABLE ${STROP_PYTHON})
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/strop)
nanobind_add_module(strop_python NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE
  bindings/array.cpp bindings/devices.cpp bindings/graphs.cpp bindings/launcher.cpp bindings/models.cpp
  bindings/module.cpp bindings/problems.cpp bindings/regions.cpp bindings/scripts.cpp bindings/shutdown.cpp
  bindings/tuning.cpp)
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(strop_python PRIVATE strop strop_text)
# With RPATH and not RUNPATH the interpreter's own path counts too, so a conda environment keeps its newer C++ library.
target_link_options(strop_python PRIVATE LINKER:--disable-new-dtags)
set_target_properties(strop_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)
nanobind_add_stub(strop_python_stub MODULE _core OUTPUT ${package}/_core.pyi PYTHON_PATH ${package} DEPENDS strop_python)

if(SKBUILD)
  include(wheel.cmake)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/strop
  strop/*.py strop/py.typed strop/_kernels strop/torch)
file(MAKE_DIRECTORY ${package})
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/strop/${source} ${package}/${source} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)

# PyTorch finds the backend by its entry point, as it does in an installed package.
file(STRINGS ${PROJECT_SOURCE_DIR}/pyproject.toml backend REGEX "strop\\.torch:")
string(REPLACE "\"" "" backend "${backend}")
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/strop.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: strop\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\n${backend}\n")
