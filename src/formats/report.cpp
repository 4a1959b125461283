#include <fmt/format.h>

#include "formats/benchmark.hpp"
#include "formats/report/sources.hpp"

namespace strop::formats {
namespace {

void replace_tag(std::string& page, std::string_view tag, std::string_view content) {
  page.replace(page.find(tag), tag.size(), content);
}

/// JSON that cannot end its script element, or start a comment in it, whatever its strings hold.
std::string inert_json(const Json& document) {
  std::string text;
  for (const char letter : document.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    if (letter == '<' || letter == '>' || letter == '&') {
      text += fmt::format("\\u{:04x}", static_cast<int>(letter));
    } else {
      text += letter;
    }
  }
  return text;
}

}  // namespace

std::string format_report(const Json& benchmark) {
  const std::span<const SourceFile> files = embedded_files();
  std::string page = std::ranges::find(files, std::string_view("page.html"), &SourceFile::name)->text;
  for (const auto& [file, text] : files) {
    const std::string_view name = file;
    if (name.ends_with(".css")) {
      replace_tag(page, fmt::format(R"(<link rel="stylesheet" href="{}">)", name),
                  fmt::format("<style>\n{}</style>", text));
    } else if (name.ends_with(".js")) {
      replace_tag(page, fmt::format(R"(<script src="{}">)", name), fmt::format("<script>\n{}", text));
    }
  }
  // The data goes in last, so that nothing in it is ever taken for a tag.
  constexpr std::string_view data = R"(<script id="data" type="application/json">)";
  page.insert(page.find(data) + data.size(), inert_json(benchmark));
  return page;
}

}  // namespace strop::formats
