// A model's file, at the sizes that the command line gives it.
#pragma once

#include "commands.hpp"
#include "runtime/json.hpp"

namespace strop::cli {

/// By its ending, or else by its first bytes.
bool is_model_file(const std::filesystem::path& file);

class SizedModel {
 public:
  /// A size comes from --input, from --shape, from the sizes that the model was saved at, or else is 1.
  SizedModel(const Options& options, const Setup& setup, bool use_saved_kernels = true);

  const Model& model() const { return model_; }
  bool is_saved() const;
  Graph graph() const { return model_.graph(tensors_, given_); }
  ModelPlan plan() const;

  /// Inputs that no file gives are random floats, or integers of 1.
  HostArrays run() const { return model_.run(all_inputs()); }

  /// Each output's type and shape and, with --dtype, its distance from the f32 model's.
  Json describe(const HostArrays& outputs) const;

 private:
  HostArrays all_inputs() const;

  const Options& options_;
  const Setup& setup_;
  Model model_;
  HostArrays given_;
  std::vector<Tensor> tensors_;
};

/// Of --input or --output.
std::vector<std::string> tensor_names(std::span<const ModelTensor> tensors);

}  // namespace strop::cli
