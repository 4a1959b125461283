#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "strop/measurement.hpp"

namespace strop {
namespace detail::sqlite {
class Connection;
}

/// A stored measurement.
struct Record {
  Measurement measurement{};
  std::string version{};      ///< Of the candidate's source and compiler when it was measured.
  bool finalist = false;      ///< Timed again beside the other best, which makes its time the one to trust.
  std::int64_t tuned_at = 0;  ///< When its search began, in microseconds since 1970.
  double estimate_us = 0;     ///< What its family expected; 0 without a cost model.
};

/// All that is stored of one problem on one model of device.
struct History {
  std::string problem{};  ///< Its key.
  std::string device{};
  std::vector<Record> records{};        ///< Finalists first, then the fastest; failures last.
  std::vector<std::string> searches{};  ///< Digests of the searches that ran to their end.
};

/// Matches the histories whose problem and device contain these texts.
struct HistoryFilter {
  std::string problem{};
  std::string device{};
};

/// Which records to remove: those that any field names.
struct Pruning {
  bool superseded = false;  ///< A later search of the problem had another version of their family.
  bool losers = false;      ///< They passed, but were no finalists.
  std::optional<double> older_than_days{};
};

/// One tuning database, for its upkeep. Unlike a context, it throws when the file cannot be used.
class STROP_API DatabaseFile {
 public:
  enum class Mode { read, write, create };

  explicit DatabaseFile(const std::filesystem::path& path, Mode mode = Mode::read);

  void for_each(const HistoryFilter& filter, const std::function<void(History)>& visit) const;
  /// Adds all or nothing. Of two records of one candidate and version, the later stays. Returns how many were taken.
  std::size_t add(const std::vector<History>& histories);
  /// Returns how many records were removed.
  std::size_t prune(const HistoryFilter& filter, const Pruning& pruning);
  /// What is wrong with the file; empty if it is sound.
  std::vector<std::string> check() const;

 private:
  std::filesystem::path path_;
  std::shared_ptr<detail::sqlite::Connection> connection_;
};

}  // namespace strop
