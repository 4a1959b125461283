#include "formats/gemm_row.hpp"

#include "formats/shared_columns.hpp"
#include "operations/list.hpp"
#include "problem/fail.hpp"
#include "problem/problem_data.hpp"
#include "problem/scales.hpp"
#include "strop/gemm.hpp"
#include "strop/names.hpp"

namespace strop::formats {
namespace {

using detail::reject;
using namespace std::string_view_literals;

Tensor read_matrix(Cells& cells, const std::string& name, Tensor tensor, char stored,
                   std::optional<std::int64_t> batch) {
  const auto [rows, columns] = std::pair(tensor.shape[0], tensor.shape[1]);
  const std::int64_t width = stored == 't' ? rows : columns;
  const std::int64_t leading = cells.integer("ld" + name, width);
  // A leading dimension of 0 repeats one row, and that of a single row is never used.
  if (leading < width && leading != 0 && (stored == 't' ? columns : rows) > 1)
    reject("ld{} is {}, but a stored row has {} elements", name, leading, width);
  std::int64_t packed = 0;
  if (__builtin_mul_overflow(leading == 0 ? 0 : std::max(leading, width), stored == 't' ? columns : rows, &packed)) {
    reject("gemm: {} has shape [{}, {}], whose size overflows 64-bit addressing", name, rows, columns);
  }
  const std::int64_t stride = cells.integer("stride_" + name, packed);
  tensor.strides = stored == 't' ? Dims{1, leading} : Dims{leading, 1};
  if (batch) {
    tensor.shape.insert(tensor.shape.begin(), *batch);
    tensor.strides.insert(tensor.strides.begin(), stride);
  }
  return tensor;
}

/// `tensor`, `row`, `column`, or rows by columns as in `1x128`. 0 stands for all.
Dims read_block(Cells& cells, const std::string& column) {
  const std::string text = cells.word(column, "");
  if (text == "tensor") return {0, 0};
  if (text == "row") return {1, 0};
  if (text == "column") return {0, 1};
  const std::size_t cross = text.find('x');
  if (cross != std::string::npos) {
    Dims block{parse_integer(column, text.substr(0, cross), true), parse_integer(column, text.substr(cross + 1), true)};
    if (std::ranges::min(block) >= 0) return block;
  }
  reject("{} is '{}', but must be tensor, row, column, or a block's rows and columns as in 1x128", column, text);
}

/// What the two kinds of row share.
struct Factors {
  DType dtype, out_dtype, b_dtype;
  bool packed;
  std::string layout;
  std::int64_t m, n, k;

  explicit Factors(Cells& cells) : dtype(cells.gemm_dtype("dtype", f32)) {
    const bool has_epilogue = cells.has("a_scale") || cells.has("b_scale") ||
                              (cells.has("epilogue") && !same_word(cells.peek("epilogue"), "none"));
    out_dtype = cells.gemm_dtype("out_dtype",
                                 is_compute_type(dtype)           ? dtype
                                 : is_real(dtype) || has_epilogue ? bf16
                                                                  : DType::i32,
                                 !is_real(dtype) && !has_epilogue);
    if (is_byte_type(out_dtype) && !is_fp8(out_dtype))
      detail::fail(ErrorCode::unsupported, "out_dtype is '{}', to which Strop does not round a product",
                   name_of(out_dtype));
    packed =
        std::ranges::count(std::array{"u4"sv, "i4"sv, "int4"sv, "uint4"sv}, lower_case(cells.peek("b_dtype"))) != 0;
    layout =
        cells.word("layout", packed || is_byte_type(dtype) ? "nt" : "nn", std::array{"nn"sv, "nt"sv, "tn"sv, "tt"sv});
    m = cells.integer("m"), n = cells.integer("n"), k = cells.integer("k");
  }

  Tensor read_b(Cells& cells, std::optional<std::int64_t> batch) {
    if (packed) cells.word("b_dtype", "");
    b_dtype = packed ? DType::u8 : cells.has("b_dtype") ? cells.gemm_dtype("b_dtype", dtype) : dtype;
    return read_matrix(cells, "b", {b_dtype, {packed ? k - k / 2 : k, n}}, layout[1], batch);
  }

