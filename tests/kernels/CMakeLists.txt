add_library(strop_conformance STATIC case.cpp conformance.cpp oracle.cpp shapes.cpp stage.cpp)
target_link_libraries(strop_conformance PUBLIC strop_test_support strop_plugin_common)

strop_add_test(test_kernels SOURCES attention_test.cpp banded_test.cpp channelwise_test.cpp direct_test.cpp directions_test.cpp fusions_test.cpp index_test.cpp instruction_sets_test.cpp large_test.cpp layouts_test.cpp nonfinite_test.cpp problems_test.cpp programs_test.cpp layers.cpp norm_test.cpp reduce_test.cpp resample_test.cpp scaled_test.cpp single_precision_test.cpp skinny_test.cpp streaming_test.cpp values_test.cpp LIBRARIES strop_conformance)

# The awkward values again, on the instruction sets that the machine has but would not choose.
foreach(set IN ITEMS avx2 sse4 portable)
  add_test(NAME InstructionSets.Values/${set} COMMAND test_kernels --gtest_filter=Values.*/cpu:Nonfinite.*/cpu:Programs.*/cpu:Norms.*/cpu:Reductions.*/cpu:Resampling.*/cpu:Indexing.*/cpu:Fusions.*/cpu:Attentions.*/cpu:ScaledProducts.*/cpu)
  set_tests_properties(InstructionSets.Values/${set} PROPERTIES
    ENVIRONMENT "STROP_CPU_ISA=${set};STROP_TEST_EFFORT=low" SKIP_REGULAR_EXPRESSION "but this machine has")
endforeach()
