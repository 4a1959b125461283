strop_add_test(test_graph SOURCES pointwise_test.cpp)
