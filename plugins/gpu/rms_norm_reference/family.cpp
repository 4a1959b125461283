#include "gpu/rms_norm_reference/spec.hpp"

#include "gpu/shared/exact.hpp"

namespace strop::gpu {
namespace {

class RmsNormReferenceKernel final : public plugin::Kernel {
 public:
  RmsNormReferenceKernel(const Target& target, const plugin::Problem& problem, std::shared_ptr<const Module> module)
      : norm_(problem),
        magnitude_(problem.find("magnitude")),
        second_magnitude_(problem.find("inverse_deviation_magnitude")),
        launch_(std::move(module), target, "rms_norm_reference", {blocks_for(norm_.rows(), warp_size), warp_size}) {}

  void run(const Arguments& arguments) const override {
    RmsNormReferenceParams params{.x = exact_tensor(norm_.x, arguments),
                                  .weight = exact_tensor(norm_.weight, arguments),
                                  .y = exact_tensor(norm_.y, arguments),
                                  .inverse_deviation = exact_tensor(norm_.inverse_deviation, arguments),
                                  .magnitude = magnitudes(magnitude_, arguments),
                                  .inverse_deviation_magnitude = magnitudes(second_magnitude_, arguments),
                                  .shape = {},
                                  .rows = norm_.rows(),
                                  .columns = norm_.columns(),
                                  .row_rank = static_cast<int>(norm_.row_rank()),
                                  .eps = norm_.eps.value(arguments)};
    std::ranges::copy(norm_.x.shape, params.shape);
    launch_(params, arguments.stream);
  }

 private:
  plugin::RmsNorm norm_;
  std::optional<Operand> magnitude_;
  std::optional<Operand> second_magnitude_;
  Launcher launch_;
};

}  // namespace

std::unique_ptr<plugin::Family> make_rms_norm_reference(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{.name = "rms_norm_reference",
                                        .summary = "each row by its definition, in double precision",
                                        .operations = "rms_norm",
                                        .flags = STROP_FAMILY_REFERENCE,
                                        .understands = "inverse_deviation"};
  return std::make_unique<PlainReference<RmsNormReferenceKernel>>(runtime, description);
}

}  // namespace strop::gpu
