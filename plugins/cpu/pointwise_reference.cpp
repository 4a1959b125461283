// The pointwise reference: each output by its definition, in double precision.
#include "common/reference_family.hpp"
#include "cpu/activation.hpp"
#include "cpu/cpu.hpp"
#include "strop/plugin/element.hpp"

namespace strop::cpu {
namespace {

class PointwiseReferenceKernel final : public plugin::Kernel {
 public:
  explicit PointwiseReferenceKernel(const plugin::Problem& problem)
      : problem_(problem), magnitude_(problem.find("magnitude")) {}

  void run(const plugin::Arguments& arguments) const override {
    for (std::int64_t position = 0, count = problem_.count(); position < count; ++position) {
      const auto load = [&](const plugin::Operand& from) -> double {
        return plugin::load_element(from.dtype, from.address(arguments), offset_at(from, position));
      };
      const auto store = [&](const plugin::Operand& to, double value) {
        plugin::store_element(to.dtype, to.address(arguments), offset_at(to, position), static_cast<float>(value));
      };
      double term = problem_.alpha.value(arguments) * load(problem_.x);
      if (problem_.scale) term *= load(*problem_.scale);
      if (problem_.variance) term /= std::sqrt(load(*problem_.variance) + problem_.epsilon.value(arguments));
      const double bias = problem_.bias ? load(*problem_.bias) : 0;
      store(problem_.out, activate<double>(problem_.activation, term + bias, problem_.slope.value(arguments)));
      if (magnitude_) store(*magnitude_, std::abs(term) + std::abs(bias));
    }
  }

 private:
  static std::int64_t offset_at(const Tensor& tensor, std::int64_t position) {
    std::int64_t sum = 0;
    for (std::size_t dim = tensor.shape.size(); dim-- > 0; position /= tensor.shape[dim]) {
      sum += position % tensor.shape[dim] * tensor.strides[dim];
    }
    return sum;
  }

  plugin::Pointwise problem_;
  std::optional<plugin::Operand> magnitude_;
};

class PointwiseReference final : public ReferenceFamily<> {
 public:
  plugin::Description description() const override {
    return {.name = "cpu_pointwise_reference",
            .summary = "each output by its definition, in double precision",
            .platform = "cpu",
            .operations = "pointwise",
            .flags = STROP_FAMILY_REFERENCE};
  }

  std::string version() const override { return source_version(); }

  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem,
                                       const Config& /*config*/, std::string_view /*binary*/) const override {
    return std::make_unique<PointwiseReferenceKernel>(problem);
  }
};

}  // namespace

std::unique_ptr<plugin::Family> make_pointwise_reference() { return std::make_unique<PointwiseReference>(); }

}  // namespace strop::cpu
