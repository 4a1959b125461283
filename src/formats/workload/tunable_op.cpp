// The rows of PyTorch's TunableOp: `Op_dtype_XY,xy_m_n_k[_B_batch][_ld_a_b_c]`, then a solution and a time if it was
// tuned. A scaled one has three types, and its key ends with `_rw_0|1_bias_dtype`. They are column-major, and the
// row-major problem is their transpose: m swaps with n, and A with B.
#include "formats/workload/readers.hpp"
#include "problem/fail.hpp"

namespace strop::formats {
namespace {

using detail::fail;
using detail::reject;

constexpr std::string_view op_marker = "tunableop_";

/// Removes the text up to the next of `delimiters` from `rest`, and gives it.
std::string_view take_field(std::string_view& rest, std::string_view delimiters) {
  const std::string_view field = rest.substr(0, rest.find_first_of(delimiters));
  rest.remove_prefix(std::min(rest.size(), field.size() + 1));
  return field;
}

bool is_transposition(std::string_view letters) {
  return letters.size() == 2 && letters.find_first_not_of("ntNT") == std::string_view::npos;
}

bool is_op_name(std::string_view field) {
  const std::size_t end = field.find('_') + 1;
  return end > op_marker.size() && same_word(field.substr(end - op_marker.size(), op_marker.size()), op_marker);
}

void add_key(std::string_view key, std::string_view transposition, bool batched, Cells& cells) {
  std::string_view rest = key;
  const auto refuse = [&] {
    reject("the key is '{}', but must be {}_m_n_k{}, with or without _ld_a_b_c", key, transposition,
           batched ? "_B_batch" : "");
  };
  const auto expect = [&](std::string_view word) {
    if (take_field(rest, "_") != word) refuse();
  };
  const auto numbers = [&](std::initializer_list<std::string_view> columns) {
    for (const std::string_view column : columns) {
      const std::string_view digits = take_field(rest, "_");
      if (digits.empty() || digits.find_first_not_of("0123456789") != std::string_view::npos) refuse();
      cells.add(column, digits);
    }
  };
  expect(transposition);
  numbers({"n", "m", "k"});
  if (batched) {
    expect("b");
    numbers({"batch"});
  }
  if (rest.empty()) return;
  expect("ld");
  numbers({"ldb", "lda", "ldd"});
  if (!rest.empty()) refuse();
}

/// Removes a type from `rest`, and gives a row's word for it. AMD's fp8 has the size and the speed of the other.
std::string take_type(std::string_view& rest) {
  const std::string_view first = take_field(rest, "_");
  return std::string(first == "float8" ? take_field(rest, "_").substr(0, 4) : first);
}

/// Gives the key without its scales and its bias.
std::string_view add_scaled(std::string_view types, std::string_view key, Cells& cells) {
  for (const char* column : {"b_dtype", "dtype", "out_dtype"}) cells.add(column, take_type(types));
  const bool by_lines = key.find("_rw_1") != std::string_view::npos;
  cells.add("a_scale", by_lines ? "row" : "tensor");
  cells.add("b_scale", by_lines ? "column" : "tensor");
  const std::size_t bias = key.find("_bias_");
  if (bias != std::string_view::npos && !key.ends_with("_none")) {
    cells.add("epilogue", "bias");
    cells.add("bias_dtype", key.substr(bias + 6));
  }
  return key.substr(0, std::min(bias, key.find("_rw_")));
}

}  // namespace

std::optional<TunableOp> find_tunable_op(std::string_view line) {
  const auto next = [&line] {
    std::string_view field;
    while (field.empty() && !line.empty()) field = trimmed(take_field(line, ",;\t|\"' "));
    return field;
  };
  // After a log's prefix, only a name with a key is a row.
  for (bool first = true; !line.empty(); first = false) {
    const std::string_view name = next();
    if (!is_op_name(name) || name.find_first_of("(/.") != std::string_view::npos) continue;
    const std::string_view key = next();
    if (first || is_transposition(key.substr(0, key.find('_')))) return {{name, key}};
  }
  return std::nullopt;
}

void read_tunable_op(const TunableOp& op, RowSink& sink) {
  const std::string name = lower_case(op.name);
  std::string_view rest = name;
  const std::string_view kind = take_field(rest, "_");
  const bool bias = kind == "gemmandbiastunableop";
  const bool batched = kind == "gemmstridedbatchedtunableop";
  const bool scaled = kind == "scaledgemmtunableop";
  if (!bias && !batched && !scaled && kind != "gemmtunableop") {
    fail(ErrorCode::unsupported, "Strop has nothing like {}", op.name.substr(0, kind.size()));
  }
  const std::string_view transposition = rest.substr(rest.rfind('_') + 1);
  if (!is_transposition(transposition) || rest.size() < 4) reject("'{}' is not Op_dtype_XY", op.name);
  const std::string_view type = rest.substr(0, rest.size() - 3);
  Cells cells;
  cells.add("op", "gemm");
  cells.add("layout", std::string{transposition[1], transposition[0]});
  const std::string key = lower_case(op.key);
  if (scaled) {
    add_key(add_scaled(type, key, cells), transposition, false, cells);
    return sink.add(cells);
  }
  if (type != "float" && type != "half" && type != "bfloat16" && type != "tf32") {
    fail(ErrorCode::unsupported, "the type is {}, but Strop computes in float, tf32, Half and BFloat16",
         op.name.substr(kind.size() + 1, type.size()));
  }
  cells.add("dtype", type == "tf32" ? "f32" : type);
  cells.add("tf32", type == "tf32" ? 1 : 0);
  cells.add("epilogue", bias ? "bias" : "none");
  add_key(key, transposition, batched, cells);
  sink.add(cells);
}

}  // namespace strop::formats
