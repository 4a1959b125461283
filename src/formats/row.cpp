#include "formats/row.hpp"

#include "formats/attention_row.hpp"
#include "formats/gemm_row.hpp"
#include "formats/schema_row.hpp"
#include "formats/shared_columns.hpp"
#include "operations/list.hpp"
#include "problem/fail.hpp"
#include "strop/conv.hpp"
#include "strop/merge.hpp"
#include "strop/names.hpp"

namespace strop::formats {
namespace {

using detail::reject;
using namespace std::string_view_literals;

struct Problems {
  Problem problem;
  std::optional<Problem> bare{};
};

/// The columns describe a forward convolution, or a transposed one, whichever the operation is.
template <class Operation>
Problems read_conv(Cells& cells, const RowDefaults& defaults) {
  constexpr bool transposed = std::is_same_v<Operation, ConvTranspose>;
  constexpr bool gradient = !transposed && !std::is_same_v<Operation, Conv>;
  constexpr std::string_view axes = "dhw";
  constexpr std::string_view taps = "trs";

  const DType dtype = cells.dtype("dtype", f32);
  const DType out_dtype = cells.dtype("out_dtype", dtype);
  const std::string layout = read_image_layout(cells);
  const std::size_t rank = layout.size() - 2;
  const auto same_rank = std::span(image_layouts).subspan(2 * (rank - 1), 2);
  const std::string filter_layout = cells.word("filter_layout", layout, same_rank);
  const std::string out_layout = cells.word("out_layout", layout, same_rank);

  Dims x = read_image_shape(cells, layout);
  Dims w(rank + 2);
  w[0] = cells.integer("k");
  for (std::size_t dim = 0; dim < rank; ++dim) w[dim + 2] = cells.integer(taps.substr(3 - rank + dim, 1), 1);

  const auto per_axis = [&](const std::string& column, Dims values) {
    if (cells.has(column)) values.assign(rank, cells.integer(column));
    for (std::size_t dim = 0; dim < rank; ++dim) {
      values[dim] = cells.integer(column + '_' + axes[3 - rank + dim], values[dim]);
    }
    return values;
  };
  std::conditional_t<gradient, Conv, Operation> conv;
  conv.stride = per_axis("stride", Dims(rank, 1));
  conv.padding = per_axis("pad", Dims(rank, 0));
  conv.padding_after = per_axis("pad_after", conv.padding);
  conv.dilation = per_axis("dilation", Dims(rank, 1));
  conv.groups = cells.integer("groups", 1);
  conv.tf32 = cells.flag("tf32", false);
  w[1] = x[1];
  if constexpr (transposed) {
    conv.output_padding = per_axis("output_pad", Dims(rank, 0));
    std::swap(w[0], w[1]);
    if (conv.groups > 0 && w[1] % conv.groups != 0) {
      reject("k is {}, which does not divide into {} groups", w[1], conv.groups);
    }
  }
  if (conv.groups > 0) w[1] /= conv.groups;
  conv.x = packed_image(layout, dtype, std::move(x));
  conv.w = packed_image(filter_layout, dtype, std::move(w));
  conv.w.constant = cells.flag("constant", !gradient && defaults.constant.value_or(true));
  conv.y = packed_image(out_layout, gradient ? dtype : out_dtype, conv.output().shape);
  Epilogue epilogue;
  if constexpr (gradient) {
    cells.word("epilogue", "none", std::array{"none"sv});
  } else {
    epilogue = read_epilogue(cells);
  }

  // A file that mixes dimensions may fill the columns that a row does not have with values that change nothing.
  for (std::size_t dim = 0; dim < axes.size() && !cells.all_used(); ++dim) {
    const std::string axis{axes[dim]};
    for (const std::string& one : {axis, std::string{taps[dim]}, "stride_" + axis, "dilation_" + axis})
      cells.allow(one, 1);
    for (const char* zero : {"pad_", "pad_after_", "output_pad_"}) cells.allow(zero + axis, 0);
  }
  cells.allow("output_pad", 0);

  if constexpr (gradient) {
    const bool data = std::is_same_v<Operation, ConvBackwardData>;
    Tensor result = data ? conv.x : conv.w;
    result.dtype = out_dtype;
    return {Operation{*conv.y, data ? conv.w : conv.x, result, conv.stride, conv.padding, conv.padding_after,
                      conv.dilation, conv.groups, conv.tf32}};
  } else {
    const Problem bare = conv;
    conv.epilogue = epilogue;
    if (!epilogue.bias && !epilogue.residual && epilogue.activation == Activation::none) return {bare};
    return {conv, bare};
  }
}

Problems read_gemm(Cells& cells, const RowDefaults& defaults) {
  return {read_gemm_row(cells, defaults.constant.value_or(false))};
}

Problems read_grouped_gemm(Cells& cells, const RowDefaults& defaults) {
  return {read_grouped_gemm_row(cells, defaults.constant.value_or(false))};
}

Problems read_merge(Cells& cells, const RowDefaults& /*defaults*/) {
  const std::optional<DType> key = cells.any_dtype("key");
  if (!key) reject("key is missing; it is the type of a merge's keys");
  const std::optional<DType> value = cells.any_dtype("value");
  Merge merge{.keys1 = {*key, {cells.integer("size1")}},
              .keys2 = {*key, {cells.integer("size2")}},
              .descending = cells.flag("descending", false)};
  if (value) {
    merge.values1 = {*value, merge.keys1.shape};
    merge.values2 = {*value, merge.keys2.shape};
  }
  return {merge};
}

Problems read_attention(Cells& cells, const RowDefaults& /*defaults*/) { return {read_attention_row(cells)}; }

/// For the operations whose columns are more than their schemas can say.
struct Reader {
  std::string_view operation;
  Problems (*read)(Cells&, const RowDefaults&);
};

constexpr std::array readers{Reader{"conv", read_conv<Conv>},
                             Reader{"conv_transpose", read_conv<ConvTranspose>},
                             Reader{"conv_backward_data", read_conv<ConvBackwardData>},
                             Reader{"conv_backward_weight", read_conv<ConvBackwardWeight>},
                             Reader{"gemm", read_gemm},
                             Reader{"scaled_gemm", read_gemm},
                             Reader{"grouped_gemm", read_grouped_gemm},
                             Reader{"merge", read_merge},
                             Reader{"attention", read_attention}};

std::span<const std::string_view> row_operations() {
  static const std::vector<std::string_view> names = [] {
    std::vector<std::string_view> all;
    for (const detail::Schema* schema : detail::schemas()) {
      if (has_schema_row(*schema) || std::ranges::count(readers, schema->name, &Reader::operation) != 0)
        all.push_back(schema->name);
    }
    return all;
  }();
  return names;
}

}  // namespace

std::span<const std::string_view> known_columns() {
  // clang-format off
  static constexpr auto columns = std::to_array<std::string_view>({
      "name", "op", "dtype", "out_dtype", "constant", "count", "epilogue", "tf32",
      "layout", "filter_layout", "out_layout", "n", "c", "k", "d", "h", "w", "t", "r", "s", "groups",
      "stride", "stride_d", "stride_h", "stride_w",
      "pad", "pad_d", "pad_h", "pad_w",
      "pad_after", "pad_after_d", "pad_after_h", "pad_after_w",
      "output_pad", "output_pad_d", "output_pad_h", "output_pad_w",
      "dilation", "dilation_d", "dilation_h", "dilation_w",
      "m", "batch", "lda", "ldb", "ldc", "ldd", "stride_a", "stride_b", "stride_c", "alpha", "beta",
      "b_dtype", "c_dtype", "bias_dtype", "a_scale", "b_scale", "a_zero", "b_zero", "scale_dtype", "gather", "gated",
      "key", "value", "size1", "size2", "descending"});
  // clang-format on
  return columns;
}

bool is_operation(std::string_view word) { return std::ranges::count(row_operations(), word) != 0; }

Row read_row(Cells& cells, const RowDefaults& defaults) {
  std::string name(cells.take("name").value_or(""));
  const std::int64_t count = cells.unnoted_integer("count", 1);
  if (count < 0) reject("count is {}, but cannot be negative", count);
  const bool product = cells.has("m") || cells.has("c");
  const char* const implied = cells.has("size1")                 ? "merge"
                              : !product && cells.has("queries") ? "attention"
                              : cells.has("m") == cells.has("c") ? ""
                              : cells.has("m")                   ? "gemm"
                                                                 : "conv";
  if (!cells.has("op") && *implied == '\0') reject("op is missing, so the row is no problem; a comment starts with #");
  const std::string operation = cells.word("op", implied, row_operations());
  const auto* reader = std::ranges::find(readers, operation, &Reader::operation);
  auto [problem, bare] = reader != readers.end() ? reader->read(cells, defaults)
                                                 : Problems{read_schema_row(detail::schema_named(operation), cells)};
  cells.require_all_used(operation);
  return {std::move(name), count, std::move(problem), std::move(bare), cells.resolved()};
}

bool identical(const Problem& first, const Problem& second) {
  return first == second && std::ranges::equal(first.scalars(), second.scalars(), {}, &Scalar::value, &Scalar::value);
}

}  // namespace strop::formats
