#pragma once

#include "gpu/conversion/conversion.hpp"

namespace strop::gpu {

using Forms = std::vector<Form> (*)(const plugin::Conv&);

/// The same family, which also takes the convolutions that `inner` would take after a copy of their tensors.
std::unique_ptr<plugin::Family> converting(std::shared_ptr<Runtime> runtime, std::unique_ptr<plugin::Family> inner,
                                           Forms forms = channels_last_forms);

/// For a family that takes any layout, but not equally well. Where a copy could help, each config comes again with
/// `convert=1`.
std::unique_ptr<plugin::Family> optionally_converting(std::shared_ptr<Runtime> runtime,
                                                      std::unique_ptr<plugin::Family> inner);

}  // namespace strop::gpu
