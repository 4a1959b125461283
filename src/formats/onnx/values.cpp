#include "formats/onnx/values.hpp"

#include <cmath>

#include "check/elements.hpp"
#include "problem/dimensions.hpp"
#include "problem/fail.hpp"
#include "runtime/digest.hpp"
#include "strop/names.hpp"

namespace strop::formats::onnx {
namespace {

/// Far above any real model's, and it keeps sums of sizes from overflowing.
void require_sane(const Dims& shape) {
  double reach = 1;
  for (const std::int64_t size : shape) reach *= size < 0 ? INFINITY : std::max(static_cast<double>(size), 1.0);
  if (reach > 0x1p33 || shape.size() > max_rank)
    detail::reject("a tensor would have the shape {}, but the limits are {} dimensions and 2^33 elements", shape,
                   max_rank);
}

}  // namespace

DType converted_type(const detail::StoredArray& array, std::optional<DType> narrow) {
  return array.dtype == f32 && element_count({f32, array.shape}) > Known::most_elements ? narrow.value_or(f32)
                                                                                        : array.dtype;
}

std::int64_t Value::axis(std::int64_t given) const {
  return static_cast<std::int64_t>(detail::axis_in({"its", "input"}, shape(), given));
}

const Known* Value::known() const {
  if (!data_->has_numbers && data_->weight != nullptr && count() <= Known::most_elements) {
    const std::span<const std::byte> stored = data_->weight->array.bytes;
    const std::vector<std::byte> aligned(stored.begin(), stored.end());
    for (std::int64_t index = 0, end = count(); index < end; ++index)
      data_->known.numbers.push_back(detail::load_wide(dtype(), aligned, index));
    data_->has_numbers = true;
  }
  return data_->has_numbers ? &data_->known : nullptr;
}

bool Value::is_all(long double number) const {
  return known() != nullptr && std::ranges::count(known()->numbers, number) == count();
}

Value Value::like(long double number) const { return builder_->known({dtype(), {}, {number}}); }

Value Value::reshaped(const Dims& wanted) const {
  if (wanted == shape()) return *this;
  require_sane(wanted);
  if (data_->weight != nullptr && element_count({f32, wanted}) == count())
    return builder_->add({.known = {dtype(), wanted, {}}, .weight = data_->weight});
  return builder_->node("reshape", {*this}, {{"shape", wanted}});
}

Value Value::expanded(const Dims& wanted) const {
  require_sane(wanted);
  const Dims whole = broadcast_shape(shape(), wanted);
  require_sane(whole);
  if (whole == shape() || (element_count({f32, whole}) == count() && count() != 0)) return reshaped(whole);
  const Value source = data_->repeated != nullptr ? Value(*builder_, *data_->repeated) : *this;
  const Value result = builder_->node("expand", {source}, {{"shape", whole}});
  result.data_->repeated = source.data_;
  return result;
}

Value Value::least() const {
  if (data_->repeated != nullptr) return {*builder_, *data_->repeated};
  return dtype() == DType::boolean && count() > 1 && is_all(1) ? like(1) : *this;
}

Value Value::transposed(const Dims& order) const {
  for (std::int64_t dim = 0; dim < std::max(rank(), std::ssize(order)); ++dim) {
    if (dim >= std::ssize(order) || order[dim] != dim || dim >= rank())
      return builder_->node("transpose", {*this}, {{"order", order}});
  }
  return *this;
}

Value Value::sliced(std::int64_t along, std::int64_t begin, std::int64_t end, std::int64_t step) const {
  if (begin == 0 && end >= size(along) && step == 1) return *this;
  return builder_->node("slice", {*this},
                        {{"axis", {axis(along)}}, {"begin", {begin}}, {"end", {end}}, {"step", {step}}});
}

Value Value::as(DType to) const {
  return to == dtype() ? *this : builder_->node("cast", {*this}, {{"to", {}, std::string(name_of(to))}});
}

Value joined(const Values& pieces, std::int64_t axis) {
  Builder& builder = pieces.at(0).builder();
  std::vector<std::optional<Value>> filled;
  for (const Value& piece : builder.alike(pieces)) {
    if (piece.dtype() != builder.alike({pieces[0], piece})[0].dtype()) detail::reject("its pieces differ in type");
    if (piece.count() != 0 || (piece.rank() > 1 && piece.size(axis) != 0)) filled.emplace_back(piece);
  }
  if (filled.size() <= 1) return filled.empty() ? pieces[0] : filled[0].value();
  return builder.node("concatenate", filled, {{"axis", {axis}}});
}

Builder::Builder(const ModelOptions& options, const Network& network)
    : narrow_(options.dtype == f32 ? std::nullopt : options.dtype), made_{Graph({.tf32 = options.tf32})} {
  for (const auto* tensors : {&network.inputs, &network.outputs}) {
    for (const ModelTensor& tensor : *tensors) names_.insert(tensor.name);
  }
}

std::string Builder::fresh_name() {
  std::string name = name_.empty() ? "node" : name_;
  while (!names_.insert(name).second) name = fmt::format("{}#{}", name_, names_.size() + name.size() - name_.size());
  return name;
}

Value Builder::of_graph(TensorId id) {
  Tensor tensor = made_.graph.tensor(id);
  require_sane(tensor.shape);
  return add({.known = {tensor.dtype, std::move(tensor.shape), {}}, .id = id});
}

Value Builder::input(const std::string& name, const Tensor& tensor) {
  const TensorId id = made_.graph.input(name, tensor);
  made_.inputs.emplace_back(*fixed_.insert(id).first);
  name_ = name;
  const Value value = of_graph(id);
  return narrow_ && tensor.dtype == f32 && value.rank() >= 2 ? value.as(*narrow_) : value;
}

Value Builder::weight(const Weight& weight) {
  if (!weight.fault.empty()) detail::fail(ErrorCode::unsupported, "{}, which Strop lacks", weight.fault);
  return add({.known = {converted_type(weight.array, narrow_), weight.array.shape, {}}, .weight = &weight});
}

Value Builder::integers(const Dims& values) {
  return known({DType::i64, {std::ssize(values)}, {values.begin(), values.end()}});
}

TensorId Builder::id_of(const Value& value) {
  ValueData& data = *value.data_;
  if (data.id) return *data.id;
  detail::Constant constant{{}, {}, value.dtype()};
  if (data.weight != nullptr) {
    constant.array = data.weight->array;
    constant.identity = fmt::format("at {} for {}", fmt::ptr(constant.array.bytes.data()), constant.array.bytes.size());
  } else {
    const auto bytes =
        std::make_shared<std::vector<std::byte>>(detail::encode_values(value.dtype(), data.known.numbers));
    constant.array = {value.dtype(), value.shape(), *bytes, bytes};
    constant.identity = detail::digest({reinterpret_cast<const char*>(bytes->data()), bytes->size()});
  }
  const auto [entry, fresh] =
      constants_.try_emplace(fmt::format("{} {} {}", constant.identity, name_of(value.dtype()), value.shape()));
  if (fresh) {
    const std::string reader = std::exchange(name_, name_ + ".constant");
    entry->second = made_.graph.input(fresh_name(), strop::constant({value.dtype(), value.shape()}));
    name_ = reader;
    fixed_.insert(entry->second);
    made_.constants.emplace(entry->second, std::move(constant));
  }
  return *(data.id = entry->second);
}

Value Builder::node(const char* op, const std::vector<std::optional<Value>>& operands, Attributes attributes,
                    Scalars scalars) {
  const detail::Description settings{op, {}, std::move(attributes), std::move(scalars)};
  const auto may_be_known = [](const std::optional<Value>& each) {
    return each && (each->data_->has_numbers || each->data_->weight != nullptr);
  };
  if (std::ranges::all_of(operands, may_be_known)) {
    std::vector<const Known*> known_operands;
    known_operands.reserve(operands.size());
    for (const std::optional<Value>& operand : operands) known_operands.push_back(operand.value().known());
    std::optional<Known> result =
        std::ranges::count(known_operands, nullptr) == 0 ? folded(settings, known_operands) : std::nullopt;
    if (result) return known(*std::move(result));
  }
  std::vector<std::optional<TensorId>> ids;
  std::string key = op;
  for (const std::optional<Value>& operand : operands) {
    const std::optional<TensorId> id = ids.emplace_back(operand ? std::optional(id_of(*operand)) : std::nullopt);
    key += ' ' + std::to_string(id.value_or(0));
  }
  for (const auto& [name, values, text] : settings.attributes)
    fmt::format_to(std::back_inserter(key), " {}{}{}", name, values, text);
  for (const auto& [name, value] : settings.scalars) fmt::format_to(std::back_inserter(key), " {}{}", name, value);
  if (const auto found = nodes_.find(key); found != nodes_.end()) return found->second;
  return nodes_.emplace(std::move(key), of_graph(made_.graph.node(settings, ids, fresh_name()))).first->second;
}

// A real scalar becomes a number, by which the graph knows spelt-out layers. An integer stays a tensor, since it is
// often a size, and a number is compiled into its kernel.
Value Builder::elementwise(const char* op, const Values& whole, Scalars scalars) {
  Dims shape;
  Values operands;
  for (const Value& operand : whole) {
    shape = broadcast_shape(shape, operand.shape());
    operands.push_back(operand.least());
  }
  const std::string_view function = op;
  if (function == "add" && operands[0].known() == nullptr && operands[1].is_all(0))
    return operands[0].expanded(shape);  // A mask that hides nothing.
  const std::span<const Value> values = std::span(operands).subspan(function == "select" ? 1 : 0);
  const bool has_narrow = std::ranges::count(values, narrow_, &Value::dtype) != 0;
  const DType dtype = has_narrow ? narrow_.value() : values[0].dtype();
  const auto is_scalar = [](const Value& each) {
    return each.count() == 1 && is_real(each.dtype()) && each.known() != nullptr &&
           !std::isnan(each.known()->numbers[0]);
  };
  const bool takes_numbers = std::ranges::any_of(
      operands, [](const Value& each) { return each.data_->weight == nullptr && !each.data_->has_numbers; });
  std::vector<std::optional<Value>> given;
  for (const Value& operand : operands) {
    const bool as_number = takes_numbers && is_scalar(operand);
    given.emplace_back(as_number ? node("number", {}, {}, {{"value", static_cast<float>(operand.known()->numbers[0])}})
                                 : operand);
  }
  const Value result = node(op, given, {}, std::move(scalars));
  return (is_real(result.dtype()) && is_real(dtype) ? result.as(dtype) : result).expanded(shape);
}

Values Builder::alike(Values values) const {
  if (std::ranges::count(values, narrow_, &Value::dtype) == 0) return values;
  for (Value& value : values) value = value.dtype() == f32 ? value.as(narrow_.value()) : value;
  return values;
}

void Builder::output(const ModelTensor& declared, const Value& value) {
  name_ = declared.name;
  const Value result = value.dtype() == narrow_ && declared.dtype == f32 ? value.as(f32) : value;
  if (result.dtype() != declared.dtype)
    detail::reject("{} is declared as {}, but comes out as {}", declared.name, name_of(declared.dtype),
                   name_of(result.dtype()));
  TensorId id = id_of(result);
  if (fixed_.contains(id)) id = made_.graph.node({"none"}, {id}, fresh_name());
  const std::string name = made_.graph.data().has(declared.name) ? fresh_name() : declared.name;
  fixed_.insert(made_.outputs.emplace_back(made_.graph.output(id, {.name = name, .layout = Layout::row_major})));
}

}  // namespace strop::formats::onnx
