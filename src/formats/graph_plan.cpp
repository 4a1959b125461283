// A built graph as JSON: the graph's own document, with the device, the kernels and their binaries.
#include <charconv>

#include "dispatch/dispatcher.hpp"
#include "formats/graph.hpp"
#include "graph/built_graph.hpp"
#include "graph/step.hpp"
#include "problem/fail.hpp"
#include "runtime/digest.hpp"
#include "runtime/text_file.hpp"

namespace strop::formats {
namespace {

using detail::SavedKernel;

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) text += {digits[byte >> 4U], digits[byte & 15U]};
  return text;
}

/// Damage is left for the digest to find, since that knows the step.
std::string from_hex(std::string_view text) {
  std::string bytes;
  for (; text.size() >= 2; text.remove_prefix(2)) {
    unsigned char byte = 0;
    std::from_chars(text.data(), text.data() + 2, byte, 16);
    bytes.push_back(static_cast<char>(byte));
  }
  return bytes;
}

/// A binary does harm with any config or problem but its own, so this covers them all.
std::string kernel_digest(const std::string& key, const SavedKernel& kernel) {
  return detail::digest(
      fmt::format("{}\n{}\n{}\n{}", key, kernel.name, kernel.version, detail::digest(*kernel.binary)));
}

std::string describe_target(std::string_view model, std::string_view architecture) {
  return fmt::format("{} ({})", model, architecture);
}

std::map<std::string, SavedKernel> read_kernels(const JsonNode& document) {
  std::vector<std::shared_ptr<const std::string>> binaries;
  for (const JsonNode& item : document.required("binaries").items()) {
    binaries.push_back(std::make_shared<std::string>(from_hex(item.text())));
  }
  std::map<std::string, SavedKernel> kernels;
  for (const JsonNode& entry : document.required("kernels").items()) {
    reading(entry.required("step").text(), [&] {
      entry.allow({"step", "problem", "kernel", "version", "binary", "digest"});
      const JsonNode binary = entry.required("binary");
      if (!binary.json().is_number_unsigned() || binary.json().get<std::size_t>() >= binaries.size()) {
        binary.refuse("the index of one of the binaries");
      }
      const std::string key = entry.required("problem").text();
      const SavedKernel kernel{entry.required("kernel").text(), entry.required("version").text(),
                               binaries[binary.json().get<std::size_t>()]};
      if (kernel_digest(key, kernel) != entry.required("digest").text()) {
        detail::reject("its saved kernel is damaged; Graph::load still reads the graph, to build it again");
      }
      kernels.emplace(key, kernel);
    });
  }
  return kernels;
}

}  // namespace
}  // namespace strop::formats

namespace strop {

void formats::add_kernels(Json& document, const GraphPlan& plan) {
  const detail::BuiltGraph& built = *plan.built();
  const Target& target = built.device.target();
  Json kernels = Json::array();
  Json binaries = Json::array();
  std::map<std::string, std::size_t> binary_indices;
  std::unordered_set<std::string> keys;
  // Where a problem also runs once, the kernel to keep is that of each run.
  for (const bool once : {false, true}) {
    for (const GraphStep& step : plan.steps()) {
      const std::string key = step.problem.key();
      if (step.once != once || !keys.insert(key).second) continue;
      const detail::SavedKernel kernel = detail::save_kernel(built.device.dispatcher(), *step.plan);
      const auto [index, fresh] = binary_indices.try_emplace(*kernel.binary, binaries.size());
      if (fresh) binaries.push_back(formats::to_hex(*kernel.binary));
      kernels.push_back({{"step", detail::label_of(step)},
                         {"problem", key},
                         {"kernel", kernel.name},
                         {"version", kernel.version},
                         {"binary", index->second},
                         {"digest", formats::kernel_digest(key, kernel)}});
    }
  }
  document["built"] = {
      {"model", target.model}, {"architecture", target.architecture}, {"fusion", built.fusion == Fusion::on}};
  // A share of a GPU can have the model's name, but not the grid that is baked into a specialised kernel.
  const auto is_baked = [](const GraphStep& step) { return is_specialised(step.plan->candidate().config); };
  if (std::ranges::any_of(plan.steps(), is_baked)) document["built"]["units"] = target.units;
  if (built.schedule.choices) document["built"]["rewrites"] = *built.schedule.choices;
  document["kernels"] = std::move(kernels);
  document["binaries"] = std::move(binaries);
}

detail::Saved formats::read_saved(const JsonNode& document, const Device& device) {
  const JsonNode built = document.required("built");
  built.allow({"model", "architecture", "units", "fusion", "rewrites"});
  detail::Saved saved{formats::read_kernels(document), {}};
  if (built.json().contains("rewrites")) {
    const std::vector<std::string> choices = built["rewrites"].texts();
    saved.choices.emplace(choices.begin(), choices.end());
  }
  std::string there = formats::describe_target(built.required("model").text(), built.required("architecture").text());
  std::string here = formats::describe_target(device.target().model, device.target().architecture);
  if (const JsonNode units = built["units"]; units && units.json() != device.target().units) {
    there += fmt::format(" with {} units", units.json().dump());
    here += fmt::format(" with {} units", device.target().units);
  }
  if (there != here) {
    device.dispatcher().library().settings->log.warn(
        fmt::format("the graph was built for {}, so it is built again for {}", there, here));
    saved = {};
  }
  return saved;
}

std::string GraphPlan::to_json() const {
  Json document = formats::graph_document(graph());
  formats::add_kernels(document, *this);
  return formats::dump_by_lines(document);
}

GraphPlan GraphPlan::from_json(std::string_view text, const Device& device, const PlanOptions& options) {
  const Json json = parse_json(text);
  const JsonNode document(json, "");
  const Graph graph = formats::read_graph(document);
  if (!document["built"] && !document["kernels"]) return graph.build(device, options);
  const detail::Saved saved = formats::read_saved(document, device);
  const Fusion fusion = document.required("built").required("fusion").flag() ? Fusion::on : Fusion::off;
  return detail::build_graph(graph, device, options, fusion, saved);
}

GraphPlan GraphPlan::load(const std::filesystem::path& file, const Device& device, const PlanOptions& options) {
  const std::string text = detail::read_text_file(file);
  return formats::reading(file.string(), [&] { return from_json(text, device, options); });
}

}  // namespace strop
