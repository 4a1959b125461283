// Recorded searches: Kernel Tuner's caches, T4 results and Strop's own database.
#pragma once

#include <filesystem>

#include "strop/database.hpp"
#include "strop/space.hpp"

namespace strop::formats {

struct Recording {
  struct Entry {
    Config config;
    Measurement result;
    double milliseconds;          ///< As the file has it, which `result.us` may not give back to the last bit.
    double score = milliseconds;  ///< The objective's value.
  };

  std::string device{};
  std::string kernel{};
  std::vector<Entry> entries{};
  std::vector<std::string> warnings{};
  std::string objective = "time";
  bool maximises = false;

  /// Less is better.
  double cost_of(const Entry& entry) const { return maximises ? -entry.score : entry.score; }

  /// The entries' configs.
  Space space() const;
};

enum class RecordingFormat { cache, t4, database };

/// Whether a text looks like a cache or a T4 file.
bool is_recording(std::string_view text);

/// A cache or a T4 file, whole or cut short.
Recording parse_recording(std::string_view text);

/// Any of the three, and the first two gzipped too. In a database, `filter` must match one problem, and `family`, if
/// given, picks among its candidates.
Recording read_recording(const std::filesystem::path& path, const HistoryFilter& filter = {},
                         const std::string& family = {});

/// The text of a cache or a T4 file.
std::string format_recording(const Recording& recording, RecordingFormat format);

/// Adds to a database, and replaces the others. These are gzipped if the name ends in `.gz`.
void write_recording(const std::filesystem::path& path, const Recording& recording, RecordingFormat format);

}  // namespace strop::formats
