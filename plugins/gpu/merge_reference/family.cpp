#include "gpu/merge_reference/spec.hpp"

#include "gpu/merge/operands.hpp"
#include "gpu/shared/plain_reference.hpp"

namespace strop::gpu {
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

}  // namespace

std::unique_ptr<plugin::Family> make_merge_reference(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "merge_reference",
                                        .summary = "each element finds its place by a search of the other input",
                                        .operations = "merge",
                                        .flags = STROP_FAMILY_REFERENCE};
  return std::make_unique<PlainReference<MergeReferenceKernel>>(runtime, description);
}

}  // namespace strop::gpu
