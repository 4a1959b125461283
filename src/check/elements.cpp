#include "check/elements.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include "problem/fail.hpp"
#include "problem/problem_data.hpp"
#include "strop/names.hpp"
#include "strop/plugin/element.hpp"

namespace strop::detail {
namespace {

/// Large tensors repeat their random values with this period. It is prime, so that no stride lines up with it.
constexpr std::int64_t random_period = 131'071;

/// Calls `visit` with a value of the C++ type that `dtype` stands for, which is no real of fewer than 64 bits.
template <class Visit>
auto with_type(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::f64: return visit(double{});
    case DType::i8: return visit(std::int8_t{});
    case DType::i16: return visit(std::int16_t{});
    case DType::i32: return visit(std::int32_t{});
    case DType::i64: return visit(std::int64_t{});
    case DType::boolean:
    case DType::u8: return visit(std::uint8_t{});
    case DType::u16: return visit(std::uint16_t{});
    case DType::u32: return visit(std::uint32_t{});
    case DType::u64: return visit(std::uint64_t{});
    default: fail(ErrorCode::unsupported, "values of type {} cannot be made or compared", name_of(dtype));
  }
}

template <class Real>
void store_value(DType dtype, std::byte* data, std::size_t index, Real value) {
  if (is_compute_type(dtype) || is_fp8(dtype)) {
    return plugin::store_element(dtype, data, static_cast<std::int64_t>(index), static_cast<float>(value));
  }
  with_type(dtype, [&]<class Element>(Element element) {
    using Limits = std::numeric_limits<Element>;
    const bool fits = std::trunc(value) == value && value >= static_cast<Real>(Limits::lowest()) &&
                      value < std::ldexp(Real{1}, Limits::digits);
    if (Limits::is_integer && !fits) reject("{} is not a value of type {}", value, name_of(dtype));
    element = static_cast<Element>(value);
    std::memcpy(data + index * sizeof element, &element, sizeof element);
  });
}

template <class Real>
Real load_as(DType dtype, std::span<const std::byte> bytes, std::size_t index) {
  if (is_compute_type(dtype) || is_fp8(dtype))
    return plugin::load_element(dtype, bytes.data(), static_cast<std::int64_t>(index));
  return with_type(dtype, [&](auto element) {
    std::memcpy(&element, &bytes[index * sizeof element], sizeof element);
    return static_cast<Real>(element);
  });
}

template <class Real>
std::vector<std::byte> encode_all(DType dtype, std::span<const Real> values) {
  std::vector<std::byte> bytes(values.size() * size_of(dtype));
  for (std::size_t index = 0; index < values.size(); ++index) store_value(dtype, bytes.data(), index, values[index]);
  return bytes;
}

}  // namespace

double load_value(DType dtype, std::span<const std::byte> bytes, std::size_t index) {
  return load_as<double>(dtype, bytes, index);
}

long double load_wide(DType dtype, std::span<const std::byte> bytes, std::size_t index) {
  return load_as<long double>(dtype, bytes, index);
}

std::vector<std::byte> encode_values(DType dtype, std::span<const double> values) { return encode_all(dtype, values); }

std::vector<std::byte> encode_values(DType dtype, std::span<const long double> values) {
  return encode_all(dtype, values);
}

std::vector<std::byte> random_pattern(DType dtype, std::int64_t count, std::size_t seed) {
  std::vector<double> values(std::min(random_period, count));
  std::mt19937 generator(seed);
  for (double& value : values) {
    value = is_real(dtype) ? static_cast<double>(generator()) * 0x1p-31 - 1
                           : static_cast<double>(generator() % (dtype == DType::boolean ? 2 : 100));
  }
  return encode_values(dtype, values);
}

