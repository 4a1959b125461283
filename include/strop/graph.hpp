// Describes a graph of operations. graph_plan.hpp runs one.
#pragma once

#include <filesystem>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "strop/attention.hpp"
#include "strop/graph_plan.hpp"
#include "strop/index.hpp"
#include "strop/reduce.hpp"
#include "strop/resample.hpp"

namespace strop {

/// The packed layouts, as the functions of these names make them.
enum class Layout { row_major, column_major, channels_last };

/// An input or an output of a graph. An input needs a shape; all else has a default or is inferred.
struct TensorSpec {
  std::string name{};
  std::optional<TensorId> id{};  ///< Those that a graph chooses itself are negative.
  std::optional<DType> dtype{};
  Dims shape{};
  Dims strides{};
  std::optional<Layout> layout{};  ///< In place of strides.
  int alignment = full_alignment;
  bool constant = false;  ///< The values stay the same from run to run, so `GraphPlan::prepare` may work on them.
};

/// The settings mean what those of `Conv` and `ConvTranspose` do.
struct ConvNode {
  std::string name{};
  Dims stride{};
  Dims padding{};
  Dims padding_after{};
  Dims output_padding{};  ///< Of a transposed convolution alone.
  Dims dilation{};
  std::int64_t groups = 1;
};

/// The settings mean what those of `Gemm` do.
struct ScaledMatmulNode {
  std::string name{};
  std::optional<TensorId> a_scale{};
  std::optional<TensorId> b_scale{};
  std::optional<TensorId> a_zero{};
  std::optional<TensorId> b_zero{};
  bool packed = false;
  Dims a_block{};
  Dims b_block{};
  std::optional<DType> to{};  ///< The result's type.
};

/// The settings mean what those of `GroupedGemm` do.
struct GroupedMatmulNode {
  std::string name{};
  std::optional<TensorId> rows{};
  std::optional<TensorId> a_scale{};
  std::optional<TensorId> b_scale{};
  std::optional<TensorId> b_zero{};
  bool packed = false;
  Activation activation = Activation::none;
  bool gated = false;
  std::optional<DType> to{};  ///< The result's type.
};

/// The settings mean what those of `Quantise` do.
struct QuantiseNode {
  std::string name{};
  Dims block{1, 0};
  std::optional<TensorId> scale{};
};

struct ActivationNode {
  std::string name{};
  float slope = 0.01F;  ///< Of `leaky_relu` below zero.
};

/// `(x - mean) / sqrt(variance + epsilon) * scale + bias`. Each tensor holds one value for every channel of `x`.
struct BatchNormNode {
  std::string name{};
  std::optional<TensorId> scale{};
  std::optional<TensorId> bias{};
  std::optional<TensorId> mean{};
  std::optional<TensorId> variance{};
  float epsilon = 1e-5F;
};

/// The settings mean what those of `RmsNorm` do.
struct RmsNormNode {
  std::string name{};
  std::optional<TensorId> weight{};
  float eps = 1e-6F;
};

/// For a layer norm or a group norm.
struct NormNode {
  std::string name{};
  std::optional<TensorId> weight{};
  std::optional<TensorId> bias{};
  float eps = 1e-5F;
};

struct SoftmaxNode {
  std::string name{};
  std::int64_t axis = -1;
  bool log = false;
};

/// The settings mean what those of `Attention` do.
struct AttentionNode {
  std::string name{};
  std::optional<TensorId> mask{};
  Causal causal = Causal::none;
  std::optional<float> scale{};
  std::int64_t window = 0;
  std::optional<TensorId> lengths{};
  std::optional<TensorId> pages{};
};

/// The settings mean what those of `Reduce` do.
struct ReduceNode {
  std::string name{};
  Dims axes{};
  bool keep_dims = false;
};

struct ArgmaxNode {
  std::string name{};
  std::int64_t axis = -1;
  bool keep_dims = false;
};

/// The settings mean what those of `Pool` do.
struct PoolNode {
  std::string name{};
  Dims window{};
  Dims stride{};
  Dims padding{};
  Dims padding_after{};
  Dims dilation{};
  bool ceil_mode = false;
  bool count_padding = false;
  Dims size{};
};

struct ResizeNode {
  std::string name{};
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;
};

/// The settings mean what those of `Gather` do.
struct GatherNode {
  std::string name{};
  std::int64_t axis = 0;
  bool elements = false;
};

/// The settings mean what those of `Pad` do.
struct PadNode {
  std::string name{};
  Dims before{};
  Dims after{};
  PadMode mode = PadMode::constant;
  float value = 0;
};

struct RangeNode {
  std::string name{};
  std::int64_t start = 0;
  std::int64_t step = 1;
};

/// The elements of the last two dimensions whose column, less their row, is at most `diagonal`; or at least that.
struct TriangleNode {
  std::string name{};
  bool upper = false;
  std::int64_t diagonal = 0;
};

/// The indices from `begin` up to but without `end`, as Python takes them: a negative axis or index counts from the
/// end.
struct SliceNode {
  std::string name{};
  std::int64_t axis = 0;
  std::int64_t begin = 0;
  std::int64_t end = std::numeric_limits<std::int64_t>::max();
  std::int64_t step = 1;  ///< At least 1.
};

struct GraphOptions {
  /// Of every tensor that does not say. Without it an input is f32, and a result has the type of its main operand.
  std::optional<DType> dtype{};
  std::optional<DType> intermediate_dtype{};  ///< Takes the place of `dtype` for results that are not outputs.
  bool tf32 = false;                          ///< Allows the f32 inputs of products to be rounded to TF32.
};

enum class Fusion { on, off };

namespace detail {
class GraphData;
struct Description;
}  // namespace detail

/// Tensors, and the nodes that compute them. A node gives one tensor, whose name it shares, and is checked as it is
/// added; a call that throws leaves the graph as it was. Copies are independent.
class STROP_API Graph {
 public:
  Graph();
  explicit Graph(const GraphOptions& options);
  explicit Graph(detail::GraphData data);
  Graph(const Graph& other) = default;
  Graph& operator=(const Graph& other) = default;

