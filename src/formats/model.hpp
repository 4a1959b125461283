// A model's two kinds of file. docs/models.md describes the saved one.
#pragma once

#include "formats/mapped_file.hpp"
#include "graph/model/state.hpp"

namespace strop::formats {

/// `options` gain the type that a saved model has. Weights in other files are looked for beside `file`, if there is
/// one.
STROP_API std::shared_ptr<const detail::ModelSource> parse_model(const SharedBytes& bytes, ModelOptions& options,
                                                                 const std::filesystem::path& file = {});

}  // namespace strop::formats
