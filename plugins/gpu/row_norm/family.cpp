#include "gpu/row_norm/spec.hpp"

#include <bit>

#include "gpu/shared/norm.hpp"

namespace strop::gpu {
namespace row_norm {
namespace {

constexpr int widest_team = 512;
constexpr int most_parts = 256;

/// The vectors of each input that a thread's registers can hold.
int most_held(const plugin::Norm& norm) { return input_count(norm) > 4 ? 2 : 4; }

/// `split` is the threads that each multiprocessor should get, where the sets alone give fewer. With 0 none is split.
struct Launch {
  RowNormSpec spec{};
  i64 chunks_in_row, chunks_in_part, parts = 1;

  Launch(const Target& target, const plugin::Norm& norm, const Config& config) {
    spec.formula = formula_of(norm);
    spec.team = integer(config, "team");
    spec.early = config.integer("early") != 0;
    spec.flat = norm.x.shape.size() == 2;
    const i64 passes = std::max<i64>(ceil_div(norm.columns(), spec.team * spec.formula.vector), 1);
    chunks_in_row = ceil_div(passes, most_held(norm));
    spec.held = narrow(ceil_div(passes, chunks_in_row));
    const i64 chunks = std::max<i64>(chunks_in_row * norm.rows_in_set(), 1);
    const i64 wanted = config.integer("split") * target.units / spec.team / std::max<i64>(norm.sets(), 1);
    chunks_in_part = ceil_div(chunks, std::clamp<i64>(wanted, 1, most_parts));
    parts = ceil_div(chunks, chunks_in_part);
    spec.whole = norm.columns() == chunks_in_row * spec.chunk();
    spec.resident = chunks == 1;
    spec.split = parts > 1;
    spec.long_run = chunks_in_part > longest_float_run;
    spec.scale_lanes = norm.block < norm.columns() ? narrow(norm.block / spec.formula.vector) : 0;
  }

  i64 blocks(const plugin::Norm& norm) const { return blocks_for(norm.sets() * parts, spec.teams()); }
  std::size_t workspace(const plugin::Norm& norm) const {
    return spec.split ? norm.sets() * parts * sizeof(Partial) : 0;
  }
};

class RowNorm final : public JitFamily {
 public:
  using JitFamily::JitFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& problem) const override {
    if (!problem.find("y_scale")) return {};
    const plugin::Norm norm(problem);
    const i64 vector = formula_of(norm).vector;
    if (norm.columns() == 0 || norm.columns() > vector * widest_team * most_held(norm))
      return "quantises only rows that its registers hold";
    const bool suits = std::has_single_bit<u64>(norm.block) && norm.block >= vector && norm.block <= vector * warp_size;
    return suits || norm.block == norm.columns() ? ""
                                                 : "needs a block that is a power of two, and from 1 to 32 vectors";
  }

  /// From the team with a vector for each thread down to the smallest that holds a row; and where the columns are not
  /// neighbours, small teams, whose rows may be.
  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const override {
    const plugin::Norm norm(problem);
    const i64 vectors = norm.columns() / formula_of(norm).vector;
    const auto widest = static_cast<int>(std::bit_ceil<unsigned>(std::min<i64>(vectors, widest_team)));
    std::vector<Config> configs;
    for (int team = widest; team >= 1; team /= 2) {
      const bool holds = team == widest || (team >= 2 && team * most_held(norm) >= vectors) || team >= 128;
      if (!holds && (norm.x.strides.back() == 1 || team > 8)) continue;
      i64 parts = 0;
      for (const int split : {0, 512, 1024, 2048}) {
        const auto config = [&](int early) { return Config{{"team", team}, {"split", split}, {"early", early}}; };
        if (const Launch launch(target, norm, config(1)); std::exchange(parts, launch.parts) == launch.parts) continue;
        if (const RowNormSpec spec = Launch(target, norm, config(1)).spec;
            norm.y_scale && (!spec.resident || spec.scale_lanes > team))
          continue;
        configs.push_back(config(1));
        if (input_count(norm) > 1) configs.push_back(config(0));
      }
    }
    return configs;
  }

  // Memory runs at full speed only with enough bytes in flight on every multiprocessor, and a team waits for each of
  // its chunks in turn.
  Estimate estimate(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    const plugin::Norm norm(problem);
    const Launch launch(target, norm, config);
    const RowNormSpec& spec = launch.spec;
    const double reads = spec.resident ? 1 : 2;
    const bool rows_are_neighbours = std::abs(norm.x.strides.end()[-2]) == 1;
    const double run = size_of(norm.x.dtype) * (std::abs(norm.x.strides.back()) == 1 ? spec.team * spec.formula.vector
                                                : rows_are_neighbours                ? spec.teams()
                                                                                     : 1);
    const double busy = std::min(1.0, 2 * real(launch.blocks(norm)) / target.units);
    const double moving = traffic_bytes(norm, reads) / target.bandwidth * 1e6 * std::max(1.0, 48 / run) / busy *
                          (1 + 0.3 / spec.held + (spec.team > warp_size ? 0.0002 * spec.team : 0));
    const double registers = 28 + 4.0 * spec.held * (spec.early ? input_count(norm) : 1);
    const double waves =
        std::ceil(real(launch.blocks(norm) * spec.threads()) / (std::min(2048.0, 65536 / registers) * target.units));
    const double waiting = waves * reads * real(launch.chunks_in_part) * (0.4 + (spec.early ? 0.1 : 0.13) * spec.held);
    return {.us = (spec.split ? 3 : 1.3) + smooth_max(moving, waiting), .workspace_bytes = launch.workspace(norm)};
  }

 private:
  std::string spec(const Target& target, const plugin::Problem& problem, const Config& config) const override {
    return "RowNormSpec" + initialiser(Launch(target, plugin::Norm(problem), config).spec);
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const plugin::Norm norm(problem);
    const Launch launch(target, norm, config);
    RowNormParams params{.data = {},
                         .sets = norm.sets(),
                         .columns = norm.columns(),
                         .rows_in_set = norm.rows_in_set(),
                         .chunks_in_row = launch.chunks_in_row,
                         .chunks_in_part = launch.chunks_in_part,
                         .parts = Divisor(launch.parts),
                         .share = static_cast<float>(1 / std::max(real(norm.members()), 1.0)),
                         .inverse_deviation_type = norm.inverse_deviation ? norm.inverse_deviation->dtype : f32,
                         .column_strides = {},
                         .rows = nest_of(tensors_of(norm), 0, norm.x.shape.size() - 1)};
    std::ranges::transform(tensors_of(norm), params.column_strides,
                           [](const Operand* each) { return each != nullptr ? each->strides.back() : 0; });
    const Grid grid{launch.blocks(norm), launch.spec.threads(), launch.spec.shared_bytes()};
    return std::make_unique<NormKernel<RowNormParams>>(target, norm, params, grid, launch.workspace(norm), module);
  }
};

}  // namespace
}  // namespace row_norm

std::unique_ptr<plugin::Family> make_row_norm(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "row_norm",
      .summary = "a team of threads holds each row in registers; any strides and types",
      .operations = "rms_norm,layer_norm,group_norm,softmax",
      .priority = 10,
      .understands = "program,inverse_deviation,y_scale,block,e4m3,e5m2,i8"};
  return std::make_unique<row_norm::RowNorm>(runtime, description);
}

}  // namespace strop::gpu
