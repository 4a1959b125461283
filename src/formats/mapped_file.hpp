#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "strop/export.hpp"

namespace strop::formats {

/// Bytes that stay for as long as their owner does.
struct STROP_API SharedBytes {
  std::string_view view{};
  std::shared_ptr<const void> owner{};
  bool is_mapped = false;

  static SharedBytes of(std::string bytes);
  /// Of a regular file. Its pages are read as they are touched.
  static SharedBytes map(const std::filesystem::path& file);

  SharedBytes part(std::string_view within) const { return {within, owner, is_mapped}; }
};

}  // namespace strop::formats