namespace {

/// Of an axis of this size, from either end. A few lie beyond it.
std::vector<std::byte> random_indices(DType dtype, std::int64_t count, const Problem& problem, std::size_t seed) {
  const std::int64_t size = problem.operands()[0].tensor.shape.back();
  const bool may_stray = problem.data().attribute("checked") == nullptr;
  std::vector<double> values(std::min(random_period, count));
  std::mt19937_64 generator(seed);
  const double largest = std::min(info_of(dtype).largest, 0x1p53);
  for (double& value : values) {
    const std::int64_t beyond = generator() % 32 == 0 && may_stray ? size + 1 : 0;
    const auto index = static_cast<std::int64_t>(generator() % std::max<std::int64_t>(size, 1)) + beyond;
    value = std::min(static_cast<double>(index), largest);
    if (generator() % 4 == 0) value = -1 - value;
  }
  return encode_values(dtype, values);
}

/// The bounds are among them. Each integer comes once before any comes again.
std::vector<std::byte> random_within(DType dtype, std::int64_t count, std::pair<std::int64_t, std::int64_t> bounds,
                                     std::size_t seed) {
  const auto [least, largest] = bounds;
  const std::int64_t choices = largest - least + 1;
  std::vector<double> values(std::min(random_period, std::max(count, choices)));
  for (std::int64_t at = 0; double& value : values) value = static_cast<double>(largest - at++ % choices);
  std::ranges::shuffle(values, std::mt19937(seed));
  values.resize(std::min(random_period, count));
  return encode_values(dtype, values);
}

/// Each row goes to a group that is drawn with a weight of u^2 + 0.05, as a router's uneven choices are. A few go to
/// none.
std::vector<std::byte> random_ends(const Problem& problem, std::size_t seed) {
  const Tensor& ends = problem.tensor("ends");
  const std::int64_t rows = problem.tensor(problem.data().schema->main_output()).shape[0];
  std::mt19937 generator(seed);
  const auto uniform = [&] { return static_cast<double>(generator()) * 0x1p-32; };
  std::vector<double> reach(ends.shape[0]);
  double total = 0;
  for (double& each : reach) each = total += std::pow(uniform(), 2) + 0.05;
  std::vector<double> counts(reach.size());
  for (std::int64_t row = rows / 256; row < rows && !reach.empty(); ++row)
    ++counts[std::ranges::lower_bound(reach, uniform() * total) - reach.begin()];
  std::partial_sum(counts.begin(), counts.end(), counts.begin());

  std::vector<double> values(footprint(ends).bytes() / size_of(ends.dtype));
  const std::int64_t first = -footprint(ends).begin / size_of(ends.dtype);
  for (std::int64_t group = 0; group < ends.shape[0]; ++group) values[first + group * ends.strides[0]] = counts[group];
  return encode_values(ends.dtype, values);
}

}  // namespace

std::optional<std::vector<std::byte>> random_positions(const Problem& problem, std::string_view input, DType dtype,
                                                       std::int64_t count, std::size_t seed) {
  switch (domain_of(problem, input)) {
    case Domain::indices: return random_indices(dtype, count, problem, seed);
    case Domain::bounded: return random_within(dtype, count, problem.data().schema->bounds(problem, input), seed);
    case Domain::ends: return random_ends(problem, seed);
    default: return std::nullopt;
  }
}

void make_positive(DType dtype, std::span<std::byte> values) {
  for (std::size_t index = 0; index < values.size() / size_of(dtype); ++index) {
    const double value = load_value(dtype, values, index);
    store_value(dtype, values.data(), index, is_real(dtype) ? 1 + value / 2 : std::max(value, 1.0));
  }
}

// Hopper adds fp8 in few bits. That shows only where a sum grows, so the first quarter of the values has one sign.
std::optional<std::vector<std::byte>> random_quantised(const Problem& problem, std::string_view input, DType dtype,
                                                       std::int64_t count, std::size_t seed) {
  const Domain domain = domain_of(problem, input);
  if (problem.data().schema->operand(input)->domain == Domain::scale) {
    const bool packed = input == "b_scale" && problem.data().attribute("packed") != nullptr;
    const double unit = packed ? 0x1p-3 : is_real(problem.tensor(input.substr(0, 1)).dtype) ? 1 : 0x1p-7;
    std::vector<std::byte> scales = random_pattern(dtype, count, seed);
    for (std::size_t index = 0; index < scales.size() / size_of(dtype); ++index)
      store_value(dtype, scales.data(), index, unit * std::exp2(load_value(dtype, scales, index)));
    return scales;
  }
  if (!problem.data().schema->product || domain != Domain::any_sign || !is_byte_type(dtype)) return std::nullopt;
  if (!is_real(dtype)) return random_bits(dtype, count, seed);
  std::vector<std::byte> values = random_pattern(dtype, count, seed);
  for (std::byte& value : std::span(values).first(is_fp8_product(problem) ? values.size() / 4 : 0))
    value &= std::byte{0x7f};
  return values;
}

bool is_fp8_product(const Problem& problem) {
  return problem.data().schema->product && is_fp8(problem.operands()[0].tensor.dtype) &&
         is_fp8(problem.operands()[1].tensor.dtype);
}

std::vector<std::byte> random_bits(DType dtype, std::int64_t count, std::size_t seed) {
  std::vector<std::byte> bytes(std::min(random_period, count) * size_of(dtype));
  std::mt19937 generator(seed);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(generator());
  return bytes;
}

}  // namespace strop::detail
