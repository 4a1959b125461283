// The host side of strip.cuh.
#pragma once

#include "gpu/shared/direct.hpp"
#include "gpu/shared/strip_spec.hpp"

namespace strop::gpu {

/// As `planar`, but a batch of long 1-D signals becomes the rows of one image, which a block can walk down.
plugin::Conv with_rows(const plugin::Problem& problem);

/// Why x and y cannot be staged in strips; empty if they can.
std::string refusal_of_images(const Target& target, const plugin::Conv& conv);

/// Why the groups and the filter do not fit a block; empty if they do.
std::string refusal_of_groups(const plugin::Conv& conv);

/// With the smallest tile.
StripSpec strip_spec(const plugin::Conv& conv);

/// The config with the spec's tile and that many rows for a block, and the way back.
Config config_of(const StripSpec& spec, std::int64_t rows);
void configure(StripSpec& spec, const Config& config);

/// Numbers of warps that cover whole units, and that waste little of the last block of channels.
std::vector<int> warp_counts(const plugin::Conv& conv, const StripSpec& spec);

/// How far apart the images' outputs stand in the line: their padding may overlap, but not their pixels.
std::int64_t image_pitch(const plugin::Conv& conv);

std::int64_t line_tiles(const plugin::Conv& conv, std::int64_t pitch, const StripSpec& spec);

}  // namespace strop::gpu
