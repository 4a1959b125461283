// The tuning database as JSON.
#pragma once

#include "runtime/json.hpp"
#include "strop/database.hpp"

namespace strop::formats {

/// The whole of an export, without its histories yet.
Json export_document();
Json to_json(const History& history);

std::vector<History> parse_export(std::string_view text);

}  // namespace strop::formats
