strop_add_test_plugin(clockwork clockwork.cpp)
strop_add_test_plugin(tensor_core tensor_core.cpp)
target_link_libraries(test_plugin_tensor_core PRIVATE strop_plugin_common)

strop_add_test_plugin(flash flash.cpp)
strop_add_test_plugin(narrow narrow.cpp)
strop_add_test_plugin(patchy patchy.cpp)

strop_add_test(test_tune
  SOURCES attention_check_test.cpp bias_test.cpp budget_test.cpp database_test.cpp fork_test.cpp helpers.cpp onednn_test.cpp
          safety_test.cpp scaled_check_test.cpp search_test.cpp space_test.cpp specialise_test.cpp tuner_test.cpp user_kernel_test.cpp
  LIBRARIES ${STROP_SQLITE})
add_dependencies(test_tune strop_cli strop_test_plugins example_search)
