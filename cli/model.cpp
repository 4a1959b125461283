#include "model.hpp"

#include <charconv>
#include <cmath>
#include <fstream>
#include <random>

#include "array_files.hpp"
#include "graph/model/state.hpp"
#include "output.hpp"
#include "problem/fail.hpp"
#include "strop/plugin/element.hpp"

namespace strop::cli {
namespace {

using detail::reject;

Dims parse_sizes(const std::string& argument) {
  Dims sizes;
  const char* const end = argument.data() + argument.size();
  for (const char* next = std::find(argument.data(), end, '='); next != end || sizes.empty();) {
    const auto [after, error] = std::from_chars(std::min(next + 1, end), end, sizes.emplace_back());
    if (error != std::errc() || sizes.back() < 0 || (after != end && *after != 'x'))
      reject("--shape is '{}', but must be like ids=8x128 for an input, or batch=8 for a dimension", argument);
    next = after;
  }
  return sizes;
}

/// Inputs that have a dimension's name in common share its size, unless each is given one.
class Sizes {
 public:
  explicit Sizes(std::span<const ModelTensor> inputs) : inputs_(inputs) {}

  void give(const std::string& name, const Dims& sizes) {
    const auto input = std::ranges::find(inputs_, name, &ModelTensor::name);
    if (input != inputs_.end()) {
      if (shapes_.try_emplace(name, sizes).first->second != sizes)
        reject("{} is given the shapes {} and {}", name, shapes_[name], sizes);
      for (std::size_t dim = 0; dim < std::min(sizes.size(), input->shape.size()); ++dim) {
        if (!input->dimensions[dim].empty()) dimensions_.try_emplace(input->dimensions[dim], sizes[dim]);
      }
      return;
    }
    const auto has_it = [&](const ModelTensor& each) { return std::ranges::count(each.dimensions, name) != 0; };
    if (name.empty() || sizes.size() != 1 || std::ranges::none_of(inputs_, has_it))
      reject("--shape names {}, which is no input and no dimension; the inputs are {}", name,
             fmt::join(tensor_names(inputs_), ", "));
    dimensions_[name] = sizes[0];
  }

  Dims shape_of(const ModelTensor& input, const Dims& saved) {
    if (shapes_.contains(input.name)) return shapes_[input.name];
    Dims shape = input.shape;
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] >= 0) continue;
      const std::string name =
          input.dimensions[dim].empty() ? fmt::format("dimension {} of {}", dim, input.name) : input.dimensions[dim];
      if (!dimensions_.contains(name) && dim >= saved.size()) {
        print_note(fmt::format("{} is taken as 1; --shape can set it", name));
        dimensions_[name] = 1;
      }
      shape[dim] = dimensions_.contains(name) ? dimensions_[name] : saved[dim];
    }
    return shape;
  }

 private:
  std::span<const ModelTensor> inputs_;
  std::map<std::string, Dims> shapes_;
  std::map<std::string, std::int64_t> dimensions_;
};

/// Over the norm of `exact`.
double relative_distance(const HostArray& actual, const HostArray& exact) {
  double difference = 0;
  double size = 0;
  for (std::int64_t index = 0, count = element_count({f32, exact.shape}); index < count; ++index) {
    const double wanted = plugin::load_element(exact.dtype, exact.bytes.data(), index);
    const double found = plugin::load_element(actual.dtype, actual.bytes.data(), index);
    difference += found == wanted ? 0 : std::pow(found - wanted, 2);
    size += std::isfinite(wanted) ? wanted * wanted : 0;
  }
  return difference == 0 ? 0 : std::sqrt(difference / size);
}

}  // namespace

bool is_model_file(const std::filesystem::path& file) {
  if (file.extension() == ".onnx" || file.extension() == ".strop") return true;
  if (std::error_code ignored; !std::filesystem::is_regular_file(file, ignored)) return false;
  std::array<char, 10> start{};
  std::ifstream(file, std::ios::binary).read(start.data(), start.size());
  return start[0] == '\x08' ||
         std::string_view(start.data(), start.size()).ends_with(std::string_view("\0\0\0\0{\"", 6));
}