  TensorId input(const TensorSpec& spec);
  TensorId input(std::string name, const Tensor& tensor);
  /// Makes a node's result an output, and gives its id, which `spec` may have replaced.
  TensorId output(TensorId result, const TensorSpec& spec = {});

  TensorId conv(TensorId x, TensorId w, const ConvNode& node = {});
  TensorId conv_transpose(TensorId x, TensorId w, const ConvNode& node = {});
  TensorId conv_backward_data(TensorId dy, TensorId w, Dims x_shape, const ConvNode& node = {});
  TensorId conv_backward_weight(TensorId dy, TensorId x, Dims w_shape, const ConvNode& node = {});
  /// With shapes as `numpy.matmul` takes them.
  TensorId matmul(TensorId a, TensorId b, std::string name = {});
  TensorId scaled_matmul(TensorId a, TensorId b, const ScaledMatmulNode& node = {});
  TensorId grouped_matmul(TensorId a, TensorId b, TensorId ends, const GroupedMatmulNode& node = {});
  /// Unless the scales are given, they are its `result` "y_scale".
  TensorId quantise(TensorId x, DType to, const QuantiseNode& node = {});
  /// Both broadcast as NumPy does, so an image's bias has the shape {channels, 1, 1}.
  TensorId add(TensorId a, TensorId b, std::string name = {});
  TensorId multiply(TensorId a, TensorId b, std::string name = {});
  /// Any elementwise node by its name, such as "exp", "less" or "select". All operands but one may be a `number`.
  TensorId elementwise(std::string function, const std::vector<TensorId>& operands, std::string name = {});
  TensorId number(float value, std::string name = {});
  TensorId cast(TensorId x, DType to, std::string name = {});
  TensorId activation(TensorId x, Activation function, const ActivationNode& node = {});
  TensorId batch_norm(TensorId x, const BatchNormNode& node);
  TensorId rms_norm(TensorId x, const RmsNormNode& node = {});
  TensorId layer_norm(TensorId x, const NormNode& node = {});
  TensorId group_norm(TensorId x, std::int64_t groups, const NormNode& node = {});
  TensorId softmax(TensorId x, const SoftmaxNode& node = {});
  TensorId attention(TensorId q, TensorId k, TensorId v, const AttentionNode& node = {});
  TensorId reduce(TensorId x, Reduction function, const ReduceNode& node = {});
  TensorId argmax(TensorId x, const ArgmaxNode& node = {});
  TensorId pool(TensorId x, Pooling function, const PoolNode& node);
  TensorId resize(TensorId x, Dims size, const ResizeNode& node = {});
  TensorId gather(TensorId x, TensorId indices, const GatherNode& node = {});
  /// If `x` is an input that no later step reads and the result is an output, `execute` takes one address for both.
  TensorId scatter(TensorId x, TensorId indices, TensorId updates, std::int64_t axis = 0, std::string name = {});
  TensorId pad(TensorId x, const PadNode& node);
  /// Moves each of these axes by its shift, towards the end and around.
  TensorId roll(TensorId x, Dims shifts, Dims axes, std::string name = {});
  /// In i64.
  TensorId range(std::int64_t count, const RangeNode& node = {});
  TensorId cumsum(TensorId x, std::int64_t axis = -1, std::string name = {});
  /// Zeros outside the triangle.
  TensorId triangle(TensorId x, const TriangleNode& node = {});
  /// Booleans, which are true inside it.
  TensorId triangular_mask(std::int64_t rows, std::int64_t columns, const TriangleNode& node = {});
  /// A further output of an operation's node, such as the `inverse_deviation` of an RMS norm.
  TensorId result(TensorId node, std::string output, std::string name = {});

