#include "common/user_kernel.hpp"

#include <fmt/format.h>

#include <cstring>
#include <sstream>

#include "strop/plugin/element.hpp"

namespace strop {
namespace {

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

std::vector<UserArgument> arguments_named(const plugin::Problem& problem, const std::string& attribute) {
  std::vector<UserArgument> arguments;
  for (const std::string& name : lines_of(problem.text(attribute))) {
    const DType dtype = parse_dtype(problem.text(name + ".type")).value();
    if (const std::optional<plugin::Operand> array = problem.find(name)) {
      arguments.push_back({name, dtype, array->slot, static_cast<std::size_t>(array->shape.at(0) * size_of(dtype))});
    } else {
      arguments.push_back(
          {name, dtype, problem.scalar(name, 0).slot.value(), 0, problem.integer(name + ".integer", 0)});
    }
  }
  if (arguments.size() > UserLaunch::most_arguments) {
    throw Error(ErrorCode::unsupported, fmt::format("a launch takes at most {} arguments", UserLaunch::most_arguments));
  }
  return arguments;
}

/// The value lies in the low bytes.
std::uint64_t bits_of(const UserArgument& scalar, double value) {
  static_assert(std::endian::native == std::endian::little);
  if (scalar.dtype == DType::f64) return std::bit_cast<std::uint64_t>(value);
  if (scalar.dtype == f32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  if (scalar.dtype == f16 || scalar.dtype == bf16) {
    std::uint16_t bits = 0;
    plugin::store_element(scalar.dtype, &bits, 0, static_cast<float>(value));
    return bits;
  }
  if (value == static_cast<double>(scalar.integer)) return scalar.integer;
  const bool is_signed = name_of(scalar.dtype).front() == 'i';
  const double end = std::ldexp(1.0, 8 * size_of(scalar.dtype) - (is_signed ? 1 : 0));
  if (std::trunc(value) != value || value >= end || value < (is_signed ? -end : 0)) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("{} is {}, which is no {}", scalar.name, value, name_of(scalar.dtype)));
  }
  return is_signed ? static_cast<std::int64_t>(value) : static_cast<std::uint64_t>(value);
}

/// Blanks each line that is `#pragma unroll name`.
std::string without_unroll(const std::string& source, const std::string& name) {
  std::string kept;
  for (const std::string& line : lines_of(source)) {
    std::array<std::string, 3> words;
    std::istringstream(line) >> words[0] >> words[1] >> words[2];
    kept += (words == std::array<std::string, 3>{"#pragma", "unroll", name} ? "" : line) + "\n";
  }
  return kept;
}

}  // namespace

Error compile_error(std::string_view log, std::string_view fallback) {
  if (const std::size_t error = log.find("error"); error != std::string_view::npos)
    log.remove_prefix(log.rfind('\n', error) + 1);
  return {ErrorCode::compile_failed,
          std::string(log.empty() ? fallback : log.substr(0, log.find_last_not_of('\n') + 1))};
}

PackedArguments::PackedArguments(const UserLaunch& launch, const plugin::Arguments& arguments) {
  for (std::size_t index = 0; index < launch.arguments.size(); ++index) {
    const UserArgument& argument = launch.arguments[index];
    if (argument.array_bytes != 0) {
      addresses_[index] = const_cast<void**>(&arguments.tensors[argument.slot]);
    } else {
      values_[index] = bits_of(argument, arguments.scalars[argument.slot]);
      addresses_[index] = &values_[index];
    }
  }
}

UserProgram::UserProgram(const plugin::Problem& problem)
    : language(problem.text("language")),
      path(problem.text("path")),
      source(problem.text("source")),
      headers(problem.text("headers")),
      type(parse_dtype(problem.text("type"))),
      options(lines_of(problem.text("options"))),
      symbols(arguments_named(problem, "symbols")) {
  for (std::int64_t index = 0; index < problem.integer("launches", 0); ++index) {
    const std::string prefix = fmt::format("{}.", index);
    launches.push_back({problem.text(prefix + "kernel"), arguments_named(problem, prefix + "arguments"),
                        problem.integers(prefix + "grid"), problem.integers(prefix + "block"),
                        problem.integer(prefix + "shared_bytes", 0)});
  }
}

const char* UserProgram::type_name(DType dtype) const {
  switch (dtype) {
    case f32: return "float";
#ifdef __aarch64__
    case f16: return is_for_gpu() ? "__half" : "__fp16";
#else
    case f16: return is_for_gpu() ? "__half" : "_Float16";
#endif
    case bf16: return language == "cuda" ? "__nv_bfloat16" : language == "hip" ? "hip_bfloat16" : "unsigned short";
    case DType::f64: return "double";
    case DType::i8: return "signed char";
    case DType::i16: return "short";
    case DType::i32: return "int";
    case DType::i64: return "long";
    case DType::u8: return "unsigned char";
    case DType::u16: return "unsigned short";
    case DType::u32: return "unsigned";
    case DType::u64: return "unsigned long";
    case DType::i128: return "__int128";
    case DType::u128: return "unsigned __int128";
    case DType::boolean: return language == "c" ? "_Bool" : "bool";
    case DType::e4m3:
    case DType::e5m2: break;
  }
  plugin::refuse_type(dtype);
}

// Sources that were written for Kernel Tuner test for its macro, and rely on its handling of unroll factors: a pragma
// does not expand macros, and a factor of 0 leaves the choice to the compiler.
std::string UserProgram::translation_unit(const Config& config) const {
  std::string text;
  if (language == "cuda" && type == f16) text += "#include <cuda_fp16.h>\n";
  if (language == "cuda" && type == bf16) text += "#include <cuda_bf16.h>\n";
  if (type) text += fmt::format("typedef {} T;\n", type_name(*type));
  text += "#define kernel_tuner 1\n";
  std::string body = source;
  for (const auto& [name, value] : config.entries()) {
    const bool unrolls = is_for_gpu() && name.find("loop_unroll_factor") != std::string::npos;
    text += fmt::format(fmt::runtime(unrolls ? "constexpr int {} = {};\n" : "#define {} {}\n"), name,
                        Config::to_string(value));
    if (unrolls && value == Config::Value(0)) body = without_unroll(body, name);
  }
  return fmt::format("{}#line 1 {:?}\n{}\n", text, std::filesystem::path(path).filename().string(), body);
}

}  // namespace strop