  /// They are packed, with the depth last. Those of B have its batch.
  void add_scales(Cells& cells, detail::Description& gemm) const {
    const bool is_typed = cells.has("scale_dtype") && (cells.has("a_scale") || cells.has("b_scale"));
    const DType usual = packed && is_compute_type(dtype) ? dtype : f32;
    const DType scale_dtype = is_typed ? cells.dtype("scale_dtype", usual) : usual;
    for (const std::string name : {"a", "b"}) {
      Dims shape = gemm.tensor(name).shape;
      const Dims sizes = name == "a" ? Dims{m, k} : Dims{k, n};
      Dims blocks{0, 0};
      for (const std::string& column : {name + "_scale", name + "_zero"}) {
        if (!cells.has(column)) continue;
        const Dims block = read_block(cells, column);
        for (std::size_t dim = 0; dim < 2; ++dim) {
          shape[shape.size() - 2 + dim] = detail::blocks_in(sizes[dim], block[dim]);
          blocks[dim] = blocks[dim] != 0 ? blocks[dim] : block[dim];
        }
        Tensor tensor{column.ends_with("scale") ? scale_dtype : name == "a" ? dtype : b_dtype, shape};
        if (name == "b") std::swap(tensor.shape.end()[-2], tensor.shape.back());
        tensor = row_major(tensor.dtype, tensor.shape);
        if (name == "b") std::swap(tensor.strides.end()[-2], tensor.strides.back());
        tensor.shape = shape;
        gemm.operands.push_back({column, std::move(tensor)});
      }
      if (!cells.has(name + "_scale") && !cells.has(name + "_zero")) continue;
      for (std::size_t dim = 0; dim < 2; ++dim)
        blocks[dim] = blocks[dim] != 0 ? blocks[dim] : std::max<std::int64_t>(sizes[dim], 1);
      gemm.attributes.push_back({name + "_block", blocks});
    }
  }
};

void describe_scales(const Problem& problem, Cells& cells) {
  for (const auto& [name, tensor, output] : problem.operands()) {
    if (output || (!name.ends_with("_scale") && !name.ends_with("_zero"))) continue;
    Dims block = problem.data().attribute(name.substr(0, 1) + "_block")->values;
    for (std::size_t dim = 0; dim < 2; ++dim)
      block[dim] = tensor.strides[tensor.strides.size() - 2 + dim] != 0 ? block[dim] : 0;
    cells.add(name, block == Dims{0, 0}   ? "tensor"
                    : block == Dims{1, 0} ? "row"
                    : block == Dims{0, 1} ? "column"
                                          : fmt::format("{}x{}", block[0], block[1]));
    if (name.ends_with("_scale") && !cells.has("scale_dtype")) cells.add("scale_dtype", name_of(tensor.dtype));
  }
}

}  // namespace

Problem read_gemm_row(Cells& cells, bool constant) {
  Factors row(cells);
  std::optional<std::int64_t> batch = cells.integer("batch", 1);
  if (batch == 1) batch.reset();
  const auto own_type = [&](std::string_view column) {
    const DType usual = is_compute_type(row.out_dtype) ? row.out_dtype : f32;
    const DType own = cells.has(column) ? cells.gemm_dtype(column, usual, true) : usual;
    return own == row.out_dtype ? usual : is_compute_type(own) ? own : cells.dtype(column, usual);
  };
  Gemm gemm{.a = read_matrix(cells, "a", {row.dtype, {row.m, row.k}}, row.layout[0], batch),
            .b = row.read_b(cells, batch),
            .c = read_matrix(cells, "c", {own_type("c_dtype"), {row.m, row.n}}, 'n', batch),
            .d = read_matrix(cells, "d", {row.out_dtype, {row.m, row.n}}, 'n', batch),
            .alpha = cells.real("alpha", 1),
            .epilogue = read_epilogue(cells),
            .tf32 = cells.flag("tf32", false),
            .packed = row.packed};
  gemm.beta = cells.real("beta", gemm.epilogue.residual ? 1 : 0);
  gemm.epilogue.residual = false;
  if (gemm.epilogue.bias) gemm.epilogue.bias = Tensor{own_type("bias_dtype"), {row.n}};
  gemm.b.constant = cells.flag("constant", constant);
  if (gemm.d->dtype == DType::i32 && (gemm.alpha != 1 || gemm.beta != 0))
    detail::fail(ErrorCode::unsupported, "the output is i32, for which Strop has no alpha or beta");
  detail::Description description = detail::Description::of(detail::Front(gemm));
  row.add_scales(cells, description);
  return detail::complete(description);
}

Problem read_grouped_gemm_row(Cells& cells, bool constant) {
  Factors row(cells);
  const std::int64_t groups = cells.integer("groups");
  const bool gated = cells.flag("gated", false);
  const Epilogue epilogue = read_epilogue(cells);
  if (epilogue.bias || epilogue.residual)
    reject("epilogue has a bias or an addend, but a grouped GEMM takes only an activation");
  GroupedGemm gemm{.a = read_matrix(cells, "a", {row.dtype, {row.m, row.k}}, row.layout[0], {}),
                   .b = row.read_b(cells, groups),
                   .ends = {DType::i32, {groups}},
                   .d = read_matrix(cells, "d", {row.out_dtype, {row.m, gated ? row.n / 2 : row.n}}, 'n', {}),
                   .activation = epilogue.activation,
                   .gated = gated,
                   .packed = row.packed};
  if (cells.flag("gather", false)) gemm.rows = Tensor{DType::i32, {row.m}};
  gemm.b.constant = cells.flag("constant", constant);
  detail::Description description = detail::Description::of(detail::Front(gemm));
  row.add_scales(cells, description);
  return detail::complete(description);
}

void describe_gemm_row(const Problem& problem, Cells& cells) {
  const Tensor& a = problem.tensor("a");
  const Tensor& b = problem.tensor("b");
  const Tensor& d = problem.tensor("d");
  const bool grouped = problem.find("ends") != nullptr;
  const bool packed = problem.data().attribute("packed") != nullptr;
  const std::int64_t batch = element_count({f32, Dims(b.shape.begin(), b.shape.end() - 2)});
  cells.add("m", d.shape.end()[-2]);
  cells.add("n", (grouped ? b : d).shape.back());
  cells.add("k", a.shape.back());
  cells.add(grouped ? "groups" : "batch", batch);
  cells.add("constant", b.constant ? 1 : 0);
  if (grouped) cells.add("gather", problem.find("rows") != nullptr ? 1 : 0);
  if (grouped) cells.add("gated", problem.data().attribute("gated") != nullptr ? 1 : 0);
  if (packed) cells.add("b_dtype", "u4");
  std::string layout;
  for (const auto& [name, tensor, output] : problem.operands()) {
    if (name.size() > 1 && name != "bias") continue;
    const bool is_factor = name == "a" || name == "b";
    const DType usual = is_factor ? a.dtype : is_compute_type(d.dtype) || output ? d.dtype : f32;
    if (tensor.dtype != usual && !cells.has(name + "_dtype")) cells.add(name + "_dtype", name_of(tensor.dtype));
    if (name == "bias") continue;
    const bool transposed = is_factor && tensor.shape.back() > 1 && tensor.strides.back() != 1;
    if (is_factor) layout += transposed ? 't' : 'n';
    const std::ptrdiff_t outer = transposed ? -1 : -2;
    const std::int64_t leading = tensor.strides.end()[outer];
    if (tensor.shape.end()[outer] > 1 && (leading == 0 || leading >= tensor.shape.end()[-3 - outer])) {
      cells.add("ld" + name, leading);
    }
    if (batch > 1 && tensor.shape.size() == 3) cells.add("stride_" + name, tensor.strides[0]);
  }
  cells.add("layout", layout);
  describe_scales(problem, cells);
  for (const auto& [name, value] : problem.scalars()) {
    if (name != "slope") cells.add(name, fmt::to_string(static_cast<float>(value)));
  }
}

}  // namespace strop::formats
