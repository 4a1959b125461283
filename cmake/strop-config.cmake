# strop::strop is the library. strop::plugin is its headers alone, for a plug-in.
include("${CMAKE_CURRENT_LIST_DIR}/strop-targets.cmake")
