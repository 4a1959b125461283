// What the files of a graph and of a built graph share.
#pragma once

#include "graph/built_graph.hpp"
#include "runtime/json.hpp"
#include "strop/graph.hpp"

namespace strop::formats {

Json graph_document(const Graph& graph);

/// With a line for each member, and for each item of a member that is a list.
std::string dump_by_lines(const Json& document);

/// Checks the format and the version too.
Graph read_graph(const JsonNode& document);

/// What a build adds to a graph's document: the device, the kernels and their binaries.
void add_kernels(Json& document, const GraphPlan& plan);
/// Nothing, with a warning, if that is for another device.
detail::Saved read_saved(const JsonNode& document, const Device& device);

/// Runs `read`, and puts `place` before the message of any error.
template <class Read>
auto reading(std::string_view place, Read read) try {
  return read();
} catch (const Error& error) {
  throw Error(error.code(), std::string(place) + ": " + error.what());
}

}  // namespace strop::formats
