// What must hold of each parser for any bytes: it gives a result with certain properties, or refuses with an Error.
// libFuzzer and the property tests both call these. Each returns whether the input was taken, and throws
// std::logic_error where a property fails.
#pragma once

#include <string_view>

namespace strop::fuzz {

bool expression(std::string_view text);
bool spec(std::string_view text);
bool recording(std::string_view text);
bool npy(std::string_view bytes);
/// An ONNX file or a saved model.
bool model(std::string_view bytes);
bool benchmark(std::string_view text);

/// Each puts the start of its format before the text, so that a fuzzer spends its time on that reader.
bool table(std::string_view text);
bool words(std::string_view text);
bool miopen(std::string_view text);
bool rocblas(std::string_view text);
bool hipblaslt(std::string_view text);
bool tunable_op(std::string_view text);
bool json_workload(std::string_view text);
bool profile(std::string_view text);
bool trace(std::string_view text);

}  // namespace strop::fuzz
