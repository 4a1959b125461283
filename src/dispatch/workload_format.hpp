// What the recorder, and the readers and writers of JSON workloads, agree on.
#pragma once

#include <string_view>

namespace strop {

inline constexpr std::string_view workload_format = "strop-workload";
inline constexpr int workload_version = 1;
/// How Strop starts a JSON workload, whose problems follow one to a line.
inline constexpr std::string_view workload_opening = R"({"format": "strop-workload", "version": 1, "problems": [)";

}  // namespace strop
