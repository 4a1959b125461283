// The merge's reference: one element at a time, comparing the keys' values and not their bits.
#include <cmath>
#include <cstring>

#include "common/reference_family.hpp"
#include "cpu/cpu.hpp"
#include "strop/plugin/element.hpp"

namespace strop::cpu {
namespace {

template <class Number>
bool number_is_less(const void* left, const void* right) {
  return *static_cast<const Number*>(left) < *static_cast<const Number*>(right);
}

template <DType dtype>
bool real_is_less(const void* left, const void* right) {
  const auto value = [](const void* key) -> double {
    return dtype == DType::f64 ? *static_cast<const double*>(key) : plugin::load_element(dtype, key, 0);
  };
  return !std::isnan(value(left)) && (std::isnan(value(right)) || value(left) < value(right));
}

auto less_for(DType dtype) {
  switch (dtype) {
    case DType::f32: return real_is_less<f32>;
    case DType::f16: return real_is_less<f16>;
    case DType::bf16: return real_is_less<bf16>;
    case DType::f64: return real_is_less<DType::f64>;
    case DType::i8: return number_is_less<std::int8_t>;
    case DType::i16: return number_is_less<std::int16_t>;
    case DType::i32: return number_is_less<std::int32_t>;
    case DType::i64: return number_is_less<std::int64_t>;
    case DType::i128: return number_is_less<__int128_t>;
    case DType::boolean:
    case DType::u8: return number_is_less<std::uint8_t>;
    case DType::u16: return number_is_less<std::uint16_t>;
    case DType::u32: return number_is_less<std::uint32_t>;
    case DType::u64: return number_is_less<std::uint64_t>;
    case DType::u128: return number_is_less<__uint128_t>;
    case DType::e4m3:
    case DType::e5m2: break;
  }
  plugin::refuse_type(dtype);
}

class MergeReferenceKernel final : public plugin::Kernel {
 public:
  explicit MergeReferenceKernel(const plugin::Problem& problem) : problem_(problem) {}

  void run(const plugin::Arguments& arguments) const override {
    const auto at = [&](const plugin::Operand& operand, std::int64_t index) {
      return static_cast<std::byte*>(operand.address(arguments)) + index * operand.strides[0] * size_of(operand.dtype);
    };
    const auto is_less = less_for(problem_.key());
    for (std::int64_t first = 0, second = 0; first + second < problem_.size();) {
      bool from_second = first == problem_.size1();
      if (!from_second && second < problem_.size2()) {
        const void* key1 = at(problem_.keys.first, first);
        const void* key2 = at(problem_.keys.second, second);
        from_second = problem_.descending ? is_less(key1, key2) : is_less(key2, key1);
      }
      const auto move = [&](const plugin::Merge::Column& column) {
        std::memcpy(at(column.out, first + second), from_second ? at(column.second, second) : at(column.first, first),
                    size_of(column.out.dtype));
      };
      move(problem_.keys);
      if (problem_.values) move(*problem_.values);
      ++(from_second ? second : first);
    }
  }

 private:
  plugin::Merge problem_;
};

class MergeReference final : public ReferenceFamily<CpuFamily> {
 public:
  using ReferenceFamily::ReferenceFamily;

  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem,
                                       const Config& /*config*/, std::string_view /*binary*/) const override {
    return std::make_unique<MergeReferenceKernel>(problem);
  }
};

}  // namespace

std::unique_ptr<plugin::Family> make_merge_reference(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{.name = "cpu_merge_reference",
                                        .summary = "one element at a time",
                                        .operations = "merge",
                                        .flags = STROP_FAMILY_REFERENCE};
  return std::make_unique<MergeReference>(std::move(machine), "merge_reference", description);
}

}  // namespace strop::cpu
