// The formats of workloads. Each but JSON's exact form is turned into the cells of a CSV row.
#pragma once

#include "formats/workload/row_sink.hpp"

namespace strop::formats {

bool is_json_workload(std::string_view text);
void read_json_workload(std::string_view text, RowSink& sink);

/// Strop's CSV, which has a header among its first lines.
std::optional<char> table_delimiter(std::string_view text);
void read_table(std::string_view text, char delimiter, RowSink& sink);

/// Problems such as `gemm m=64 n=64 k=64`.
Cells cells_of_words(std::string_view line);
void read_word_lines(std::string_view text, RowSink& sink);

/// A text in which other tools' problems stand among other lines.
bool is_log(std::string_view text);
void read_log(std::string_view text, RowSink& sink);

/// These take a command's words after the program's name.
using Words = std::span<const std::string_view>;
void read_miopen_driver(Words words, RowSink& sink);
void read_rocblas_bench(Words words, RowSink& sink);
void read_hipblaslt_bench(Words words, RowSink& sink);

/// `- {function: ...}`, as rocBLAS and hipBLASLt write in a profile.
bool is_profile_line(std::string_view line);
void read_profile_line(std::string_view line, RowSink& sink);

/// A trace of PyTorch's profiler, which this many of its first bytes tell.
inline constexpr std::size_t trace_opening = 1 << 16;
bool is_trace(std::string_view start);
/// Gives the next part of a text, and nothing at its end.
using Blocks = std::function<std::string_view()>;
void read_trace(const Blocks& next, RowSink& sink);
bool is_traced_operator(std::string_view name);
/// `call` has the operator's `name`, and the event's arguments.
void add_traced_call(const nlohmann::ordered_json& call, std::int64_t count, RowSink& sink);

/// What a text is told that is none of all these.
inline constexpr std::string_view known_workloads =
    "Strop reads a CSV header with columns such as op, m, n and k, problems such as 'gemm m=64 n=64 k=64', its own "
    "JSON, "
    "logs of MIOpenDriver, rocblas-bench, hipblaslt-bench and TunableOp, the YAML profiles of rocBLAS and hipBLASLt, "
    "and traces of PyTorch's profiler";

/// The first two fields of a row of PyTorch's TunableOp.
struct TunableOp {
  std::string_view name;  ///< `GemmTunableOp_Half_TN`
  std::string_view key;   ///< `tn_4096_72_11008`
};
std::optional<TunableOp> find_tunable_op(std::string_view line);
void read_tunable_op(const TunableOp& op, RowSink& sink);

}  // namespace strop::formats
