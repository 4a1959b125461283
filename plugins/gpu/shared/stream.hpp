// The host side of the streaming convolutions.
#pragma once

#include "common/contraction.hpp"
#include "gpu/runtime/family.hpp"
#include "gpu/shared/stream_spec.hpp"

namespace strop::gpu {

/// A forward convolution, or a data gradient of stride 1 as one.
struct Streamed {
  explicit Streamed(const plugin::Problem& problem);

  struct Dimension {
    StreamAxis axis{1, 1, 0, 0, 0, 0, 0, 0, 0};
    StreamTaps taps{1, 1, 1};

    bool can_stack() const { return taps.count > 1 && taps.stride == 1 && taps.dilation == 1; }
  };

  Contraction contraction;
  std::optional<Operand> affine;
  Activation activation;  ///< Of the prologue.
  std::optional<Operand> statistics;
  std::string refusal;  ///< Unless it is empty, what follows is incomplete.

  std::vector<Dimension> dimensions;  ///< From the innermost outwards; images last.
  int channels = 0;                   ///< These two of a group.
  int filters = 0;
  int groups = 1;
  int out_vector = 1;  ///< The most that the output and the addend allow.
  int cell = 0;

 private:
  std::string describe();
};

struct StreamChoices {
  bool stack;
  int filters;
  bool square;
  int strips;
  int warps;  ///< Of a block.
  int panel;  ///< Its channels.
  int panels;

  static StreamChoices from(const Config& config);
  Config config() const;
};

/// In cycles of a multiprocessor unless their names say otherwise.
struct StreamCosts {
  double launch_us;
  double multiply;      ///< A factor on the tensor cores' time.
  double copied_row;    ///< To stage a pixel of a panel...
  double copied_byte;   ///< ...and each of its bytes.
  double step;          ///< The instructions of a team's plane...
  double part;          ///< ...of each of its stages...
  double output;        ///< ...of each step of the program, for each of a lane's outputs...
  double store;         ///< ...of each store...
  double prologue;      ///< ...and of each vector that a thread normalises.
  double step_latency;  ///< What a team waits in each plane, while others can work...
  double load_latency;  ///< ...and for a stage.
  double weight_byte;   ///< To load the weights.
  double halo_share;    ///< Of the halos, what comes from memory and not from L2.
  double memory;        ///< A factor on the memory's time.
};

/// How a family's kernel differs from the other's.
struct StreamTraits {
  bool warpgroups;  ///< Each is a team, and a multiprocessor has one block. Otherwise each block is a team.
  std::vector<int> warps;
  const StreamCosts* costs;
};

/// All that follows from a config.
struct StreamPlan {
  StreamPlan(const Target& target, const Streamed& problem, const StreamTraits& traits, const StreamChoices& choices);

  StreamSpec spec{};
  StreamParams params{};
  int resident_blocks = 1;
  bool legal = false;

  Grid grid() const;
  std::size_t packed_bytes() const { return std::size_t{1} * params.slices.value * spec.slice_bytes(); }

 private:
  bool assign_axes(const Streamed& problem, bool stack);
  bool fit(const Target& target, bool warpgroups);
  bool deal(const Target& target);
};

/// A family that lacks only its `bind`.
class StreamFamily : public JitFamily {
 public:
  StreamFamily(std::shared_ptr<Runtime> runtime, plugin::Description description, StreamTraits traits);

  std::string refusal(const Target& target, const plugin::Problem& problem) const override;
  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const final;
  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const final;

 protected:
  std::string spec(const Target& target, const plugin::Problem& problem, const Config& config) const final;
  StreamPlan plan(const Target& target, const Streamed& problem, const Config& config) const;

 private:
  StreamTraits traits_;
};

/// Launches `pack` and `convolve`. The packed weights lie in the prepared buffer, or else in the workspace.
class StreamKernel : public plugin::Kernel {
 public:
  StreamKernel(const Target& target, Streamed problem, const StreamPlan& plan,
               const std::shared_ptr<const Module>& module);

  std::size_t workspace_bytes() const final { return params_.settled ? 0 : packed_bytes_; }
  std::size_t prepared_bytes() const final { return params_.settled ? packed_bytes_ : 0; }
  std::string prepared_form() const final { return form_; }
  void prepare(const Arguments& arguments) const final;
  void run(const Arguments& arguments) const final;

 private:
  virtual void launch(const Launcher& convolve, const StreamParams& params, void* stream) const {
    convolve(params, stream);
  }
  StreamParams bound_weights(const Arguments& arguments) const;

  Streamed problem_;
  StreamParams params_;
  std::size_t packed_bytes_;
  std::string form_;
  Launcher pack_;
  Launcher settle_;
  Launcher convolve_;
};

}  // namespace strop::gpu
