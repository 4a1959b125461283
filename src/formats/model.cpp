#include "formats/model.hpp"

#include "dispatch/dispatcher.hpp"
#include "formats/graph.hpp"
#include "formats/onnx/translation.hpp"
#include "formats/onnx/values.hpp"
#include "formats/safetensors.hpp"
#include "problem/fail.hpp"
#include "runtime/digest.hpp"
#include "strop/names.hpp"

namespace strop::formats {
namespace {

namespace fs = std::filesystem;
using detail::reject;

constexpr const char* model_format = "strop-model";
constexpr const char* network_entry = "strop/network";

std::string weight_entry(std::size_t index, const std::string& name) { return fmt::format("{}/{}", index, name); }

std::string_view text_of(const detail::StoredArray& array) {
  return {reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size()};
}

detail::StoredArray array_of(std::string text) {
  const SharedBytes bytes = SharedBytes::of(std::move(text));
  return onnx::stored_array(DType::u8, {std::ssize(bytes.view)}, bytes, "");
}

/// Maps the files that hold a model's weights. They must lie in its folder, or in that of the file which it links to,
/// as those of a download cache do.
class Neighbours {
 public:
  explicit Neighbours(fs::path model) : model_(std::move(model)) {}

  const std::map<fs::path, SharedBytes>& files() const { return files_; }

  SharedBytes map(const std::string& location) {
    return reading(fmt::format("its weights in '{}'", location), [&] {
      std::error_code ignored;
      const fs::path folder = fs::absolute(model_).parent_path();
      const fs::path target = fs::weakly_canonical(folder / location, ignored);
      const auto lies_in = [&](const fs::path& outer) {
        return !outer.empty() && std::ranges::mismatch(outer, target).in1 == outer.end();
      };
      if (fs::path(location).is_absolute() || std::ranges::count(fs::path(location), "..") != 0 ||
          !(lies_in(fs::canonical(folder, ignored)) || lies_in(fs::canonical(model_, ignored).parent_path())))
        reject("that lies outside the model's folder");
      if (!files_.contains(target)) files_[target] = SharedBytes::map(target);
      return files_[target];
    });
  }

 private:
  fs::path model_;
  std::map<fs::path, SharedBytes> files_;
};

class ModelFile final : public detail::ModelSource {
 public:
  ModelFile(const SharedBytes& bytes, ModelOptions& options, const fs::path& file)
      : file_(file),
        saved_(read_saved_model(bytes, options)),
        bytes_(bytes),
        options_(options),
        neighbours_(file),
        translator_(read_network()) {}

  std::span<const ModelTensor> inputs() const override { return translator_.network().inputs; }
  std::span<const ModelTensor> outputs() const override { return translator_.network().outputs; }

  detail::ModelGraph graph(std::span<const Tensor> inputs, const HostArrays& steering) const override {
    return reading("model", [&] { return translator_.graph(inputs, steering, options_); });
  }

  detail::Saved saved(const std::string& key, const Device& device) const override {
    const auto found = saved_.tensors.find(plan_entry(key));
    if (found == saved_.tensors.end()) return {};
    return reading(file_.string(), [&] { return read_saved({parse_json(text_of(found->second)), ""}, device); });
  }

  std::optional<std::vector<Dims>> saved_shapes() const override {
    const auto found = saved_.metadata.find("shapes");
    const Json shapes = Json::parse(found != saved_.metadata.end() ? found->second : "", nullptr, false);
    const auto is_shape = [](const Json& list) {
      return list.is_array() && std::ranges::all_of(list, &Json::is_number_unsigned);
    };
    if (!shapes.is_array() || shapes.size() != inputs().size() || !std::ranges::all_of(shapes, is_shape))
      return std::nullopt;
    return shapes.get<std::vector<Dims>>();
  }

