// The RMS norm's reference: each row by its definition, in double precision.
#include "cpu/plain_reference.hpp"
#include "cpu/sweep.hpp"

namespace strop::cpu {
namespace {

class RmsNormReferenceKernel final : public plugin::Kernel {
 public:
  RmsNormReferenceKernel(const plugin::Problem& problem, std::shared_ptr<const Machine> machine)
      : norm_(problem), sweep_(problem, std::move(machine)) {}

  void run(const plugin::Arguments& arguments) const override {
    const std::int64_t columns = norm_.columns();
    sweep_.run(arguments, norm_.rows(), (columns + 1) * Sweep::output_cost, [&](std::int64_t row) {
      const auto read = [&](const plugin::Operand& from, std::int64_t start, std::int64_t column) -> double {
        return plugin::load_element(from.dtype, from.address(arguments), start + column * from.strides.back());
      };
      const std::int64_t x = norm_.start_of(norm_.x, row);
      const std::int64_t y = norm_.start_of(norm_.y, row);
      double mean = 0;
      for (std::int64_t column = 0; column < columns; ++column)
        mean += read(norm_.x, x, column) * read(norm_.x, x, column) / static_cast<double>(columns);
      const double inverse = 1 / std::sqrt(mean + norm_.eps.value(arguments));
      for (std::int64_t column = 0; column < columns; ++column) {
        const double value = read(norm_.x, x, column) * inverse * (norm_.weight ? read(*norm_.weight, 0, column) : 1);
        sweep_.store(arguments, y + column * norm_.y.strides.back(), {value, std::abs(value)});
      }
      if (norm_.inverse_deviation)
        sweep_.store(arguments, norm_.start_of(*norm_.inverse_deviation, row), {inverse, inverse}, 1);
    });
  }

 private:
  plugin::RmsNorm norm_;
  Sweep sweep_;
};

}  // namespace

std::unique_ptr<plugin::Family> make_rms_norm_reference(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{.name = "cpu_rms_norm_reference",
                                        .summary = "each row by its definition, in double precision",
                                        .operations = "rms_norm",
                                        .flags = STROP_FAMILY_REFERENCE,
                                        .understands = "inverse_deviation"};
  return std::make_unique<PlainReference<RmsNormReferenceKernel>>(std::move(machine), "rms_norm_reference",
                                                                  description);
}

}  // namespace strop::cpu
