// What the files of a graph and of a built graph share.
#pragma once

#include "runtime/json.hpp"
#include "strop/graph.hpp"

namespace strop::formats {

Json graph_document(const Graph& graph);

/// With a line for each member, and for each item of a member that is a list.
std::string dump_by_lines(const Json& document);

/// Checks the format and the version too.
Graph read_graph(const JsonNode& document);

/// Runs `read`, and puts `place` before the message of any error.
template <class Read>
auto reading(std::string_view place, Read read) try {
  return read();
} catch (const Error& error) {
  throw Error(error.code(), std::string(place) + ": " + error.what());
}

}  // namespace strop::formats
