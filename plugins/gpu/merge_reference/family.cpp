#include "gpu/merge_reference/spec.hpp"

#include "common/reference_family.hpp"
#include "gpu/merge/operands.hpp"

namespace strop::gpu {
namespace merge_reference {
namespace {

class MergeReferenceKernel final : public plugin::Kernel {
 public:
  MergeReferenceKernel(const Target& target, const plugin::Problem& problem, std::shared_ptr<const Module> module)
      : problem_(problem),
        launch_(std::move(module), target, "merge_reference", {.blocks = blocks_for(problem_.size(), 4096)}) {}

  void run(const Arguments& arguments) const override {
    launch_(MergeReferenceParams{merge_operands(problem_, arguments), problem_.key(), problem_.value_bytes(),
                                 problem_.descending},
            arguments.stream);
  }

 private:
  plugin::Merge problem_;
  Launcher launch_;
};

class MergeReference final : public ReferenceFamily<JitFamily> {
 public:
  using ReferenceFamily::ReferenceFamily;

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& /*problem*/,
                   const Config& /*config*/) const override {
    return "MergeReferenceSpec{}";
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& /*config*/,
                                       std::shared_ptr<const Module> module) const override {
    return std::make_unique<MergeReferenceKernel>(target, problem, std::move(module));
  }
};

}  // namespace
}  // namespace merge_reference

std::unique_ptr<plugin::Family> make_merge_reference(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "merge_reference",
                                        .summary = "each element finds its place by a search of the other input",
                                        .operations = "merge",
                                        .flags = STROP_FAMILY_REFERENCE};
  return std::make_unique<merge_reference::MergeReference>(runtime, description);
}

}  // namespace strop::gpu
