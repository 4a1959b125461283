// What the host sides of attention's families share.
#pragma once

#include "gpu/runtime/family.hpp"
#include "gpu/shared/attention_spec.hpp"

namespace strop::gpu {

/// No slice of the values is wider than `widest`.
AttentionForm form_of(const plugin::Attention& problem, bool packs, int widest);

/// Why tensor cores cannot take it, with its rows loaded in vectors of 16 bytes; empty if they can.
std::string refusal_of_vectors(const plugin::Attention& problem);

/// Whether one tile of the decoding family holds all the rows that share their keys.
inline bool is_decoding(const plugin::Attention& problem) { return i64{problem.queries()} * problem.group() <= 16; }

/// A problem cut into tiles.
struct AttentionGrid {
  AttentionForm form;
  int tile_m, tile_n, splits;
  int packs, rows;
  i64 tiles;
  double mean_steps = 0, most_steps = 0;  ///< Of `tile_n` keys, for a tile, with every sequence at its longest.

  template <class Spec>
  AttentionGrid(const plugin::Attention& problem, const Spec& spec, int splits)
      : AttentionGrid(problem, spec.form, spec.tile_m, spec.tile_n, splits) {}
  AttentionGrid(const plugin::Attention& problem, const AttentionForm& form, int tile_m, int tile_n, int splits);

  /// The splits worth trying, where the device has room for `slots` tiles at a time.
  std::vector<int> useful_splits(i64 slots, int fewest_steps) const;
  std::size_t workspace_bytes() const;
  /// Of the traffic through memory and L2, and of what follows it.
  double memory_us(const Target& target, const plugin::Attention& problem) const;
  double join_us(const Target& target) const;

  /// Without the addresses and the scale.
  AttentionParams params(const Target& target, const plugin::Attention& problem) const;
};

/// The launch of a family's kernel, and of `join` if the keys are split.
class AttentionKernel : public plugin::Kernel {
 public:
  AttentionKernel(const Target& target, const plugin::Attention& problem, const AttentionGrid& tiles, const Grid& grid,
                  const std::shared_ptr<const Module>& module);

  std::size_t workspace_bytes() const final { return workspace_bytes_; }
  void run(const Arguments& arguments) const final;

 protected:
  virtual void launch(const Launcher& kernel, const AttentionParams& params, Stream stream) const {
    kernel(params, stream);
  }

 private:
  plugin::Attention problem_;
  AttentionParams unbound_;
  std::size_t workspace_bytes_;
  Launcher attend_;
  std::optional<Launcher> join_;
};

/// A family with one block for each tile. `Tiling` has `spec_of(target, problem, config)` and the Spec's `name`.
template <class Tiling>
class AttentionFamily : public JitFamily {
 public:
  using JitFamily::JitFamily;

 private:
  std::string spec(const Target& target, const plugin::Problem& problem, const Config& config) const final {
    return Tiling::name + initialiser(Tiling::spec_of(target, plugin::Attention(problem), config));
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& raw, const Config& config,
                                       std::shared_ptr<const Module> module) const final {
    const plugin::Attention problem(raw);
    const auto spec = Tiling::spec_of(target, problem, config);
    const AttentionGrid tiles(problem, spec, integer(config, "splits"));
    return std::make_unique<AttentionKernel>(
        target, problem, tiles, evenly_spread(target, {tiles.tiles, spec.threads(), spec.shared_bytes()}), module);
  }
};

}  // namespace strop::gpu
