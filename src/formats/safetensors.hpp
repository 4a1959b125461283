// The safetensors format: the length of a header, that header in JSON, and the tensors' bytes.
#pragma once

#include "formats/mapped_file.hpp"
#include "graph/model/constants.hpp"
#include "runtime/output_file.hpp"

namespace strop::formats {

struct Safetensors {
  std::map<std::string, std::string> metadata{};
  std::map<std::string, detail::StoredArray> tensors{};
};

bool is_safetensors(std::string_view bytes);
Safetensors parse_safetensors(const SharedBytes& file);

/// Each tensor is written in the type that `dtype_of` gives it.
detail::Contents safetensors_contents(const Safetensors& file,
                                      const std::function<DType(const detail::StoredArray&)>& dtype_of);

}  // namespace strop::formats
