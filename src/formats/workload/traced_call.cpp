// The problems behind one call of a PyTorch operator, from what the profiler records of its arguments.
#include <algorithm>
#include <map>

#include "formats/workload/readers.hpp"
#include "problem/fail.hpp"
#include "runtime/json.hpp"
#include "strop/strop.hpp"

namespace strop::formats {
namespace {

using detail::fail;
using detail::reject;

/// By their places in the operator's signature.
class TracedArguments {
 public:
  TracedArguments(const Json& call, const RowDefaults& defaults) : call_(call, ""), defaults_(defaults) {}

  bool has_tensor(std::size_t place) const { return !recorded("Input type", place).text().empty(); }

  Tensor tensor(std::size_t place) const {
    const std::string type = recorded("Input type", place).text();
    static const std::map<std::string_view, DType> types{{"float", f32},
                                                         {"c10::Half", f16},
                                                         {"c10::BFloat16", bf16},
                                                         {"bool", DType::boolean},
                                                         {"c10::Float8_e4m3fn", DType::e4m3},
                                                         {"c10::Float8_e5m2", DType::e5m2},
                                                         {"signed char", DType::i8},
                                                         {"unsigned char", DType::u8},
                                                         {"int", DType::i32}};
    if (!types.contains(type)) fail(ErrorCode::unsupported, "the type is '{}', in which Strop has no product", type);
    const DType dtype = types.at(type);
    const Dims shape = integers_of(recorded("Input Dims", place));
    if (shape.size() > max_rank) reject("a tensor has {} dimensions", shape.size());
    return {dtype, shape, call_["Input Strides"] ? integers_of(recorded("Input Strides", place)) : Dims()};
  }

  Tensor weights(std::size_t place, bool usually_constant) const {
    Tensor given = tensor(place);
    given.constant = defaults_.constant.value_or(usually_constant);
    return given;
  }

  /// As Python prints it. It is empty for None.
  std::string text(std::size_t place) const { return recorded("Concrete Inputs", place).text(); }
  float real(std::size_t place) const { return std::strtof(text(place).c_str(), nullptr); }

  /// A number or a list of them, in which truth values are 0 and 1.
  Dims integers(std::size_t place) const {
    const Json value = Json::parse(lower_case(text(place).substr(0, 256)), nullptr, false);
    Dims values = value.is_discarded() ? Dims() : integers_of(JsonNode(value, "a setting"));
    if (values.empty()) reject("its argument {} is '{}', which is no setting", place, text(place));
    return values;
  }

 private:
  static Dims integers_of(const JsonNode& list) {
    Dims values;
    for (const JsonNode& item : list.items())
      values.push_back(item.json().is_boolean() ? (item.flag() ? 1 : 0) : parse_integer("a size", item.expression()));
    return values;
  }

  JsonNode recorded(std::string_view key, std::size_t place) const {
    const JsonNode list = call_[key];
    if (!list.json().is_array()) reject("it has no {}: profile with record_shapes=True, in PyTorch 2.1 or later", key);
    if (place >= list.json().size()) reject("{} has no argument {}", key, place);
    return {list.json()[place], std::string(key)};
  }

