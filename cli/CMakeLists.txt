add_executable(strop_cli
  array_files.cpp bench.cpp check.cpp contest.cpp database.cpp graph.cpp insight.cpp inspect.cpp lookahead.cpp main.cpp
  model.cpp output.cpp output_files.cpp run.cpp search.cpp setup.cpp tune.cpp)
add_dependencies(strop_cli strop_worker)
target_link_libraries(strop_cli PRIVATE strop_formats CLI11::CLI11 nlohmann_json::nlohmann_json)
set_target_properties(strop_cli PROPERTIES OUTPUT_NAME strop)