  void save(const fs::path& path, const detail::ModelState& state) const {
    Safetensors out = saved_;
    if (out.tensors.empty()) out.tensors[network_entry] = array_of(onnx::skeleton_of(bytes_.view));
    for (std::size_t index = 0; const onnx::Weight& weight : translator_.network().weights) {
      if (weight.fault.empty()) out.tensors[weight_entry(index, weight.name)] = weight.array;
      ++index;
    }
    out.metadata["format"] = model_format, out.metadata["version"] = "1";
    out.metadata["digest"] = detail::digest(text_of(out.tensors[network_entry]));
    out.metadata["dtype"] = name_of(options_.dtype.value_or(f32));
    out.metadata["tf32"] = options_.tf32 ? "1" : "0";
    std::vector<std::shared_ptr<detail::ModelInstance>> instances = state.instances();
    std::ranges::reverse(instances);
    for (const auto& instance : instances) {
      Json document;
      add_kernels(document, instance->plan);
      out.tensors[plan_entry(instance->key)] = array_of(document.dump());
      Json shapes = Json::array();
      for (const Tensor& input : instance->inputs) shapes.push_back(input.shape);
      out.metadata["shapes"] = shapes.dump();
    }

    std::vector<detail::KeptFile> kept;
    if (saved_.tensors.empty()) kept.push_back({file_, "the model's ONNX file"});
    for (const auto& [neighbour, bytes] : neighbours_.files())
      kept.push_back({neighbour, "a file of the model's weights"});
    const auto dtype_of = [&](const detail::StoredArray& array) { return onnx::converted_type(array, options_.dtype); };
    detail::write_file_in_pieces(path, safetensors_contents(out, dtype_of), kept);
  }

 private:
  /// A model that was saved in f32 has other steps in 16 bits.
  std::string plan_entry(const std::string& key) const {
    return "strop/plan/" +
           detail::digest(fmt::format("{} {} {}", name_of(options_.dtype.value_or(f32)), options_.tf32, key));
  }

  /// Empty for an ONNX file.
  static Safetensors read_saved_model(const SharedBytes& bytes, ModelOptions& options) {
    if (options.dtype && !is_compute_type(*options.dtype))
      reject("dtype is {}, but must be f32, f16 or bf16", name_of(*options.dtype));
    if (bytes.view.starts_with("version https://git-lfs"))
      reject("it is only a pointer of Git LFS; fetch the model with `git lfs pull`");
    if (!is_safetensors(bytes.view)) return {};
    Safetensors saved = parse_safetensors(bytes);
    if (saved.metadata["format"] != model_format || !saved.tensors.contains(network_entry))
      reject("it holds weights but no network; Strop reads ONNX files, and the models that it has saved");
    if (saved.metadata["version"] != "1")
      reject("it has version {:.20}, but this Strop reads version 1", saved.metadata["version"]);
    const std::optional<DType> dtype = parse_dtype(saved.metadata["dtype"]);
    if (saved.metadata["digest"] != detail::digest(text_of(saved.tensors[network_entry])) || !dtype ||
        !is_compute_type(*dtype))
      reject("it is damaged");
    if (dtype != f32 && options.dtype.value_or(*dtype) != dtype)
      reject("it was saved in {}, so it cannot run in {}; start from its ONNX file", name_of(*dtype),
             name_of(options.dtype.value_or(f32)));
    if (dtype != f32) options.dtype = dtype;
    options.tf32 |= saved.metadata["tf32"] == "1";
    return saved;
  }

  onnx::Network read_network() {
    if (saved_.tensors.empty()) {
      const auto beside = [&](const std::string& location) { return neighbours_.map(location); };
      return onnx::parse_network(bytes_, file_.empty() ? onnx::Elsewhere() : onnx::Elsewhere{.file = beside});
    }
    const auto weight = [&](std::size_t index, const std::string& name) {
      const auto found = saved_.tensors.find(weight_entry(index, name));
      if (found == saved_.tensors.end()) reject("it lacks the weight {}", weight_entry(index, name));
      return found->second;
    };
    return onnx::parse_network(bytes_.part(text_of(saved_.tensors.at(network_entry))), {.weight = weight});
  }

  fs::path file_;
  Safetensors saved_;
  SharedBytes bytes_;
  ModelOptions options_;
  Neighbours neighbours_;
  onnx::Translator translator_;
};

}  // namespace

std::shared_ptr<const detail::ModelSource> parse_model(const SharedBytes& bytes, ModelOptions& options,
                                                       const fs::path& file) {
  return std::make_shared<ModelFile>(bytes, options, file);
}

}  // namespace strop::formats

namespace strop {

Model Model::load(const std::filesystem::path& file, const Device& device, const ModelOptions& options) {
  ModelOptions own = options;
  auto source =
      formats::reading(file.string(), [&] { return formats::parse_model(formats::SharedBytes::map(file), own, file); });
  return Model(std::make_shared<detail::ModelState>(std::move(source), device, std::move(own)));
}

void Model::save(const std::filesystem::path& file) const {
  dynamic_cast<const formats::ModelFile&>(state_->source()).save(file, *state_);
}

}  // namespace strop
