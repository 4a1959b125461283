// MIOpenDriver's convolutions.
#include "formats/workload/shell.hpp"
#include "problem/fail.hpp"

namespace strop::formats {
namespace {

using detail::fail;
using detail::reject;

/// What the driver and a row call one spatial dimension's values.
struct AxisNames {
  std::array<Flag, 6> flags;
  std::array<std::string_view, 6> columns;
};

// clang-format off
constexpr std::array<AxisNames, 3> axis_names{{
    {{{{"in_d", '!'}, {"fil_d", '@'}, {"conv_stride_d", '#'}, {"pad_d", '$'}, {"dilation_d", '^'}, {"trans_output_pad_d", '%'}}},
     {"d", "t", "stride_d", "pad_d", "dilation_d", "output_pad_d"}},
    {{{{"in_h", 'H'}, {"fil_h", 'y'}, {"conv_stride_h", 'u'}, {"pad_h", 'p'}, {"dilation_h", 'l'}, {"trans_output_pad_h", 'Y'}}},
     {"h", "r", "stride_h", "pad_h", "dilation_h", "output_pad_h"}},
    {{{{"in_w", 'W'}, {"fil_w", 'x'}, {"conv_stride_w", 'v'}, {"pad_w", 'q'}, {"dilation_w", 'j'}, {"trans_output_pad_w", 'X'}}},
     {"w", "s", "stride_w", "pad_w", "dilation_w", "output_pad_w"}}}};

/// These time, check or fill a problem.
constexpr auto driver_settings = std::to_array<Flag>({
    {"time", 't'}, {"verify", 'V'}, {"iter", 'i'}, {"search", 's'}, {"wall", 'w'}, {"solution", 'S'},
    {"printconv", 'P'}, {"dump_output", 'o'}, {"verification_cache", 'C'}, {"gpualloc", 'G'},
    {"math_type", 'M'},
    {"in_data", 'd'}, {"weights", 'e'}, {"in_bias", 'a'}, {"dout_data", 'D'}});
// clang-format on

struct Extent {
  const AxisNames* names;
  std::int64_t input, filter, stride, pad, dilation, output_pad;
};

/// One tensor's side of the convolution.
struct Side {
  std::int64_t channels;
  std::string_view layout;
};

struct DriverConv {
  std::string_view dtype;
  std::int64_t batch;
  std::int64_t groups;
  Side in;
  Side out;
  std::string_view filter_layout;
  std::vector<Extent> extents;
};

std::string_view driver_dtype(std::string_view command) {
  if (same_word(command, "conv")) return "f32";
  if (same_word(command, "convfp16")) return "f16";
  if (same_word(command, "convbfp16")) return "bf16";
  fail(ErrorCode::unsupported, "MIOpenDriver {} is not a convolution in f32, f16 or bf16", command);
}

std::string_view read_layout(Flags& flags, Flag flag, std::int64_t rank) {
  const std::string layout = flags.word(flag, "nchw");
  if (layout == "nchw" || layout == "ncdhw") return rank == 2 ? "nchw" : "ncdhw";
  if (layout == "nhwc" || layout == "ndhwc") return rank == 2 ? "nhwc" : "ndhwc";
  const bool exists = layout.starts_with("chwn") || layout.starts_with("nchwc");
  fail(exists ? ErrorCode::unsupported : ErrorCode::invalid_argument,
       "--{} is '{}', but Strop takes NCHW, NHWC, NCDHW and NDHWC", flag.name, layout);
}

/// Two-dimensional lines often carry values for the depth, which mean nothing.
std::vector<Extent> read_extents(Flags& flags, std::int64_t rank) {
  std::vector<Extent> extents;
  extents.reserve(axis_names.size());
  for (const AxisNames& names : axis_names) {
    const auto value = [&](int index, int fallback) { return flags.integer(names.flags[index]).value_or(fallback); };
    extents.push_back({&names, value(0, 32), value(1, 3), value(2, 1), value(3, 0), value(4, 1), value(5, 0)});
  }
  extents.erase(extents.begin(), extents.end() - rank);
  return extents;
}

/// As in the driver, the mode has no effect on a dilated filter.
void apply_pad_mode(std::string_view mode, std::vector<Extent>& extents) {
  const auto all_one = [&](auto member) { return std::ranges::count(extents, 1, member) == std::ssize(extents); };
  if (mode == "default" || !(all_one(&Extent::dilation) || all_one(&Extent::filter))) return;
  for (Extent& extent : extents) {
    const std::int64_t rest = extent.input % std::max<std::int64_t>(extent.stride, 1);
    const std::int64_t total = extent.filter - (rest == 0 ? extent.stride : rest);
    extent.pad = mode == "same" ? std::max<std::int64_t>(total, 0) / 2 : 0;
  }
}

/// The forward convolution that leads from a transposed one's output to its input.
DriverConv mirrored(DriverConv conv) {
  std::swap(conv.in, conv.out);
  for (Extent& extent : conv.extents) {
    if (extent.stride > 0 && extent.output_pad >= extent.stride) {
      fail(ErrorCode::unsupported, "the gradients of a transposed convolution need an output padding below the stride");
    }
    using Wide = __int128;
    const Wide output = Wide{extent.input - 1} * extent.stride - 2 * Wide{extent.pad} +
                        Wide{extent.filter - 1} * extent.dilation + extent.output_pad + 1;
    if (output < 0 || output > std::numeric_limits<std::int64_t>::max()) {
      reject("the transposed convolution's output would have a size of {}", output);
    }
    extent.input = static_cast<std::int64_t>(output);
  }
  return conv;
}

void add_conv(const DriverConv& conv, std::string_view operation, bool bias, RowSink& sink) {
  Cells cells;
  cells.add("op", operation);
  cells.add("dtype", conv.dtype);
  cells.add("layout", conv.in.layout);
  cells.add("filter_layout", conv.filter_layout);
  cells.add("out_layout", conv.out.layout);
  cells.add("n", conv.batch);
  cells.add("c", conv.in.channels);
  cells.add("k", conv.out.channels);
  cells.add("groups", conv.groups);
  for (const auto& [names, input, filter, stride, pad, dilation, output_pad] : conv.extents) {
    const std::array values{input, filter, stride, pad, dilation, output_pad};
    const std::size_t count = values.size() - (operation == "conv_transpose" ? 0 : 1);
    for (std::size_t index = 0; index < count; ++index) cells.add(names->columns[index], values[index]);
  }
  if (bias) cells.add("epilogue", "bias");
  sink.add(cells);
}

}  // namespace

void read_miopen_driver(Words words, RowSink& sink) {
  if (words.empty()) return;
  const std::string_view dtype = driver_dtype(words.front());
  Flags flags(words.subspan(1));
  for (const Flag flag : {Flag{"in_cast_type", 'U'}, {"wei_cast_type", 'R'}, {"out_cast_type", 'T'}}) {
    if (flags.word(flag, "-1") != "-1") fail(ErrorCode::unsupported, "Strop has nothing like --{}", flag.name);
  }
  if (flags.is_on({"tensor_vect", 'Z'}) || flags.integer({"vector_length", 'L'}) > 1 || flags.is_on({"pad_val", 'r'})) {
    fail(ErrorCode::unsupported, "Strop has no vectorised layouts, and pads only with zeros");
  }
  const std::int64_t rank = flags.integer({"spatial_dim", '_'}).value_or(2);
  if (rank != 2 && rank != 3) reject("--spatial_dim is {}, but must be 2 or 3", rank);
  DriverConv conv{
      .dtype = dtype,
      .batch = flags.integer({"batchsize", 'n'}).value_or(100),
      .groups = std::max<std::int64_t>(flags.integer({"group_count", 'g'}).value_or(1), 1),
      .in = {flags.integer({"in_channels", 'c'}).value_or(3), read_layout(flags, {"in_layout", 'I'}, rank)},
      .out = {flags.integer({"out_channels", 'k'}).value_or(32), read_layout(flags, {"out_layout", 'O'}, rank)},
      .filter_layout = read_layout(flags, {"fil_layout", 'f'}, rank),
      .extents = read_extents(flags, rank)};
  const std::string mode = flags.word({"mode", 'm'}, "conv");
  if (mode != "conv" && mode != "trans") reject("--mode is '{}', but must be conv or trans", mode);
  const std::string pad_mode = flags.word({"pad_mode", 'z'}, "default");
  if (pad_mode != "default" && pad_mode != "same" && pad_mode != "valid") {
    reject("--pad_mode is '{}', but must be default, same or valid", pad_mode);
  }
  const std::int64_t passes = flags.integer({"forw", 'F'}).value_or(0);
  if (passes > 7) reject("--forw is {}, but must be a sum of 1, 2 and 4, or 0 for all three", passes);
  const bool bias = flags.integer({"bias", 'b'}) > 0;
  flags.require_understood(driver_settings, sink);

  const auto wants = [passes](int pass) { return passes == 0 || (passes & pass) != 0; };
  const bool transposed = mode == "trans";
  if (!transposed) apply_pad_mode(pad_mode, conv.extents);
  if (wants(1)) add_conv(conv, transposed ? "conv_transpose" : "conv", bias, sink);
  if (transposed && passes != 1) conv = mirrored(std::move(conv));
  if (wants(2)) add_conv(conv, transposed ? "conv" : "conv_backward_data", false, sink);
  if (wants(4)) add_conv(conv, "conv_backward_weight", false, sink);
}

}  // namespace strop::formats
