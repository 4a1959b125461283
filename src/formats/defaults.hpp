// The winners of a tuning database as a C++ header, which a family can ship as its defaults.
#pragma once

#include <map>
#include <tuple>

#include "strop/database.hpp"

namespace strop::formats {

/// One config for each family, operation, architecture and list of types: that of the largest problem.
class Defaults {
 public:
  void add(const History& history);
  std::size_t size() const { return winners_.size(); }

  /// Throws unless `name_space` is a C++ namespace's name.
  std::string header(std::string_view name_space) const;

 private:
  struct Best {
    std::string config;
    double elements;  ///< In the problem's operands.
    std::int64_t tuned_at;
  };

  /// By family, operation, types and architecture.
  std::map<std::tuple<std::string, std::string, std::string, std::string>, Best> winners_;
};

}  // namespace strop::formats
