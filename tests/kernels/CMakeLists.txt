add_library(strop_conformance STATIC case.cpp conformance.cpp oracle.cpp shapes.cpp stage.cpp)
target_link_libraries(strop_conformance PUBLIC strop_test_support strop_plugin_common)

strop_add_test(test_kernels SOURCES large_test.cpp problems_test.cpp values_test.cpp LIBRARIES strop_conformance)