  /// Views launch nothing where strides can express them. One size of a new shape may be -1, for what is left.
  TensorId reshape(TensorId x, Dims shape, std::string name = {});
  /// Repeats `x` as NumPy broadcasts it.
  TensorId expand(TensorId x, Dims shape, std::string name = {});
  /// Dimension `i` of the result is dimension `order[i]` of `x`.
  TensorId transpose(TensorId x, Dims order, std::string name = {});
  TensorId slice(TensorId x, const SliceNode& node);
  /// Slices of these sizes, which add up to the axis.
  std::vector<TensorId> split(TensorId x, const Dims& sizes, std::int64_t axis = 0);
  TensorId flip(TensorId x, Dims axes, std::string name = {});
  TensorId concatenate(const std::vector<TensorId>& pieces, std::int64_t axis, std::string name = {});

  std::vector<TensorId> inputs() const;
  std::vector<TensorId> outputs() const;
  TensorId id(std::string_view name) const;
  std::string name(TensorId id) const;
  /// As given or inferred.
  Tensor tensor(TensorId id) const;

  /// The problems that the graph comes to, in the order in which they run. It needs no device, and so may
  /// differ from a build, which fuses as the device's estimates advise.
  std::vector<GraphStep> steps(Fusion fusion = Fusion::on) const;

  /// Fuses, selects and builds the kernels, and lays out the workspace. The time budget and the workspace limit are
  /// for the whole graph. `kernel`, `kernel_set`, `engines` and `heuristic` bind its convolutions and matmuls alone.
  GraphPlan build(const Device& device, const PlanOptions& options = {}, Fusion fusion = Fusion::on) const;

  /// Both take a built graph's JSON too, and keep the graph alone.
  static Graph from_json(std::string_view text);
  static Graph load(const std::filesystem::path& file);
  std::string to_json() const;

  TensorId node(detail::Description settings, const std::vector<std::optional<TensorId>>& operands,
                std::string name = {});
  const detail::GraphData& data() const { return *data_; }

 private:
  detail::GraphData& own_data();

  std::shared_ptr<detail::GraphData> data_;  ///< Copies share it until one of them changes.
};

}  // namespace strop
