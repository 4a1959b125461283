// What a report tells of a row besides its times: the problem, why its kernel was chosen, and how the search went.
#pragma once

#include "formats/recording.hpp"
#include "output.hpp"

namespace strop::cli {

/// The device's rates, which are the roofs of a roofline.
Json peaks_of(const Target& target);

void describe_problem(Json& result, const formats::Row& row);

/// `trace` holds what this run measured, in order.
void describe_choice(Json& result, const Explanation& why, std::span<const Measurement> trace);

/// A user's search as a benchmark of one row, whose kernel is the winner.
Json describe_search(const formats::Recording& recording, const std::string& source);

}  // namespace strop::cli
