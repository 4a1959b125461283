#include "formats/header.hpp"

#include <fmt/format.h>

#include <utility>

namespace strop::formats {
namespace {

constexpr std::string_view credit = "as tuned by Strop";

/// Text that cannot end its comment, even by way of a continued line.
std::string commented(std::string text) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool delimits = at > 0 && (text.compare(at - 1, 2, "*/") == 0 || text.compare(at - 1, 2, "/*") == 0);
    if (delimits || static_cast<unsigned char>(text[at]) < ' ') text[at] = ' ';
  }
  return text;
}

std::string definitions(const Winner& winner, const Target& target) {
  std::string text = fmt::format("/* {}{:.2f} us */\n", winner.type.empty() ? "" : winner.type + ": ", winner.us);
  for (const auto& [name, value] : winner.config.entries()) {
    const bool unrolls = target.platform != "cpu" && name.find("loop_unroll_factor") != std::string::npos;
    text += fmt::format(fmt::runtime(unrolls ? "constexpr int {} = {};\n" : "#define {} {}\n"), name,
                        Config::to_string(value));
  }
  return text;
}

}  // namespace

std::string format_header(const std::string& kernel, const Target& target, std::span<const Winner> winners) {
  std::string text = fmt::format("/* {}, {} on {} ({}). */\n#pragma once\n\n#define kernel_tuner 1\n\n",
                                 commented(kernel), credit, commented(target.model), target.architecture);
  if (winners.size() == 1) return text + definitions(winners.front(), target);
  const char* directive = "#if";
  for (const Winner& winner : winners.subspan(1)) {
    text += fmt::format("{} defined(STROP_TYPE_{})\n{}", std::exchange(directive, "#elif"), winner.type,
                        definitions(winner, target));
  }
  return text + "#else\n" + definitions(winners.front(), target) + "#endif\n";
}

bool is_tuned_header(std::string_view text) {
  return text.substr(0, text.find('\n')).find(credit) != std::string_view::npos;
}

}  // namespace strop::formats