  JsonNode call_;
  const RowDefaults& defaults_;
};

using TracedProblems = std::vector<Problem>;

/// The settings start at this place: stride, padding, dilation, transposed, output padding, groups.
template <class Operation>
Problem with_window(Operation operation, const TracedArguments& given, std::size_t first) {
  operation.stride = given.integers(first);
  operation.padding = given.integers(first + 1);
  operation.dilation = given.integers(first + 2);
  operation.groups = given.integers(first + 5).front();
  return operation;
}

TracedProblems traced_convolution(const TracedArguments& given) {
  Epilogue epilogue;
  if (given.has_tensor(2)) epilogue.bias = given.tensor(2);
  const Tensor x = given.tensor(0);
  const Tensor w = given.weights(1, true);
  if (given.text(6) != "True") return {with_window(Conv{.x = x, .w = w, .epilogue = epilogue}, given, 3)};
  return {
      with_window(ConvTranspose{.x = x, .w = w, .output_padding = given.integers(7), .epilogue = epilogue}, given, 3)};
}

/// A gradient is laid out as its tensor is. Those of a transposed convolution are the mirrored one's.
TracedProblems traced_gradients(const TracedArguments& given) {
  const auto [dy, x, w] = std::array{given.tensor(0), given.tensor(1), given.tensor(2)};
  const bool mirrored = given.text(7) == "True";
  Dims wanted = given.integers(10);
  wanted.resize(2);
  TracedProblems problems;
  if (wanted[0] != 0) {
    problems.push_back(mirrored ? with_window(Conv{.x = dy, .w = w}, given, 4)
                                : with_window(ConvBackwardData{.dy = dy, .w = w, .dx = x}, given, 4));
  }
  if (wanted[1] != 0)
    problems.push_back(
        with_window(ConvBackwardWeight{.dy = mirrored ? x : dy, .x = mirrored ? dy : x, .dw = w}, given, 4));
  return problems;
}

TracedProblems traced_product(const TracedArguments& given) {
  return {Gemm{.a = given.tensor(0), .b = given.weights(1, false)}};
}

TracedProblems traced_sum_and_product(const TracedArguments& given) {
  Gemm gemm{.a = given.tensor(1), .b = given.weights(2, false), .alpha = given.real(4)};
  const Tensor addend = given.tensor(0);
  if (given.real(3) == 1 && !gemm.b.shape.empty() && addend.shape == Dims{gemm.b.shape.back()}) {
    gemm.epilogue.bias = addend;
  } else if (given.real(3) != 0) {
    gemm.c = addend, gemm.beta = given.real(3);
  }
  return {gemm};
}

/// By PyTorch's number for it.
DType traced_type(const TracedArguments& given, std::size_t place, DType usual) {
  static const std::map<std::string_view, DType> types{
      {"5", f16}, {"6", f32}, {"15", bf16}, {"23", DType::e5m2}, {"24", DType::e4m3}};
  const auto found = types.find(given.text(place));
  return found != types.end() ? found->second : usual;
}

TracedProblems traced_scaled_product(const TracedArguments& given) {
  Gemm gemm{.a = given.tensor(0), .b = given.weights(1, false), .a_scale = given.tensor(2), .b_scale = given.tensor(3)};
  if (given.has_tensor(4)) gemm.epilogue.bias = given.tensor(4);
  gemm.d = Tensor{traced_type(given, 6, gemm.a.dtype), gemm.output().shape};
  return {gemm};
}

TracedProblems traced_experts(const TracedArguments& given) {
  GroupedGemm gemm{.a = given.tensor(0), .b = given.weights(1, false)};
  if (gemm.a.shape.size() != 2 || gemm.b.shape.size() != 3 || !given.has_tensor(2))
    fail(ErrorCode::unsupported, "its groups are not rows of its first operand");
  gemm.ends = given.tensor(2);
  return {gemm};
}

TracedProblems traced_attention(const TracedArguments& given) {
  Attention attention{.q = given.tensor(0), .k = given.tensor(1), .v = given.tensor(2)};
  if (given.has_tensor(3)) attention.mask = given.tensor(3);
  if (given.real(4) != 0) fail(ErrorCode::unsupported, "Strop's attention has no dropout");
  if (given.text(5) == "True") attention.causal = Causal::top_left;
  if (!given.text(6).empty()) attention.scale = given.real(6);
  return {attention};
}

struct TracedOperator {
  std::string_view name;
  TracedProblems (*problems)(const TracedArguments&);
};

constexpr auto traced_operators =
    std::to_array<TracedOperator>({{"aten::convolution", traced_convolution},
                                   {"aten::convolution_backward", traced_gradients},
                                   {"aten::mm", traced_product},
                                   {"aten::bmm", traced_product},
                                   {"aten::_int_mm", traced_product},
                                   {"aten::_scaled_mm", traced_scaled_product},
                                   {"aten::_grouped_mm", traced_experts},
                                   {"aten::addmm", traced_sum_and_product},
                                   {"aten::baddbmm", traced_sum_and_product},
                                   {"aten::scaled_dot_product_attention", traced_attention}});

}  // namespace

bool is_traced_operator(std::string_view name) {
  return std::ranges::count(traced_operators, name, &TracedOperator::name) != 0;
}

void add_traced_call(const Json& call, std::int64_t count, RowSink& sink) {
  const auto& [name, problems] =
      *std::ranges::find(traced_operators, call["name"].get<std::string>(), &TracedOperator::name);
  try {
    for (const Problem& problem : problems({call, sink.defaults()})) {
      Row row = row_of(problem);
      row.count = count;
      sink.add(std::move(row));
    }
  } catch (const Error& error) {
    sink.skip(Error(error.code(), fmt::format("{}: {}", name, error.what())));
  }
}

}  // namespace strop::formats