std::vector<std::string> tensor_names(std::span<const ModelTensor> tensors) {
  std::vector<std::string> names(tensors.size());
  std::ranges::transform(tensors, names.begin(), &ModelTensor::name);
  return names;
}

SizedModel::SizedModel(const Options& options, const Setup& setup, bool use_saved_kernels)
    : options_(options),
      setup_(setup),
      model_(Model::load(options.workload.front(), setup.device,
                         {parse_dtype(options.dtype), options.tf32, setup.plan, use_saved_kernels})) {
  const std::span<const ModelTensor> inputs = model_.inputs();
  Sizes sizes(inputs);
  for (const NamedFile& file : named_files("--input", options.inputs, tensor_names(inputs))) {
    auto [dtype, shape, bytes] =
        formats::read_npy(file.path, std::ranges::find(inputs, file.operand, &ModelTensor::name)->dtype);
    sizes.give(file.operand, shape);
    given_[file.operand] = {dtype, std::move(shape), std::move(bytes)};
  }
  for (const std::string& argument : options.shapes)
    sizes.give(argument.substr(0, argument.find('=')), parse_sizes(argument));
  const std::vector<Dims> saved = model_.state().source().saved_shapes().value_or(std::vector<Dims>(inputs.size()));
  for (const ModelTensor& input : inputs) {
    if (input.steers && !given_.contains(input.name))
      reject("the values of {0} decide shapes or branches, so give them by --input {0}=FILE", input.name);
    tensors_.push_back({input.dtype, sizes.shape_of(input, saved[tensors_.size()])});
  }
}

bool SizedModel::is_saved() const { return model_.state().source().saved_shapes().has_value(); }

ModelPlan SizedModel::plan() const {
  draw_progress(0, 1, 0, "building");
  const ModelPlan plan = model_.plan(tensors_, given_);
  clear_progress();
  return plan;
}

HostArrays SizedModel::all_inputs() const {
  HostArrays arrays = given_;
  std::mt19937 generator(options_.plan.seed);
  for (std::size_t at = 0; const ModelTensor& input : model_.inputs()) {
    const Tensor& tensor = tensors_[at++];
    if (arrays.contains(input.name)) continue;
    const std::int64_t count = element_count(tensor);
    HostArray& array =
        arrays[input.name] = {tensor.dtype, tensor.shape, std::vector<std::byte>(count * size_of(tensor.dtype))};
    for (std::int64_t index = 0; index < count; ++index) {
      if (is_compute_type(tensor.dtype))
        plugin::store_element(tensor.dtype, array.bytes.data(), index,
                              std::uniform_real_distribution<float>(-1, 1)(generator));
      if (!is_real(tensor.dtype)) array.bytes[index * size_of(tensor.dtype)] = std::byte{1};
    }
  }
  return arrays;
}

Json SizedModel::describe(const HostArrays& outputs) const {
  HostArrays exact;
  if (parse_dtype(options_.dtype).value_or(f32) != f32) {
    draw_progress(0, 1, 0, "running in f32");
    const Model wide = Model::load(options_.workload.front(), setup_.device);
    if (!wide.state().options().dtype)
      exact = wide.run(all_inputs());  // One that was saved in 16 bits has no f32 form.
    clear_progress();
  }
  Json rows = Json::array();
  for (const ModelTensor& declared : model_.outputs()) {
    const HostArray& output = outputs.at(declared.name);
    Json& row =
        rows.emplace_back(Json{{"name", declared.name}, {"dtype", name_of(output.dtype)}, {"shape", output.shape}});
    if (!exact.empty() && is_compute_type(output.dtype))
      row["error_against_f32"] = relative_distance(output, exact.at(declared.name));
  }
  return rows;
}

}  // namespace strop::cli
