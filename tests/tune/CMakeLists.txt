strop_add_test_plugin(clockwork clockwork.cpp)

strop_add_test(test_tune
  SOURCES database_test.cpp helpers.cpp safety_test.cpp search_test.cpp space_test.cpp specialise_test.cpp tuner_test.cpp
          user_kernel_test.cpp
  LIBRARIES ${STROP_SQLITE})
add_dependencies(test_tune strop_cli strop_test_plugins example_search)
