#include "strop/registry.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace strop {

Registry Registry::filtered(const FamilyFilter& filter) const {
  const auto is = [](const std::string& wanted, const std::string& value) { return wanted.empty() || wanted == value; };
  const auto has = [](const std::string& wanted, const std::vector<std::string>& values) {
    return wanted.empty() || values.empty() || std::ranges::count(values, wanted) != 0;
  };
  Registry result{.kernel_set = filter.kernel_set ? filter.kernel_set : kernel_set};
  for (const FamilyInfo& family : families) {
    if (is(filter.name, family.name) && is(filter.platform, family.platform) &&
        has(filter.operation, family.operations) && has(filter.architecture, family.architectures) &&
        filter.engine.value_or(family.engine) == family.engine &&
        (!filter.kernel_set ||
         std::ranges::count(filter.kernel_set->kernels(), family.name, &DeclaredKernel::family) != 0)) {
      result.families.push_back(family);
    }
  }
  return result;
}

std::string Registry::to_json() const {
  using Json = nlohmann::ordered_json;
  Json document = kernel_set ? Json::parse(kernel_set->to_json()) : Json::object();
  Json& list = document["families"] = Json::array();
  for (const FamilyInfo& family : families) {
    list.push_back({{"name", family.name},
                    {"summary", family.summary},
                    {"plugin", family.plugin},
                    {"platform", family.platform},
                    {"engine", name_of(family.engine)},
                    {"priority", family.priority},
                    {"operations", family.operations},
                    {"architectures", family.architectures}});
  }
  return document.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace strop
